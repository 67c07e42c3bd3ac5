"""Verifies an evidence pack: its files against the manifest, its log against the checkpoint, and its receipts."""

import hashlib
import lzma
import zipfile
import zlib
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

from memadmin.audit.offline import documents
from memadmin.audit.offline.documents import Checkpoint
from memadmin.audit.offline.logs import LogVerifier
from memadmin.core import signatures, times
from memadmin.core.errors import Conflict, Invalid

KIND = "manifest"
MANIFEST, LOG, CHECKPOINT, RECEIPTS = "manifest.json", "log.jsonl", "checkpoint.json", "receipts/"

# The last two are how zipfile refuses a password and an unknown compression.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, RuntimeError)


@dataclass(frozen=True)
class VerifiedPack:
    manifest: dict[str, Any]
    checkpoint: Checkpoint
    log: LogVerifier
    receipts: list[dict[str, Any]]
    missing_receipts: int  # The log records them, but the pack lacks them.


def verify_pack(file: IO[bytes], earlier: Checkpoint | None = None) -> VerifiedPack:
    try:
        with zipfile.ZipFile(file) as archive:
            return _verify_archive(archive, earlier)
    except _DAMAGE:
        raise Invalid("This ZIP cannot be read. It is damaged, cut off or locked with a password.") from None


def _verify_archive(archive: zipfile.ZipFile, earlier: Checkpoint | None) -> VerifiedPack:
    names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    if MANIFEST not in names:
        raise Invalid(f"This ZIP has no {MANIFEST} at its top, so it is not an evidence pack as memadmin made it.")
    manifest = documents.verify_document(KIND, documents.read_object(archive.open(MANIFEST)))
    _check_files(archive, names, manifest.get("files"))
    checkpoint = documents.load_checkpoint(documents.read_object(archive.open(CHECKPOINT)))
    if checkpoint.public_key != manifest["public_key"]:
        raise _build_error(CHECKPOINT, "is signed by another key than the manifest")
    if earlier:
        until = min(times.clean_time(manifest.get(name), "at") for name in ("until", "made_at"))
        _check_chain_lengths(checkpoint, earlier, until=until)
    log = LogVerifier(checkpoint.chains, earlier.chains if earlier else ())
    events = log.follow(archive.open(LOG))
    details = (event.get("details") for event in events if event.get("action") == "receipt.issued")
    issued = {str(detail.get("sha256")) for detail in details if isinstance(detail, dict)}
    receipts = []
    for name in (name for name in names if name.startswith(RECEIPTS)):
        receipt = documents.verify_document("receipt", documents.read_object(archive.open(name)))
        if signatures.hash_document(receipt) not in issued:
            raise _build_error(name, "is not a receipt that the log records")
        receipts.append(receipt)
    return VerifiedPack(manifest, checkpoint, log, receipts, len(issued) - len(receipts))


def _check_files(archive: zipfile.ZipFile, names: list[str], listed: object) -> None:
    if not (isinstance(listed, dict) and LOG in listed and CHECKPOINT in listed):
        raise _build_error(MANIFEST, "does not list a log and a checkpoint")
    seen = set()
    for name in names:
        if name in seen:
            raise _build_error(name, "is in it twice")
        if name != MANIFEST and name not in listed:
            raise _build_error(name, "was added")
        seen.add(name)
    for name, digest in listed.items():
        if name not in seen:
            raise _build_error(name, "is missing")
        with archive.open(name) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:  # type: ignore[call-overload]
                raise _build_error(name, "was changed")


def _check_chain_lengths(own: Checkpoint, earlier: Checkpoint, *, until: datetime) -> None:
    """Refuse a chain that is shorter at the end of the period than in the earlier checkpoint."""
    if times.clean_time(earlier.at, "at") > until:
        return
    lengths = {span.chain: span.length for span in earlier.chains}
    for span in own.chains:
        if span.length < lengths.get(span.chain, 0):
            event = f"event {span.length + 1} of chain {span.chain}"
            raise _build_error(event, "is missing, though it was signed earlier")


def _build_error(name: str, fault: str) -> Conflict:
    return Conflict(f"The evidence pack is not whole: {documents.make_printable(name)} {fault}.")
