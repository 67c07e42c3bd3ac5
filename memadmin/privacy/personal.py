"""How erasure and the access export treat this package's tables and files. See `people.holdings`."""

from typing import Any

from memadmin.people.holdings import Holding
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.desk import choosing, forgetting
from memadmin.privacy.desk.models import ApprovalRule, Request
from memadmin.privacy.erasure.models import CleanUp, Erasure, Receipt
from memadmin.privacy.retention.models import RetentionRule, RetentionRun


def _request(row: Request) -> dict[str, Any]:
    """Leave out a request that may be a namesake's, and the note of one whose person has yet to be confirmed."""
    if not forgetting.is_of_one_person(row):
        return {}
    note = row.note if row.chosen else None
    asked = {"reference": row.reference, "kind": row.kind, "law": row.law, "note": note}
    return asked | {"received_on": str(row.received_on), "due_on": str(row.due_on), "state": row.state}


HOLDINGS = [
    Holding(
        "Access exports",
        (AccessExport, "exports"),
        exports.about,
        None,
        erase=exports.withdraw,
        purge=exports.withdraw_with,
        redact=lambda handle, rewrite: exports.withdraw_with([handle]),
        is_snapshot=True,
        unlink=exports.drop_of_split,
    ),
    Holding(
        forgetting.LABEL,
        (Request,),
        forgetting.naming,
        _request,
        erase=forgetting.blank,
        awaits=forgetting.has_open_request,
        unlink=choosing.follow_unlink,
    ),
]
OTHERWISE = {
    "It is a setting of an org.": (ApprovalRule,),
    "They hold conditions and counts, and name nobody.": (RetentionRule, RetentionRun),
    "They hold counts, codes and keyed hashes. An erasure drops the ids that it needed when it ends.": (
        *(Erasure, CleanUp, Receipt),
    ),
}
