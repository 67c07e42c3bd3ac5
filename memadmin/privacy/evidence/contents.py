"""What goes in a pack. Each field is named here, so that no text or id that a table gains can slip in."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.db.models import Max, Min, Q, QuerySet

from memadmin.audit.offline.documents import ChainSpan
from memadmin.core.db.chunks import chunks
from memadmin.core.times import to_iso
from memadmin.people.models import Hold
from memadmin.privacy.erasure.models import Receipt
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.privacy.retention.models import RetentionRun
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

_REQUEST = (
    *("reference", "kind", "law", "state", "people", "received_on", "due_on", "extended_at", "overdue", "closed_late"),
    *("raised_by", "raised_at", "verified_by", "verified_at", "approved_by", "approved_at"),
    *("closed_by", "closed_at", "denial"),
)
_HOLD = ("reference", "people", "placed_by", "placed_at", "released_by", "released_at")
_RUN = ("state", "actor", "created_at", "finished_at", "deleted", "held", "flag")
_RULE = ("reference", "memory_class", "category", "age_days", "idle_days")


@dataclass(frozen=True)
class PackScope:
    tenants: list[Tenant]
    since: datetime
    until: datetime


def list_spans(scope: PackScope) -> list[ChainSpan]:
    """Return, for each chain, the unbroken run from its first event in the period to its last."""
    found = []
    for tenant in sorted(scope.tenants, key=lambda tenant: tenant.chain):
        events = Event.objects.filter(chain=tenant.chain)
        ends = events.filter(at__range=(scope.since, scope.until)).aggregate(first=Min("seq"), last=Max("seq"))
        if ends["first"]:
            first = events.get(seq=ends["first"])
            last = events.get(seq=ends["last"])
            found.append(ChainSpan(tenant.chain, last.seq, last.hash, tenant.path, first.seq, first.prev))
    return found


def read_receipts(log_spans: list[ChainSpan]) -> Iterator[Receipt]:
    """Yield the receipts whose issue is in the pack's log, since that event ties a receipt to the pack."""
    for span in log_spans:
        events = Event.objects.filter(chain=span.chain, seq__range=(span.first, span.length))
        issued = events.filter(action=Action.RECEIPT_ISSUED)
        for receipt_ids in chunks(list(issued.order_by("seq").values_list("details__receipt", flat=True))):
            yield from Receipt.objects.filter(pk__in=receipt_ids).order_by("issued_at")


def read_requests(scope: PackScope) -> Iterator[dict[str, Any]]:
    """Yield the requests that were open at any time in the period, as they are now."""
    was_open = Q(closed_at=None) | Q(closed_at__gte=scope.since)
    found = PrivacyRequest.objects.filter(was_open, received_on__lte=scope.until.date(), tenant__in=scope.tenants)
    for request in _read_in_chunks(found.select_related("tenant").prefetch_related("erasure__receipts")):
        issued = request.erasure.receipts.all() if request.erasure else []
        receipt_ids = [str(receipt.pk) for receipt in sorted(issued, key=lambda receipt: receipt.issued_at)]
        yield {"tenant": request.tenant.path, **_serialize(request, _REQUEST), "receipts": receipt_ids}


def read_holds(scope: PackScope) -> Iterator[dict[str, Any]]:
    found = Hold.objects.filter(Q(released_at=None) | Q(released_at__gte=scope.since), placed_at__lte=scope.until)
    for hold in _read_in_chunks(found.filter(tenant__in=scope.tenants).select_related("tenant")):
        yield {"tenant": hold.tenant.path, **_serialize(hold, _HOLD)}


def read_retention_runs(scope: PackScope) -> Iterator[dict[str, Any]]:
    found = RetentionRun.objects.filter(rule__tenant__in=scope.tenants, created_at__range=(scope.since, scope.until))
    for run in _read_in_chunks(found.select_related("rule__tenant")):
        yield {"tenant": run.rule.tenant.path, "rule": _serialize(run.rule, _RULE), **_serialize(run, _RUN)}


def _read_in_chunks(rows: QuerySet[Any]) -> Iterator[Any]:
    """Yield the rows from short queries, so that a slow download keeps no cursor open."""
    for pks in chunks(list(rows.order_by("pk").values_list("pk", flat=True))):
        yield from rows.filter(pk__in=pks).order_by("pk")


def _serialize(row: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: _to_json(getattr(row, name)) for name in names}


def _to_json(value: object) -> object:
    if isinstance(value, datetime):
        return to_iso(value)
    if isinstance(value, date):
        return value.isoformat()
    return None if value == "" else value
