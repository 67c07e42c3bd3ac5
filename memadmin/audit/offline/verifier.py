"""Tells what a file is, verifies it, and says what that does and does not show."""

import argparse
import io
import sys
from pathlib import Path
from typing import IO, Any

from memadmin.audit.offline import documents, packs
from memadmin.audit.offline.documents import Checkpoint, make_printable
from memadmin.audit.offline.logs import LogVerifier
from memadmin.core import signatures
from memadmin.core.errors import Conflict, Invalid, Problem

_UNANCHORED = "With no --checkpoint, a log that was cut off, rewritten or robbed of a whole chain would pass too."
FILE_HELP = "An exported log, a receipt or an evidence pack. It is checked with no database and no secrets."
CHECKPOINT_HELP = "A checkpoint that the log must match."
FINGERPRINT_HELP = "The fingerprint of the key that must have signed."
NOT_BOTH = "Give a tenant or --file, not both."


def main(args: list[str]) -> None:
    """Run `memadmin audit verify --file` without Django's settings, which would make a data folder and secrets."""
    parser = argparse.ArgumentParser("memadmin audit verify", allow_abbrev=False)
    parser.add_argument("tenant", nargs="?", help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, required=True, help=FILE_HELP)
    parser.add_argument("--checkpoint", type=Path, help=CHECKPOINT_HELP)
    parser.add_argument("--fingerprint", help=FINGERPRINT_HELP)
    options = parser.parse_args(args)
    if options.tenant:
        sys.exit(NOT_BOTH)
    try:
        print(verify_file(options.file, options.checkpoint, options.fingerprint))
    except (Problem, OSError) as problem:
        sys.exit(str(problem))


def verify_file(path: Path, checkpoint_path: Path | None = None, fingerprint: str | None = None) -> str:
    """Verify a log, an evidence pack or a signed document, and return a report. Any fault is raised."""
    checkpoint = read_checkpoint(checkpoint_path) if checkpoint_path else None
    with _open(path) as file:
        start = file.read(2**16)
        file.seek(0)
        if start.startswith(b"PK"):
            report, keys = _report_on_pack(file, checkpoint)
        elif document := _read_signed_document(path, start):
            report, keys = _report_on_document(document, checkpoint)
        else:
            report, keys = _report_on_log(file, checkpoint)
    return "\n".join([*report, *check_signers(keys, fingerprint)])


def read_checkpoint(path: Path) -> Checkpoint:
    with _open(path) as file:
        return documents.load_checkpoint(documents.read_object(file))


def check_signers(keys: list[str], expected: str | None) -> list[str]:
    """Return the report's lines about the signing keys, and refuse any key but the expected one."""
    fingerprints = list(dict.fromkeys(map(signatures.get_fingerprint, keys)))
    report = [f"Key fingerprint: {fingerprint}" for fingerprint in fingerprints]
    if expected is None:
        advice = "Anyone can sign with a key of their own, so compare that with the operator's."
        return [*report, advice] if report else []
    if not fingerprints:
        raise Invalid("A log is not signed, so --fingerprint needs a --checkpoint.")
    expected = "".join(expected.replace(":", " ").lower().split())
    for fingerprint in fingerprints:
        if fingerprint != expected:
            raise Conflict(f"This is signed by another key than the one given. Its fingerprint is {fingerprint}.")
    return [*report, "That is the key given."]


