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
    """The ZIP's bytes, for a tenant and all below it."""
    access.require(Permission.AUDIT, tenant.parts)
    if until < since:
        raise Invalid("The period ends before it begins.", field="until")
    reach = Reach(access.within(tenant.parts), Permission.AUDIT)
    chains.append(
        tenant.chain, access.actor, Action.EVIDENCE_EXPORTED, since=str(since.date()), until=str(until.date())
    )
    about = {
        "v": 1,
        "tenant": tenant.path,
        "since": to_iso(since),
        "until": to_iso(until),
        "made_by": access.actor.ref,
        "made_at": to_iso(timezone.now()),
        "agents_call_mem0_directly": bool(reach.bypassed),
    }
    tenants = covered(reach.access, Permission.AUDIT, deleted=True)
    return _zipped(_files(contents.Scope(tenants, since, until), about), about)


def _files(scope: contents.Scope, about: dict[str, Any]) -> Iterator[File]:
    spans = contents.spans(scope)
    fingerprint = signatures.fingerprint(signatures.public_key())
    yield "README.txt", [render_to_string("privacy/evidence.txt", about | {"fingerprint": fingerprint})]
    yield packs.CHECKPOINT, _document(exports.signed(about["tenant"], spans))
    yield packs.LOG, exports.lines(spans)
    for receipt in contents.receipts(spans):
        yield f"{packs.RECEIPTS}{receipt.pk}.json", _document(receipt.document)
    yield "requests.jsonl", _lines(contents.requests(scope))
    yield "holds.jsonl", _lines(contents.holds(scope))
    yield "retention-runs.jsonl", _lines(contents.retention_runs(scope))


def _zipped(files: Iterable[File], about: dict[str, Any]) -> Iterator[bytes]:
    pipe, hashes = _Pipe(), {}
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, parts in files:
            digest = hashlib.sha256()
            with archive.open(_entry(name), "w", force_zip64=name == packs.LOG) as file:
                for data in map(str.encode, parts):
                    digest.update(data)
                    file.write(data)
                    yield from pipe.drain()
            hashes[name] = digest.hexdigest()
        archive.writestr(
            _entry(packs.MANIFEST), "".join(_document(signatures.sign(packs.KIND, about | {"files": hashes})))
        )
    yield from pipe.drain()


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, timezone.now().timetuple()[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _document(document: dict[str, Any]) -> list[str]:
    return [json.dumps(document, indent=2), "\n"]


def _lines(rows: Iterable[contents.Row]) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows)


class _Pipe(io.RawIOBase):
    """It cannot seek, so zipfile writes straight on, and what it has written can be sent."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def drain(self) -> Iterator[bytes]:
        parts, self._parts = self._parts, []
        return filter(None, parts)
