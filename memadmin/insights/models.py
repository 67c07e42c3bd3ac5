"""Django looks for models only here. Each lives with its feature."""

from memadmin.insights.corrections.models import Retraction
from memadmin.insights.overview.models import Figure, OverviewCount
from memadmin.insights.review.models import ReviewItem, Scan
from memadmin.insights.surveys.models import Survey
from memadmin.insights.undo.models import Rollback, RollbackEntry

__all__ = [
    "Figure",
    "OverviewCount",
    "Retraction",
    "ReviewItem",
    "Rollback",
    "RollbackEntry",
    "Scan",
    "Survey",
]
