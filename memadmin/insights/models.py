"""Django looks for models only here. Each lives with its feature."""

from memadmin.insights.corrections.models import Retraction  # noqa: F401
from memadmin.insights.overview.models import Figure, Stocktake  # noqa: F401
from memadmin.insights.review.models import Bookmark, Item, Scan  # noqa: F401
from memadmin.insights.surveys.models import Survey  # noqa: F401
from memadmin.insights.undo.models import Entry, Rollback  # noqa: F401
