"""Reads untrusted JSON and signed documents. It accepts what editors and shells re-save, but nothing ambiguous."""

import codecs
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from pydantic import TypeAdapter, ValidationError

from memadmin.core import signatures
from memadmin.core.errors import Invalid
from memadmin.trail.format import GENESIS

MAX_LENGTH = 32 * 2**20  # Characters in one event or document.

_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Windows PowerShell's `>` writes it.
CHECKPOINT_KIND = "checkpoint"
_VERSIONS = {"receipt": [1, 2]}  # Every other kind has only version 1.


def decode_file(file: IO[bytes]) -> IO[str]:
    """Decode a file. An invalid byte is replaced, and so changes the hash of whatever it is in."""
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    encoding = "utf-16" if buffered.peek(2).startswith(_UTF_16) else "utf-8-sig"
    return io.TextIOWrapper(buffered, encoding, errors="replace")


def read_lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_LENGTH), ""), start=1):
        stripped = line.strip(" \t\n\ufeff\xa0")
        if stripped:
            yield number, stripped


def parse_object(text: str) -> dict[str, Any] | None:
    """Return the text's JSON object, or None if it is anything else or gives a key twice."""
    try:
        value = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_object(file: IO[bytes]) -> dict[str, Any] | None:
    return parse_object(decode_file(file).read(MAX_LENGTH))


def verify_document(kind: str, document: object) -> dict[str, Any]:
    verified = signatures.verify(kind, document)
    if verified.get("v") not in _VERSIONS.get(kind, [1]):
        raise Invalid(f"The {kind} is in a format that this release cannot read. Upgrade memadmin.")
    return verified


@dataclass(frozen=True)
class ChainSpan:
    """The part of one chain that a checkpoint covers. Only in an evidence pack does it begin after the first event."""

    chain: str
    length: int  # The `seq` of its last event.
    head: str  # That event's hash.
    tenant: str | None = None
    first: int = 1
    prev: str = GENESIS  # What its first event follows.


@dataclass(frozen=True)
class Checkpoint:
    """A signed statement of how long some chains were, and how each ended."""

    tenant: str | None
    at: str
    public_key: str
    chains: list[ChainSpan]

    @property
    def title(self) -> str:
        return make_printable(f"the checkpoint of {self.tenant or 'the installation'}, made at {self.at}")


def load_checkpoint(document: object) -> Checkpoint:
    try:
        return TypeAdapter(Checkpoint).validate_python(verify_document(CHECKPOINT_KIND, document))
    except ValidationError:
        raise Invalid("The checkpoint is signed, but lacks some of a checkpoint's fields.") from None


def make_printable(value: object) -> str:
    """Make a value from a file safe to print. It could otherwise draw a verdict of its own in the terminal."""
    return "".join(character if character.isprintable() else "?" for character in str(value)[:200])


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("A name is given twice.")
    return fields
