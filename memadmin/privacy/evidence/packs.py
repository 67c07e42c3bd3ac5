"""Writes a pack as it is downloaded. The manifest comes last, and signs the hash of every other file."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.db.models import Max, Min, Q, QuerySet
from django.template.loader import render_to_string
from django.utils import timezone

from memadmin.audit import exports
from memadmin.audit.offline import packs
from memadmin.audit.offline.documents import ChainSpan
from memadmin.core import signatures
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Invalid
from memadmin.core.times import to_iso
from memadmin.people.models import Hold
from memadmin.privacy.erasure.models import Receipt
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.privacy.retention.models import RetentionRun
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants, list_accessible_tenants
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

PackFile = tuple[str, Iterable[str]]
# Each field is named here, so that no text or id that a table gains can slip in.
_REQUEST = (
    *("reference", "kind", "law", "state", "people", "received_on", "due_on", "extended_at", "overdue", "closed_late"),
    *("raised_by", "raised_at", "verified_by", "verified_at", "approved_by", "approved_at"),
    *("closed_by", "closed_at", "denial"),
)
_HOLD = ("reference", "people", "placed_by", "placed_at", "released_by", "released_at")
_RUN = ("state", "actor", "created_at", "finished_at", "deleted", "held", "flag")
_RULE = ("reference", "memory_class", "category", "special_category", "age_days", "idle_days")


@dataclass(frozen=True)
class PackScope:
    tenants: list[Tenant]
    since: datetime
    until: datetime


def stream_pack(access: Access, tenant: Tenant, *, since: datetime, until: datetime) -> Iterator[bytes]:
    """Return the bytes of the ZIP for a tenant and all below it, as a stream."""
    access.require(Permission.AUDIT, tenant.parts)
    if until < since:
        raise Invalid("The period ends before it begins.", field="until")
    accessible = AccessibleTenants(access.within(tenant.parts), Permission.AUDIT)
    period: dict[str, Any] = {"since": str(since.date()), "until": str(until.date())}
    chains.append_event(tenant.chain, access.actor, Action.EVIDENCE_EXPORTED, **period)
    manifest = {
        "v": 1,
        "tenant": tenant.path,
        "since": to_iso(since),
        "until": to_iso(until),
        "made_by": access.actor.ref,
        "made_at": to_iso(timezone.now()),
        "agents_call_mem0_directly": bool(accessible.direct_projects),
    }
    tenants = list_accessible_tenants(accessible.access, Permission.AUDIT, deleted=True)
    return _stream_zip(_list_files(PackScope(tenants, since, until), manifest), manifest)


def _list_files(scope: PackScope, manifest: dict[str, Any]) -> Iterator[PackFile]:
    spans = _list_spans(scope)
    fingerprint = signatures.get_fingerprint(signatures.get_public_key())
    yield "README.txt", [render_to_string("privacy/evidence.txt", manifest | {"fingerprint": fingerprint})]
    yield packs.CHECKPOINT, _format_json(exports.sign_checkpoint(manifest["tenant"], spans))
    yield packs.LOG, exports.format_jsonl(spans)
    for receipt in _read_receipts(spans):
        yield f"{packs.RECEIPTS}{receipt.pk}.json", _format_json(receipt.document)
    yield "requests.jsonl", _format_json_lines(_read_requests(scope))
    yield "holds.jsonl", _format_json_lines(_read_holds(scope))
    yield "retention-runs.jsonl", _format_json_lines(_read_retention_runs(scope))


def _list_spans(scope: PackScope) -> list[ChainSpan]:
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


def _read_receipts(log_spans: list[ChainSpan]) -> Iterator[Receipt]:
    """Yield the receipts whose issue is in the pack's log, since that event ties a receipt to the pack."""
    for span in log_spans:
        events = Event.objects.filter(chain=span.chain, seq__range=(span.first, span.length))
        issued = events.filter(action=Action.RECEIPT_ISSUED)
        for receipt_ids in chunks(list(issued.order_by("seq").values_list("details__receipt", flat=True))):
            yield from Receipt.objects.filter(pk__in=receipt_ids).order_by("issued_at")


def _read_requests(scope: PackScope) -> Iterator[dict[str, Any]]:
    """Yield the requests that were open at any time in the period, as they are now."""
    was_open = Q(closed_at=None) | Q(closed_at__gte=scope.since)
    found = PrivacyRequest.objects.filter(was_open, received_on__lte=scope.until.date(), tenant__in=scope.tenants)
    for request in _read_in_chunks(found.select_related("tenant").prefetch_related("erasure__receipts")):
        issued = request.erasure.receipts.all() if request.erasure else []
        receipt_ids = [str(receipt.pk) for receipt in sorted(issued, key=lambda receipt: receipt.issued_at)]
        yield {"tenant": request.tenant.path, **_serialize(request, _REQUEST), "receipts": receipt_ids}


def _read_holds(scope: PackScope) -> Iterator[dict[str, Any]]:
    found = Hold.objects.filter(Q(released_at=None) | Q(released_at__gte=scope.since), placed_at__lte=scope.until)
    for hold in _read_in_chunks(found.filter(tenant__in=scope.tenants).select_related("tenant")):
        yield {"tenant": hold.tenant.path, **_serialize(hold, _HOLD)}


def _read_retention_runs(scope: PackScope) -> Iterator[dict[str, Any]]:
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


def _stream_zip(files: Iterable[PackFile], manifest: dict[str, Any]) -> Iterator[bytes]:
    buffer = _StreamBuffer()
    hashes = {}
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, parts in files:
            digest = hashlib.sha256()
            with archive.open(_make_zip_entry(name), "w", force_zip64=name == packs.LOG) as file:
                for data in map(str.encode, parts):
                    digest.update(data)
                    file.write(data)
                    yield from buffer.drain()
            hashes[name] = digest.hexdigest()
        signed = signatures.sign(packs.KIND, manifest | {"files": hashes})
        archive.writestr(_make_zip_entry(packs.MANIFEST), "".join(_format_json(signed)))
    yield from buffer.drain()


def _make_zip_entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, timezone.now().timetuple()[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _format_json(document: dict[str, Any]) -> list[str]:
    return [json.dumps(document, indent=2), "\n"]


def _format_json_lines(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


class _StreamBuffer(io.RawIOBase):
    """A buffer that cannot seek, so that zipfile only appends, and what it has written can be sent at once."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def drain(self) -> Iterator[bytes]:
        parts, self._parts = self._parts, []
        return filter(None, parts)
