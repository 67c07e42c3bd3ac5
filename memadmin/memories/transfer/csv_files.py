"""Reads CSV as spreadsheets save it, and writes CSV that they can safely open."""

import ast
import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from typing import IO, Any

from memadmin.backends.serialization import CLEANERS
from memadmin.core import limits, spreadsheets, times
from memadmin.core.errors import Invalid, TooLarge
from memadmin.core.validation import load_json
from memadmin.memories.transfer.row_fields import TIME_FIELDS, get_field_name

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # Lines.

_LISTS = ("categories", "tags")
_JSON = (*_LISTS, "metadata", "content", "embedding")
_NEVER_TEXT = (*_LISTS, *TIME_FIELDS, "metadata", "embedding", "immutable", "version")
_NULLS = ("null", "none", "nan", "n/a", "\\n")
ID_FIELDS = ("id", "user_id", "agent_id", "run_id", "subject")
_REWRITTEN = re.compile(r"\d+\.0|\d[.,]\d+E\+\d+")
_REWRITTEN_NOTE = "Some ids look like 42.0 or 1.2E+11, as if a spreadsheet rewrote them. They are taken as they stand."
_FENCE = re.compile(r"```\w*")  # Around a table that was copied from a chat.
_DAY_COUNT = re.compile(r"\d{5}([.,]\d+)?")  # A date cell that has lost its format counts days.
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)

csv.field_size_limit(limits.BODY_BYTES)


def read(file: IO[str], notes: list[str]) -> Iterator[tuple[int, Any]]:
    """Yield the line on which each row starts, and the row or the `Invalid` that it gives."""
    lines = _LineReader(file)
    top = list(islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in top):
        return
    header_index, separator = _find_header(top)
    if any(line.strip(SEPARATORS + ' "\r\n') and not _find_declared_separator(line) for line in top[:header_index]):
        notes.append(f"The header is on line {header_index + 1}. What stands above it was left out.")
    reader = csv.reader(chain(top[header_index:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    lines.number = header_index + 1
    try:
        header = check_header([cell.strip() for cell in next(reader)])
        id_columns = [column for column, name in enumerate(header) if get_field_name(name) in ID_FIELDS]
        lines.start_row(header_index + reader.line_num + 1)
        short_line = 0
        for cells in reader:
            ids = (cells[column] for column in id_columns if column < len(cells))
            if _REWRITTEN_NOTE not in notes and any(map(_REWRITTEN.fullmatch, ids)):
                notes.append(_REWRITTEN_NOTE)
            stripped = [cell.strip() for cell in cells]
            is_fence = len(stripped) == 1 and _FENCE.fullmatch(stripped[0])
            if stripped != header and any(stripped) and not is_fence:
                if not short_line and any(header[len(cells) :]):
                    short_line = lines.number
                try:
                    yield lines.number, build_row(header, cells)
                except Invalid as problem:
                    yield lines.number, problem
            lines.start_row(header_index + reader.line_num + 1)
        if short_line:  # Some programs leave out empty cells at the end, so it cannot be refused.
            advice = "Check that it is no footer, nor cut short."
            notes.append(f"Line {short_line} has fewer cells than the header. {advice}")
    except csv.Error:
        raise Invalid(
            f"Line {lines.number}: a cell's quotation marks do not pair up, so the rows after it cannot be told apart. "
            'Inside a quoted cell, write " as "".'
        ) from None


def write(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    return spreadsheets.write_csv(CLEANERS, ([_format_cell(name, row[name]) for name in CLEANERS] for row in rows))


class _LineReader:
    """Reads a file's lines, up to the size limit for one row, which may span many of them."""

    def __init__(self, file: IO[str]) -> None:
        self.file = file
        self.start_row(1)

    def start_row(self, number: int) -> None:
        self.number = number
        self.remaining_size = limits.BODY_BYTES

    def __iter__(self) -> Iterator[str]:
        while line := self.file.readline(self.remaining_size + 1):
            self.remaining_size -= len(line)
            if self.remaining_size < 0:
                raise TooLarge(f"Line {self.number}: the row is over the limit of 5 MiB, or a quote is never closed.")
            yield line


def _find_header(top: list[str]) -> tuple[int, str]:
    """Return the index of the line, and the separator, that give the most of our field names. The first wins a tie."""
    separators = _find_declared_separator(top[0]) or SEPARATORS
    scores = {}
    for index, line in enumerate(top):
        for separator in separators:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            scores[index, separator] = score_header(cells)
    if not any(scores.values()):
        raise Invalid(
            "The file is not JSON, and has no CSV header with a `memory` column "
            f"in its first {HEADER_WITHIN} lines. Name the columns, as in: memory,user_id"
        )
    return max(scores, key=scores.__getitem__)


def score_header(cells: list[str]) -> int:
    """Return how many of our field names a row has, or 0 if it cannot be the header."""
    names = set(map(get_field_name, cells)) - {None}
    return len(names) if names & {"memory", "namespace"} else 0


def _find_declared_separator(line: str) -> str:
    match = re.fullmatch(rf'"?sep=([{SEPARATORS}])"?[{SEPARATORS}\s]*', line, re.IGNORECASE)
    return match[1] if match else ""


def check_header(header: list[str]) -> list[str]:
    columns: dict[str, int] = {}
    for column, name in enumerate(header, start=1):
        if name and columns.setdefault(name, column) != column:
            raise Invalid(f"Columns {columns[name]} and {column} have the same name. Rename or remove one.")
    return header


def build_row(header: list[str], cells: list[str]) -> dict[str, Any]:
    row = {}
    for column, cell in enumerate(cells):
        if column < len(header) and header[column]:
            row[header[column]] = _parse_cell(get_field_name(header[column]), cell)
        elif cell.strip() and not (column == 0 and cell.isdecimal()):  # pandas and R number the rows there.
            raise Invalid(f"Column {column + 1} has a value but no name. If a cell contains the separator, quote it.")
    return row


def _parse_cell(name: str | None, cell: str) -> Any:
    text = cell[1:] if cell.startswith("'") and spreadsheets.FORMULA.match(cell, 1) else cell
    stripped = text.strip()
    if not stripped or (name in _NEVER_TEXT and stripped.lower() in _NULLS):
        return None
    if name in TIME_FIELDS and _DAY_COUNT.fullmatch(stripped):
        return times.to_iso(_DAY_ZERO + timedelta(seconds=round(float(stripped.replace(",", ".")) * 86_400)))
    if name in ("version", "immutable"):
        return stripped.removesuffix(".0")
    if name not in _JSON:
        return text
    if name in _LISTS and not stripped.startswith("["):
        return [label for label in re.split(r"[,;|\n]", stripped) if label.strip()]
    try:
        return load_json(stripped, f"`{name}`")
    except Invalid:
        if name == "content" and not stripped.startswith(("{", "[")):
            return text
        if "'" in stripped and len(stripped) <= limits.JSON_BYTES:  # pandas spells lists and objects as Python does.
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return json.loads(json.dumps(ast.literal_eval(stripped)))
        raise


def _format_cell(name: str, value: Any) -> str:
    if value is None or (name in (*_LISTS, "metadata") and not value):
        return ""
    if name in TIME_FIELDS and isinstance(value, int):  # A spreadsheet would round Unix milliseconds to 1.7E+12.
        value = times.to_iso(times.EPOCH + value * times.MILLISECOND)
    return value if isinstance(value, str) and name not in _JSON else json.dumps(value, ensure_ascii=False)
