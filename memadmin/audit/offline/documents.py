"""Reads untrusted JSON. It accepts what editors and shells re-save, but nothing that has two meanings."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import IO, Any

from memadmin.core import signatures
from memadmin.core.errors import Invalid

MAX_LENGTH = 32 * 2**20  # Characters in one event or document.

_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Windows PowerShell's `>` writes it.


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
    if verified.get("v") != 1:
        raise Invalid(f"The {kind} is in a format that this release cannot read. Upgrade memadmin.")
    return verified


def make_printable(value: object) -> str:
    """Make a value from a file safe to print. It could otherwise draw a verdict of its own in the terminal."""
    return "".join(character if character.isprintable() else "?" for character in str(value)[:200])


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("A name is given twice.")
    return fields
