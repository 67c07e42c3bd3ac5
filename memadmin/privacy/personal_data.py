"""How erasure and the access export treat this package's tables and files. See `people.data_registry`."""

from typing import Any

from memadmin.people.data_registry import DataSource
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.erasure.models import CleanUp, Erasure, Receipt, Rewrite
from memadmin.privacy.portal.models import Visit
from memadmin.privacy.requests import anonymization, subjects
from memadmin.privacy.requests.models import ApprovalRule, PrivacyRequest
from memadmin.privacy.retention.models import RetentionRule, RetentionRun


def _export_request(row: PrivacyRequest) -> dict[str, Any]:
    """Leave out a request that may be a namesake's, and the note of one whose person has yet to be confirmed."""
    if not anonymization.is_of_one_person(row):
        return {}
    details = {"reference": row.reference, "kind": row.kind, "law": row.law, "note": row.note if row.chosen else None}
    details["outside_reference"] = row.outside_reference or None
    return details | {"received_on": str(row.received_on), "due_on": str(row.due_on), "state": row.state}


DATA_SOURCES = [
    DataSource(
        "Access exports",
        (AccessExport, "exports"),
        exports.find_exports,
        None,
        erase=exports.delete_exports,
        purge=exports.delete_containing,
        redact=lambda handle, rewrite: exports.delete_containing([handle]),
        is_snapshot=True,
        unlink=exports.delete_after_unlink,
    ),
    DataSource(
        anonymization.LABEL,
        (PrivacyRequest,),
        anonymization.find_own_requests,
        _export_request,
        erase=anonymization.blank_requests,
        awaits=anonymization.has_open_request,
        unlink=subjects.follow_unlink,
    ),
    DataSource("Links and sessions of their own page", (Visit,), lambda subject: subject.rows(Visit), None),
]
_ERASURE_MODELS = (Erasure, CleanUp, Rewrite, Receipt)
EXEMPT_STORES = {
    "It is a setting of an org.": (ApprovalRule,),
    "They hold conditions and counts, and name nobody.": (RetentionRule, RetentionRun),
    "They hold counts, codes and keyed hashes. An erasure drops the ids that it needed when it ends.": _ERASURE_MODELS,
}
