"""Reads Excel's .xlsx workbooks, a row at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.reader.workbook import WorkbookParser
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from memadmin.core import limits
from memadmin.core.errors import Invalid, Problem, TooLarge
from memadmin.memories.transfer import csv_files
from memadmin.memories.transfer.row_fields import get_field_name
from memadmin.memories.transfer.xlsx_scan import WorkbookPart, scan

MEMBER = "xl/workbook.xml"

_ROWS = 1_048_576  # The most that Excel allows.
_ROUNDED = 10**15  # Excel keeps 15 digits of a number.


def read(file: IO[bytes], archive: ZipFile, notes: list[str]) -> Iterator[tuple[int, Any]]:
    """Yield each row's number, and the row or the `Invalid` that it gives."""
    try:
        parts = _scan_sheets(archive)
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            yield from _read_rows(book.worksheets, parts, notes)
    except Problem:
        raise
    except Exception:  # openpyxl has no one error for damage, and its messages may quote a cell.
        raise Invalid("The workbook is damaged. Save it again, as .xlsx or as CSV UTF-8.") from None


def _scan_sheets(archive: ZipFile) -> dict[str, WorkbookPart]:
    """Return each sheet's part, by the sheet's title."""
    parts = scan(archive)
    parser = WorkbookParser(archive, MEMBER, keep_links=False)
    parser.parse()
    return {sheet.name: parts[link.target] for sheet, link in parser.find_sheets()}


def _read_rows(worksheets: list[Any], parts: dict[str, WorkbookPart], notes: list[str]) -> Iterator[tuple[int, Any]]:
    headers = [(sheet, _find_header(sheet)) for sheet in worksheets]
    tables = [(sheet, header) for sheet, header in headers if header]
    if not tables:
        raise Invalid(
            f"No sheet has a header with a `memory` column in its first {csv_files.HEADER_WITHIN} rows. "
            "Name the columns, as in: memory, user_id"
        )
    if len(tables) > 1:
        raise Invalid(f"{len(tables)} sheets hold memories. Save each in a file of its own, and import those.")
    [(sheet, (header_row, header))] = tables
    if len(worksheets) > 1:
        notes.append(f"Only sheet {worksheets.index(sheet) + 1} has a `memory` column. The others were left out.")
    if header_row > 1:
        notes.append(f"The header is on row {header_row}. What stands above it was left out.")
    csv_files.check_header(header)
    part = parts[sheet.title]
    for number, cells in _read_cells(sheet, part.merges, first=header_row + 1):
        texts = [_format_cell(cell) for cell in cells]
        stripped = [text.strip() for text in texts]
        if number in part.uncomputed:
            yield number, Invalid("A formula has no saved value. Open the workbook in a spreadsheet, and save it.")
        elif any(stripped) and stripped != header:
            try:
                _require_intact(header, cells)
                yield number, csv_files.build_row(header, texts)
            except Invalid as problem:
                yield number, problem


def _read_cells(sheet: Any, merges: list[str], *, first: int) -> Iterator[tuple[int, list[Any]]]:
    """Yield each row's number and cells. A cell that is merged down a column stands in each of its rows."""
    starts = defaultdict(list)
    for left, top, _, bottom in map(range_boundaries, merges):
        if left and bottom:
            starts[top].append((left - 1, bottom))
    merged: dict[int, tuple[Any, int]] = {}
    for number, row in enumerate(sheet.iter_rows(min_row=first), start=first):
        if number > _ROWS:
            raise TooLarge(f"The sheet is over the limit of {_ROWS:,} rows.")
        cells = list(row)
        merged = {column: (cell, last) for column, (cell, last) in merged.items() if number <= last}
        merged |= {column: (cells[column], last) for column, last in starts.pop(number, ()) if column < len(cells)}
        if any(cell.value is not None for cell in cells):
            for column, (cell, _) in merged.items():
                cells += [EMPTY_CELL] * (column + 1 - len(cells))
                cells[column] = cell
        _require_row_within_limit([cell.value for cell in cells])
        yield number, cells


def _require_row_within_limit(values: Iterable[Any]) -> None:
    """Refuse a row that is too long. Many cells can share one long text, so the size of the XML does not tell."""
    if sum(len(value) for value in values if isinstance(value, str)) > limits.BODY_BYTES:
        raise TooLarge("A row of the workbook is over the limit of 5 MiB.")


def _find_header(sheet: Any) -> tuple[int, list[str]] | None:
    """Return the number and cells of the row that gives the most of our field names. The first wins a tie."""
    sheet.reset_dimensions()  # Some programs declare too few rows, and the rest would go unread.
    candidates = []
    for number, values in enumerate(islice(sheet.iter_rows(values_only=True), csv_files.HEADER_WITHIN), start=1):
        _require_row_within_limit(values)
        header = [_format_value(value).strip() for value in values]
        score = csv_files.score_header(header)
        if score:
            candidates.append((-score, number, header))
    return min(candidates)[1:] if candidates else None


def _require_intact(header: list[str], cells: list[Any]) -> None:
    for column, (name, cell) in enumerate(zip(header, cells, strict=False), start=1):
        if cell.data_type == "e":
            raise Invalid(f"Column {column} holds a formula's error. Mend the cell.")
        if (
            get_field_name(name) in csv_files.ID_FIELDS
            and isinstance(cell.value, int | float)
            and abs(cell.value) >= _ROUNDED
        ):
            raise Invalid(f"Column {column} holds an id as a number, which Excel rounds. Enter it again as text.")


def _format_cell(cell: Any) -> str:
    """Return a cell's text. A format such as 00000 shows leading zeros, which are part of an id."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return _format_value(cell.value)


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else unescape(str(value))
