"""Keeps privacy requests as they last were: an open one is not dropped, and one that has ended does not open again."""

from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.site.backup.ledger import erasures, rows
from memadmin.site.backup.ledger.decisions import DecisionKind
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.backup.ledger.rows import LedgerRow
from memadmin.tenants.models import Staff

_COLUMNS = rows.list_columns(PrivacyRequest, without=["id"])


@locked(EVERYTHING)
def add_tenants(replay: Replay) -> None:
    """Create the tenants that came since the backup and have a request, in time for their staff and policies."""
    for values in replay.get_rows(PrivacyRequest):
        replay.ensure_tenant(values["tenant_id"])


@locked(EVERYTHING)
def keep_requests(replay: Replay) -> None:
    written = []
    for values in replay.get_rows(PrivacyRequest):
        request = PrivacyRequest.objects.filter(tenant=values["tenant_id"], raised_at=values["raised_at"]).first()
        if not request:
            written.append(rows.create(PrivacyRequest, _relink(replay, values)))
        elif _may_change(replay, request, values) and rows.update(request, _relink(replay, values), _COLUMNS):
            written.append(request)
    erasures.blank_erased(replay, PrivacyRequest, written)
    for request in written:
        replay.record(request.tenant.chain, "request", request.people, reference=request.reference, state=request.state)


def _may_change(replay: Replay, request: PrivacyRequest, values: LedgerRow) -> bool:
    recorded = PrivacyRequest(**values)
    reopens = recorded.is_open and not request.is_open
    return not reopens and replay.has_last_word(DecisionKind.REQUEST, recorded.reference)


def _relink(replay: Replay, values: LedgerRow) -> LedgerRow:
    """Point the request at its owner and its erasure as they are numbered here."""
    owner_id = erasure_id = None
    for account in replay.get_rows(Staff):
        if account["id"] == values["owner_id"]:
            owners = Staff.objects.filter(email=account["email"], home=account["home_id"])
            owner_id = owners.values_list("pk", flat=True).first()
    for entry in replay.ledger["erasures"]:
        if entry["id"] == values["erasure_id"]:
            matching = Erasure.objects.filter(tenant=entry["tenant_id"], created_at=entry["created_at"])
            erasure_id = matching.values_list("pk", flat=True).first()
    return values | {"owner_id": owner_id, "erasure_id": erasure_id}
