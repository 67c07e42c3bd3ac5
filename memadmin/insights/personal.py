"""How erasure and the access export treat this package's tables and files. See `people.holdings`."""

from memadmin.insights.overview import counting
from memadmin.insights.overview.models import Stocktake
from memadmin.insights.review import keeping
from memadmin.insights.review.models import Bookmark, Scan
from memadmin.insights.surveys.models import Survey
from memadmin.insights.undo.models import Entry, Rollback
from memadmin.people.holdings import Holding, Store

HOLDINGS: list[Holding] = [*keeping.HOLDINGS, counting.HOLDING]
OTHERWISE: dict[str, tuple[Store, ...]] = {
    "They only say how far the review queue has read.": (Bookmark, Scan),
    "They hold only private keys, times and codes.": (Entry, Rollback),
    "They only say when a project was counted.": (Stocktake, Survey),
}
