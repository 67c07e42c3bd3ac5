"""How erasure and the access export treat this package's tables and files. See `people.holdings`."""

from memadmin.people.holdings import Holding
from memadmin.privacy.erasure.models import CleanUp, Erasure, Receipt
from memadmin.privacy.retention.models import RetentionRule, RetentionRun

HOLDINGS: list[Holding] = []
OTHERWISE = {
    "They hold conditions and counts, and name nobody.": (RetentionRule, RetentionRun),
    "They hold counts, codes and keyed hashes. An erasure drops the ids that it needed when it ends.": (
        *(Erasure, CleanUp, Receipt),
    ),
}
