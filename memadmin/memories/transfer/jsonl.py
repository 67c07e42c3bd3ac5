"""Reads and writes JSON Lines, with one memory a line."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge
from memadmin.core.validation import load_json

# Some readers split lines at these, which JSON leaves bare.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def read(file: IO[str]) -> Iterator[tuple[int, Any]]:
    """Yield each line's number, and its value or the `Invalid` that it gives."""
    for number, line in enumerate(iter(lambda: file.readline(limits.BODY_BYTES + 1), ""), start=1):
        if len(line) > limits.BODY_BYTES:
            raise TooLarge(f"Line {number} is over the limit of 5 MiB.")
        if line.strip():
            try:
                yield number, load_json(line, "The line")
            except Invalid as problem:
                yield number, problem


def write(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    for row in rows:
        yield json.dumps(row, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"
