"""How erasure and the access export treat this package's tables and files. See `people.data_registry`."""

from memadmin.insights.overview import rollups
from memadmin.insights.overview.models import Stocktake
from memadmin.insights.review import personal_data
from memadmin.insights.review.models import Bookmark, Scan
from memadmin.insights.surveys.models import Survey
from memadmin.insights.undo.models import Entry, Rollback
from memadmin.people.data_registry import Holding, Store

HOLDINGS: list[Holding] = [*personal_data.HOLDINGS, rollups.HOLDING]
OTHERWISE: dict[str, tuple[Store, ...]] = {
    "They only say how far the review queue has read.": (Bookmark, Scan),
    "They hold only private keys, times and codes.": (Entry, Rollback),
    "They only say when a project was counted.": (Stocktake, Survey),
}
