"""What goes in a pack. Each field is named here, so that no text or id that a table gains can slip in."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.db.models import Max, Min, Q, QuerySet

from memadmin.audit.offline.checkpoints import Span
from memadmin.core.db.chunks import chunks
from memadmin.core.times import to_iso
from memadmin.people.models import Hold
from memadmin.privacy.erasure.models import Receipt
from memadmin.privacy.requests.models import Request
from memadmin.privacy.retention.models import RetentionRun
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

Row = dict[str, Any]

_REQUEST = (
    *("reference", "kind", "law", "state", "people", "received_on", "due_on", "extended_at", "overdue", "closed_late"),
    *("raised_by", "raised_at", "verified_by", "verified_at", "approved_by", "approved_at"),
    *("closed_by", "closed_at", "denial"),
)
_HOLD = ("reference", "people", "placed_by", "placed_at", "released_by", "released_at")
_RUN = ("state", "actor", "created_at", "finished_at", "deleted", "held", "flag")
_RULE = ("reference", "memory_class", "category", "age_days", "idle_days")


@dataclass(frozen=True)
class Scope:
    tenants: list[Tenant]
    since: datetime
    until: datetime


def spans(scope: Scope) -> list[Span]:
    """For each chain, the unbroken run from its first event in the period to its last."""
    found = []
    for tenant in sorted(scope.tenants, key=lambda tenant: tenant.chain):
        events = Event.objects.filter(chain=tenant.chain)
        ends = events.filter(at__range=(scope.since, scope.until)).aggregate(first=Min("seq"), last=Max("seq"))
        if ends["first"]:
            first, last = events.get(seq=ends["first"]), events.get(seq=ends["last"])
            found.append(Span(tenant.chain, last.seq, last.hash, tenant.path, first.seq, first.prev))
    return found


def receipts(covering: list[Span]) -> Iterator[Receipt]:
    """Those whose issue is in the pack's log, which is what ties each to it."""
    for span in covering:
        issued = Event.objects.filter(
            chain=span.chain, seq__range=(span.first, span.length), action=Action.RECEIPT_ISSUED
        )
        for some in chunks(list(issued.order_by("seq").values_list("details__receipt", flat=True))):
            yield from Receipt.objects.filter(pk__in=some).order_by("issued_at")


def requests(scope: Scope) -> Iterator[Row]:
    """Those that were open at any time in the period, as they stand now."""
    found = Request.objects.filter(_open_during(scope, "closed_at"), received_on__lte=scope.until.date())
    found = found.filter(tenant__in=scope.tenants).select_related("tenant").prefetch_related("erasure__receipts")
    for request in _in_chunks(found):
        issued = sorted(request.erasure.receipts.all(), key=lambda each: each.issued_at) if request.erasure else []
        yield {
            "tenant": request.tenant.path,
            **_fields(request, _REQUEST),
            "receipts": [str(each.pk) for each in issued],
        }


def holds(scope: Scope) -> Iterator[Row]:
    found = Hold.objects.filter(_open_during(scope, "released_at"), placed_at__lte=scope.until)
    for hold in _in_chunks(found.filter(tenant__in=scope.tenants).select_related("tenant")):
        yield {"tenant": hold.tenant.path, **_fields(hold, _HOLD)}


def retention_runs(scope: Scope) -> Iterator[Row]:
    found = RetentionRun.objects.filter(rule__tenant__in=scope.tenants, created_at__range=(scope.since, scope.until))
    for run in _in_chunks(found.select_related("rule__tenant")):
        yield {"tenant": run.rule.tenant.path, "rule": _fields(run.rule, _RULE), **_fields(run, _RUN)}


def _open_during(scope: Scope, end: str) -> Q:
    return Q((end, None)) | Q((f"{end}__gte", scope.since))


def _in_chunks(rows: QuerySet[Any]) -> Iterator[Any]:
    """In short queries, so that a slow download holds no cursor open."""
    for pks in chunks(list(rows.order_by("pk").values_list("pk", flat=True))):
        yield from rows.filter(pk__in=pks).order_by("pk")


def _fields(row: object, names: tuple[str, ...]) -> Row:
    return {name: _plain(getattr(row, name)) for name in names}


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return to_iso(value)
    if isinstance(value, date):
        return value.isoformat()
    return None if value == "" else value
