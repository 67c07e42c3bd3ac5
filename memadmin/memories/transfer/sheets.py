"""CSV, as spreadsheets save it and as they can safely open it."""

import ast
import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from typing import IO, Any

from memadmin.backends.rows import CLEANERS
from memadmin.core import limits, spreadsheets, times
from memadmin.core.errors import Invalid, TooLarge
from memadmin.core.values import load_json
from memadmin.memories.transfer.records import TIMES, field_name

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # Lines.

_LISTS = ("categories", "tags")
_JSON = (*_LISTS, "metadata", "content", "embedding")
_NEVER_TEXT = (*_LISTS, *TIMES, "metadata", "embedding", "immutable", "version")
_NULLS = ("null", "none", "nan", "n/a", "\\n")
IDS = ("id", "user_id", "agent_id", "run_id", "subject")
_REWRITTEN = re.compile(r"\d+\.0|\d[.,]\d+E\+\d+")
_REWRITTEN_NOTE = "Some ids look like 42.0 or 1.2E+11, as if a spreadsheet rewrote them. They are taken as they stand."
_FENCE = re.compile(r"```\w*")  # Around a table that was copied from a chat.
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)

csv.field_size_limit(limits.BODY_BYTES)


def read(file: IO[str], notes: list[str]) -> Iterator[tuple[int, Any]]:
    """The line on which each row starts, and the row or the `Invalid` that it gives."""
    lines = _Lines(file)
    top = list(islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in top):
        return
    place, separator = _find_header(top)
    if any(line.strip(SEPARATORS + ' "\r\n') and not _named_separator(line) for line in top[:place]):
        notes.append(f"The header is on line {place + 1}. What stands above it was left out.")
    reader = csv.reader(chain(top[place:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    lines.number = place + 1
    try:
        header = checked_header([cell.strip() for cell in next(reader)])
        ids = [column for column, name in enumerate(header) if field_name(name) in IDS]
        lines.start_row(place + reader.line_num + 1)
        short = 0
        for cells in reader:
            if _REWRITTEN_NOTE not in notes and any(_REWRITTEN.fullmatch(cells[n]) for n in ids if n < len(cells)):
                notes.append(_REWRITTEN_NOTE)
            if (bare := [cell.strip() for cell in cells]) != header and any(bare) and not _is_fence(bare):
                short = short or (lines.number if any(header[len(cells) :]) else 0)
                try:
                    yield lines.number, named_cells(header, cells)
                except Invalid as problem:
                    yield lines.number, problem
            lines.start_row(place + reader.line_num + 1)
        if short:  # Some programs leave out empty cells at the end, so it cannot be refused.
            notes.append(f"Line {short} has fewer cells than the header. Check that it is no footer, nor cut short.")
    except csv.Error:
        raise Invalid(
            f"Line {lines.number}: a cell's quotation marks do not pair up, so the rows after it cannot be told apart. "
            'Inside a quoted cell, write " as "".'
        ) from None


def write(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    return spreadsheets.write(CLEANERS, ([_cell(name, row[name]) for name in CLEANERS] for row in rows))


class _Lines:
    """A file's lines, up to the limit for one row, which may take many of them."""

    def __init__(self, file: IO[str]) -> None:
        self.file = file
        self.start_row(1)

    def start_row(self, number: int) -> None:
        self.number, self.room = number, limits.BODY_BYTES

    def __iter__(self) -> Iterator[str]:
        while line := self.file.readline(self.room + 1):
            self.room -= len(line)
            if self.room < 0:
                raise TooLarge(f"Line {self.number}: the row is over the limit of 5 MiB, or a quote is never closed.")
            yield line


def _find_header(top: list[str]) -> tuple[int, str]:
    """The line, and the separator, that give the most of our field names. Of equals, the first."""
    separators = _named_separator(top[0]) or SEPARATORS
    found = {}
    for place, line in enumerate(top):
        for separator in separators:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if (names := set(map(field_name, cells)) - {None}) & {"memory", "namespace"}:
                found[place, separator] = len(names)
    if not found:
        raise Invalid(
            "The file is not JSON, and has no CSV header with a `memory` column "
            f"in its first {HEADER_WITHIN} lines. Name the columns, as in: memory,user_id"
        )
    return max(found, key=found.__getitem__)


def _named_separator(line: str) -> str:
    named = re.fullmatch(rf'"?sep=([{SEPARATORS}])"?[{SEPARATORS}\s]*', line, re.IGNORECASE)
    return named[1] if named else ""


def _is_fence(cells: list[str]) -> bool:
    return len(cells) == 1 and bool(_FENCE.fullmatch(cells[0]))


def checked_header(header: list[str]) -> list[str]:
    columns: dict[str, int] = {}
    for column, name in enumerate(header, start=1):
        if name and columns.setdefault(name, column) != column:
            raise Invalid(f"Columns {columns[name]} and {column} have the same name. Rename or remove one.")
    return header


def named_cells(header: list[str], cells: list[str]) -> dict[str, Any]:
    row = {}
    for column, cell in enumerate(cells):
        if column < len(header) and header[column]:
            row[header[column]] = _value(field_name(header[column]), cell)
        elif cell.strip() and not (column == 0 and cell.isdecimal()):  # pandas and R number the rows there.
            raise Invalid(f"Column {column + 1} has a value but no name. If a cell holds the separator, quote it.")
    return row


def _value(name: str | None, cell: str) -> Any:
    text = cell[1:] if cell.startswith("'") and spreadsheets.FORMULA.match(cell, 1) else cell
    bare = text.strip()
    if not bare or (name in _NEVER_TEXT and bare.lower() in _NULLS):
        return None
    if name in TIMES and re.fullmatch(r"\d{5}([.,]\d+)?", bare):  # A date cell that has lost its format counts days.
        return times.to_iso(_DAY_ZERO + timedelta(seconds=round(float(bare.replace(",", ".")) * 86_400)))
    if name in ("version", "immutable"):
        return bare.removesuffix(".0")
    if name not in _JSON:
        return text
    if name in _LISTS and not bare.startswith("["):
        return [label for label in re.split(r"[,;|\n]", bare) if label.strip()]
    try:
        return load_json(bare, f"`{name}`")
    except Invalid:
        if name == "content" and not bare.startswith(("{", "[")):
            return text
        if "'" in bare and len(bare) <= limits.JSON_BYTES:  # pandas writes lists and objects as Python spells them.
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return json.loads(json.dumps(ast.literal_eval(bare)))
        raise


def _cell(name: str, value: Any) -> str:
    if value is None or (name in (*_LISTS, "metadata") and not value):
        return ""
    if name in TIMES and isinstance(value, int):  # A spreadsheet would round Unix milliseconds to 1.7E+12.
        value = times.to_iso(times.EPOCH + value * times.MILLISECOND)
    return value if isinstance(value, str) and name not in _JSON else json.dumps(value, ensure_ascii=False)
