"""Verifies an evidence pack: its files against the manifest, its log against the checkpoint, and its receipts."""

import hashlib
import lzma
import zipfile
import zlib
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

from memadmin.audit.offline import checkpoints, documents
from memadmin.audit.offline.checkpoints import Checkpoint
from memadmin.audit.offline.logs import Walk
from memadmin.core import signatures, times
from memadmin.core.errors import Conflict, Invalid

KIND = "manifest"
MANIFEST, LOG, CHECKPOINT, RECEIPTS = "manifest.json", "log.jsonl", "checkpoint.json", "receipts/"

# The last two are how zipfile refuses a password and an unknown compression.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, RuntimeError)


@dataclass(frozen=True)
class Pack:
    manifest: dict[str, Any]
    checkpoint: Checkpoint
    log: Walk
    receipts: list[dict[str, Any]]
    missing_receipts: int  # The log records them, but the pack lacks them.


def verify(file: IO[bytes], earlier: Checkpoint | None = None) -> Pack:
    try:
        with zipfile.ZipFile(file) as archive:
            return _verify(archive, earlier)
    except _DAMAGE:
        raise Invalid("This ZIP cannot be read. It is damaged, cut off or locked with a password.") from None


def _verify(archive: zipfile.ZipFile, earlier: Checkpoint | None) -> Pack:
    names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    if MANIFEST not in names:
        raise Invalid(f"This ZIP has no {MANIFEST} at its top, so it is not an evidence pack as memadmin made it.")
    manifest = documents.signed(KIND, documents.read(archive.open(MANIFEST)))
    _check_files(archive, names, manifest.get("files"))
    checkpoint = checkpoints.load(documents.read(archive.open(CHECKPOINT)))
    if checkpoint.public_key != manifest["public_key"]:
        raise _fault(CHECKPOINT, "is signed by another key than the manifest")
    if earlier:
        until = min(times.clean_time(manifest.get(name), "at") for name in ("until", "made_at"))
        _check_reach(checkpoint, earlier, until=until)
    log = Walk(checkpoint.chains, earlier.chains if earlier else ())
    events = log.follow(archive.open(LOG))
    details = (event.get("details") for event in events if event.get("action") == "receipt.issued")
    issued = {str(detail.get("sha256")) for detail in details if isinstance(detail, dict)}
    receipts = []
    for name in (name for name in names if name.startswith(RECEIPTS)):
        receipt = documents.signed("receipt", documents.read(archive.open(name)))
        if signatures.digest(receipt) not in issued:
            raise _fault(name, "is not a receipt that the log records")
        receipts.append(receipt)
    return Pack(manifest, checkpoint, log, receipts, len(issued) - len(receipts))


def _check_files(archive: zipfile.ZipFile, names: list[str], listed: object) -> None:
    if not (isinstance(listed, dict) and LOG in listed and CHECKPOINT in listed):
        raise _fault(MANIFEST, "does not list a log and a checkpoint")
    seen = set()
    for name in names:
        if name in seen:
            raise _fault(name, "is in it twice")
        if name != MANIFEST and name not in listed:
            raise _fault(name, "was added")
        seen.add(name)
    for name, digest in listed.items():
        if name not in seen:
            raise _fault(name, "is missing")
        with archive.open(name) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:  # type: ignore[call-overload]
                raise _fault(name, "was changed")


def _check_reach(own: Checkpoint, earlier: Checkpoint, *, until: datetime) -> None:
    """Refuse a chain that is shorter at the end of the period than in the earlier checkpoint."""
    if times.clean_time(earlier.at, "at") > until:
        return
    lengths = {span.chain: span.length for span in earlier.chains}
    for span in own.chains:
        if span.length < lengths.get(span.chain, 0):
            raise _fault(f"event {span.length + 1} of chain {span.chain}", "is missing, though it was signed earlier")


def _fault(name: str, fault: str) -> Conflict:
    return Conflict(f"The evidence pack is not whole: {documents.shown(name)} {fault}.")