def _open(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():
        raise Invalid(f"{path} is not a file. Name a saved log, receipt or checkpoint, or an evidence pack's ZIP.")
    try:
        return path.open("rb")
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None


def _read_signed_document(path: Path, start: bytes) -> dict[str, Any] | None:
    """Return the file's signed document, or None if it is a log or too damaged to tell."""
    text = documents.decode_file(io.BytesIO(start)).read()
    first_line = text.strip().partition("\n")[0]
    if not first_line or "seq" in (documents.parse_object(first_line) or {}):
        return None
    with _open(path) as file:
        document = documents.read_object(file)
    if document is None and '"kind"' in text and '"seq"' not in text:
        raise Invalid(f"{path} is not valid JSON. It is damaged or cut off, or has text around it.")
    return document if document and "kind" in document else None


def _report_on_log(file: IO[bytes], checkpoint: Checkpoint | None) -> tuple[list[str], list[str]]:
    log = LogVerifier(checkpoint.chains if checkpoint else ())
    if not sum(1 for _ in log.follow(file)) and not checkpoint:
        raise Invalid("The file has no events.")
    report = [f"The audit log is whole. Events: {log.events:,}. Chains: {len(log.positions):,}."]
    if not checkpoint:
        return [*report, _UNANCHORED], []
    report.append(f"Covered by {checkpoint.title}: {log.covered:,}.")
    later = log.events - log.covered
    if later:
        report.append(f"Later events, not covered by it: {later:,}. They follow on, but nothing vouches for them.")
    return report, [checkpoint.public_key]


def _report_on_pack(file: IO[bytes], earlier: Checkpoint | None) -> tuple[list[str], list[str]]:
    pack = packs.verify_pack(file, earlier)
    manifest = pack.manifest
    unverified = sum(receipt.get("verified") is not True for receipt in pack.receipts)
    report = [
        f"The evidence pack is whole. Events: {pack.log.events:,}. Receipts: {len(pack.receipts):,}.",
        make_printable(f"It covers {manifest.get('tenant')}, from {manifest.get('since')} to {manifest.get('until')}."),
    ]
    if unverified:
        report.append(f"Receipts that say the erasure could not be fully verified: {unverified:,}.")
    replaced = {str(receipt.get("replaces")) for receipt in pack.receipts}
    awaiting = sum(
        bool(_get_rewrite_time(receipt)) for receipt in pack.receipts if str(receipt.get("id")) not in replaced
    )
    if awaiting:
        report.append(f"Erasures whose last receipt here says the files were not yet rewritten: {awaiting:,}.")
    unmatched = sum(receipt.get("nobody_held") is True for receipt in pack.receipts)
    if unmatched:
        report.append(f"Receipts that say nobody was known under the id: {unmatched:,}.")
    if pack.missing_receipts:
        report.append(f"Receipts that the log records, but that were no longer stored: {pack.missing_receipts:,}.")
    keys = [manifest["public_key"], *(receipt["public_key"] for receipt in pack.receipts)]
    if not earlier:
        return report, keys
    matched = pack.log.earlier_matched
    if not matched:
        raise Invalid("No chain of that checkpoint ends within this pack, so the two cannot be compared.")
    report.append(f"Chains that end within it as in {earlier.title}: {matched} of {len(earlier.chains)}.")
    return report, [*keys, earlier.public_key]


def _get_rewrite_time(receipt: dict[str, Any]) -> object:
    files = receipt.get("files")
    return files.get("due_at") if isinstance(files, dict) else None


def _report_on_document(document: dict[str, Any], checkpoint: Checkpoint | None) -> tuple[list[str], list[str]]:
    kind = make_printable(document["kind"])
    signatures.verify(kind, document)
    report = [f"The {kind}'s signature holds."]
    if kind == "receipt":
        result = "was verified" if document.get("verified") is True else "could NOT be fully verified"
        report.append(make_printable(f"It says that the erasure in {document.get('tenant')} {result}."))
        due_at = _get_rewrite_time(document)
        if due_at:
            report.append(make_printable(f"The database's files were NOT yet rewritten. That was due at {due_at}."))
        if document.get("nobody_held") is True:
            report.append("It also says that nobody was known there under that id, so no memory was erased.")
        report.append(f"Its SHA-256, as the audit log records it: {signatures.hash_document(document)}")
    elif kind == documents.CHECKPOINT_KIND:
        report.append("No events were checked. For that, give the log as --file, and this as --checkpoint.")
    elif kind == packs.KIND:
        report.append("The files that it lists were not checked. For that, give the pack's ZIP as --file.")
    if checkpoint and checkpoint.public_key != document["public_key"]:
        raise Conflict(f"The {kind} and the checkpoint are signed by different keys.")
    return report, [document["public_key"]]
