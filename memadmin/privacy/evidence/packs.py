"""Writes a pack as it is downloaded. The manifest comes last, and signs the hash of every other file."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from django.template.loader import render_to_string
from django.utils import timezone

from memadmin.audit import exports
from memadmin.audit.offline import packs
from memadmin.core import signatures
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.times import to_iso
from memadmin.privacy.evidence import contents
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants, list_accessible_tenants
from memadmin.trail import chains
from memadmin.trail.actions import Action

PackFile = tuple[str, Iterable[str]]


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
    return _stream_zip(_list_files(contents.PackScope(tenants, since, until), manifest), manifest)


def _list_files(scope: contents.PackScope, manifest: dict[str, Any]) -> Iterator[PackFile]:
    spans = contents.list_spans(scope)
    fingerprint = signatures.get_fingerprint(signatures.get_public_key())
    yield "README.txt", [render_to_string("privacy/evidence.txt", manifest | {"fingerprint": fingerprint})]
    yield packs.CHECKPOINT, _format_json(exports.sign_checkpoint(manifest["tenant"], spans))
    yield packs.LOG, exports.format_jsonl(spans)
    for receipt in contents.read_receipts(spans):
        yield f"{packs.RECEIPTS}{receipt.pk}.json", _format_json(receipt.document)
    yield "requests.jsonl", _format_json_lines(contents.read_requests(scope))
    yield "holds.jsonl", _format_json_lines(contents.read_holds(scope))
    yield "retention-runs.jsonl", _format_json_lines(contents.read_retention_runs(scope))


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
