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
from memadmin.tenants.permissions import Reach, covered
from memadmin.trail import chains
from memadmin.trail.actions import Action

File = tuple[str, Iterable[str]]


def pack(access: Access, tenant: Tenant, *, since: datetime, until: datetime) -> Iterator[bytes]:
    """Return the bytes of the ZIP for a tenant and all below it, as a stream."""
    access.require(Permission.AUDIT, tenant.parts)
    if until < since:
        raise Invalid("The period ends before it begins.", field="until")
    accessible = Reach(access.within(tenant.parts), Permission.AUDIT)
    chains.append(
        tenant.chain, access.actor, Action.EVIDENCE_EXPORTED, since=str(since.date()), until=str(until.date())
    )
    manifest = {
        "v": 1,
        "tenant": tenant.path,
        "since": to_iso(since),
        "until": to_iso(until),
        "made_by": access.actor.ref,
        "made_at": to_iso(timezone.now()),
        "agents_call_mem0_directly": bool(accessible.bypassed),
    }
    tenants = covered(accessible.access, Permission.AUDIT, deleted=True)
    return _zipped(_files(contents.Scope(tenants, since, until), manifest), manifest)


def _files(scope: contents.Scope, manifest: dict[str, Any]) -> Iterator[File]:
    spans = contents.spans(scope)
    fingerprint = signatures.fingerprint(signatures.public_key())
    yield "README.txt", [render_to_string("privacy/evidence.txt", manifest | {"fingerprint": fingerprint})]
    yield packs.CHECKPOINT, _document(exports.signed(manifest["tenant"], spans))
    yield packs.LOG, exports.lines(spans)
    for receipt in contents.receipts(spans):
        yield f"{packs.RECEIPTS}{receipt.pk}.json", _document(receipt.document)
    yield "requests.jsonl", _lines(contents.requests(scope))
    yield "holds.jsonl", _lines(contents.holds(scope))
    yield "retention-runs.jsonl", _lines(contents.retention_runs(scope))


def _zipped(files: Iterable[File], manifest: dict[str, Any]) -> Iterator[bytes]:
    buffer = _Pipe()
    hashes = {}
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, parts in files:
            digest = hashlib.sha256()
            with archive.open(_entry(name), "w", force_zip64=name == packs.LOG) as file:
                for data in map(str.encode, parts):
                    digest.update(data)
                    file.write(data)
                    yield from buffer.drain()
            hashes[name] = digest.hexdigest()
        signed = signatures.sign(packs.KIND, manifest | {"files": hashes})
        archive.writestr(_entry(packs.MANIFEST), "".join(_document(signed)))
    yield from buffer.drain()


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, timezone.now().timetuple()[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _document(document: dict[str, Any]) -> list[str]:
    return [json.dumps(document, indent=2), "\n"]


def _lines(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


class _Pipe(io.RawIOBase):
    """A buffer that cannot seek, so that zipfile only appends, and what it has written can be sent at once."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def drain(self) -> Iterator[bytes]:
        parts, self._parts = self._parts, []
        return filter(None, parts)
