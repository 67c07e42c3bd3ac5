"""Excel's .xlsx workbooks, read a row at a time."""

from collections.abc import Iterator
from contextlib import closing
from datetime import date
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

import openpyxl
from openpyxl.utils.escape import unescape

from memadmin.core import limits
from memadmin.core.errors import Invalid, Problem, TooLarge
from memadmin.memories.transfer import sheets
from memadmin.memories.transfer.records import field_name

MEMBER = "xl/workbook.xml"
SHEET_BYTES = 200 * limits.KIB**2
HELD_BYTES = 32 * limits.KIB**2  # Only sheets are streamed. Shared text and styles are held in memory.

_ROWS = 1_048_576  # The most that Excel allows.
_ROUNDED = 10**15  # Excel keeps 15 digits of a number.


def require_within_limits(archive: ZipFile) -> None:
    """`zipfile` never unpacks more than the size that a member declares."""
    streamed = sum(part.file_size for part in archive.infolist() if part.filename.startswith("xl/worksheets/"))
    if streamed > SHEET_BYTES or sum(part.file_size for part in archive.infolist()) - streamed > HELD_BYTES:
        raise TooLarge(
            "Unpacked, the workbook is over the limit of 200 MiB of sheets, or 32 MiB of text and all else. "
            "Save the sheet as CSV UTF-8, and import that."
        )


def read(file: IO[bytes], notes: list[str]) -> Iterator[tuple[int, Any]]:
    """Each row's number, and the row or the `Invalid` that it gives."""
    try:
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            yield from _rows(book.worksheets, notes)
    except Problem:
        raise
    except Exception:  # openpyxl has no one error for damage, and its messages may quote a cell.
        raise Invalid("The workbook is damaged. Save it again, as .xlsx or as CSV UTF-8.") from None


def _rows(worksheets: list[Any], notes: list[str]) -> Iterator[tuple[int, Any]]:
    tables = [(sheet, found) for sheet in worksheets if (found := _find_header(sheet))]
    if not tables:
        raise Invalid(
            f"No sheet has a header with a `memory` column in its first {sheets.HEADER_WITHIN} rows. "
            "Name the columns, as in: memory, user_id"
        )
    if len(tables) > 1:
        raise Invalid(f"{len(tables)} sheets hold memories. Save each in a file of its own, and import those.")
    [(sheet, (place, header))] = tables
    if len(worksheets) > 1:
        notes.append(f"Only sheet {worksheets.index(sheet) + 1} has a `memory` column. The others were left out.")
    if place > 1:
        notes.append(f"The header is on row {place}. What stands above it was left out.")
    sheets.checked_header(header)
    for number, cells in enumerate(sheet.iter_rows(min_row=place + 1), start=place + 1):
        if number > _ROWS:
            raise TooLarge(f"The sheet is over the limit of {_ROWS:,} rows.")
        texts = [_text(cell.value) for cell in cells]
        if any(bare := [text.strip() for text in texts]) and bare != header:
            try:
                _require_intact(header, cells)
                yield number, sheets.named_cells(header, texts)
            except Invalid as problem:
                yield number, problem


def _find_header(sheet: Any) -> tuple[int, list[str]] | None:
    """The row that gives the most of our field names. Of equals, the first."""
    sheet.reset_dimensions()  # Some programs declare too few rows, and the rest would go unread.
    found = []
    for number, values in enumerate(islice(sheet.iter_rows(values_only=True), sheets.HEADER_WITHIN), start=1):
        header = [_text(value).strip() for value in values]
        if (names := set(map(field_name, header)) - {None}) & {"memory", "namespace"}:
            found.append((-len(names), number, header))
    return min(found)[1:] if found else None


def _require_intact(header: list[str], cells: tuple[Any, ...]) -> None:
    for column, (name, cell) in enumerate(zip(header, cells, strict=False), start=1):
        if cell.data_type == "e":
            raise Invalid(f"Column {column} holds a formula's error. Mend the cell.")
        if field_name(name) in sheets.IDS and isinstance(cell.value, int | float) and abs(cell.value) >= _ROUNDED:
            raise Invalid(f"Column {column} holds an id as a number, which Excel rounds. Enter it again as text.")


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else unescape(str(value))
