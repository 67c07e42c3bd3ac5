"""Django looks for models only here. Each lives with its feature."""

from memadmin.insights.corrections.models import Retraction
from memadmin.insights.overview.models import Figure, Stocktake
from memadmin.insights.review.models import Bookmark, Item, Scan
from memadmin.insights.surveys.models import Survey
from memadmin.insights.undo.models import Entry, Rollback

__all__ = ["Bookmark", "Entry", "Figure", "Item", "Retraction", "Rollback", "Scan", "Stocktake", "Survey"]
