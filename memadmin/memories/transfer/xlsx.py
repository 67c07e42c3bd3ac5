"""Reads Excel's .xlsx workbooks, a row at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from typing import IO, Any
from xml.parsers import expat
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

MEMBER = "xl/workbook.xml"

_ROWS = 1_048_576  # The most that Excel allows.
_ROUNDED = 10**15  # Excel keeps 15 digits of a number.
SHEET_BYTES = 200 * limits.KIB**2
LOADED_BYTES = 32 * limits.KIB**2  # Only sheets are streamed. Shared text and styles are loaded into memory.
LOADED_ELEMENTS = 250_000  # openpyxl makes an object of each, which is far larger than its XML.
MOST_SHEETS = 255

_ENTRIES = {"worksheet": "row", "sst": "si"}  # By root element, those that openpyxl reads one at a time.
_UNREAD = ("xl/calcChain.xml", "xl/media/", "xl/pivotCache/")  # openpyxl does not open these.
_REMEDY = "Save the sheet as CSV UTF-8, and import that."


@dataclass
class _WorkbookPart:
    """What the scan found in one of the archive's files."""

    root: str = ""
    merges: list[str] = field(default_factory=list)  # Ranges, such as B2:B5.
    uncomputed: set[int] = field(default_factory=set)  # The rows with a formula whose value was never saved.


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


def _scan_sheets(archive: ZipFile) -> dict[str, _WorkbookPart]:
    """Return each sheet's part, by the sheet's title."""
    parts = _scan_parts(archive)
    parser = WorkbookParser(archive, MEMBER, keep_links=False)
    parser.parse()
    return {sheet.name: parts[link.target] for sheet, link in parser.find_sheets()}


def _read_rows(worksheets: list[Any], parts: dict[str, _WorkbookPart], notes: list[str]) -> Iterator[tuple[int, Any]]:
    headers = [(sheet, _find_header(sheet)) for sheet in worksheets]
    tables = [(sheet, header) for sheet, header in headers if header]
    if not tables:
        raise Invalid(
            f"No sheet has a header with a `memory` column in its first {csv_files.HEADER_WITHIN} rows. "
            "Name the columns, as in: memory, user_id"
        )
    if len(tables) > 1:
        raise Invalid(f"{len(tables)} sheets contain memories. Save each in a file of its own, and import those.")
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
            raise Invalid(f"Column {column} has a formula's error. Mend the cell.")
        is_rounded = isinstance(cell.value, int | float) and abs(cell.value) >= _ROUNDED
        if is_rounded and get_field_name(name) in csv_files.ID_FIELDS:
            raise Invalid(f"Column {column} has an id as a number, which Excel rounds. Enter it again as text.")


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


def _scan_parts(archive: ZipFile) -> dict[str, _WorkbookPart]:
    """Return each part by its name, with what openpyxl's streaming leaves out. Refuse a workbook that is too large."""
    # `zipfile` never unpacks more than the size that a member declares.
    members = archive.infolist()
    sheets = [member for member in members if member.filename.startswith("xl/worksheets/")]
    total = sum(member.file_size for member in members)
    _require_size(total, sum(member.file_size for member in sheets))
    scanner = _XmlScanner()
    parts = {}
    for member in members:
        if not member.filename.startswith(_UNREAD):
            with archive.open(member) as file:
                parts[member.filename] = scanner.read(file)
    _require_size(total, sum(member.file_size for member in sheets if parts[member.filename].root == "worksheet"))
    return parts


def _require_size(total: int, streamed: int) -> None:
    if streamed > SHEET_BYTES or total - streamed > LOADED_BYTES:
        limit = "200 MiB of sheets, or 32 MiB of text and all else"
        raise TooLarge(f"Unpacked, the workbook is over the limit of {limit}. {_REMEDY}")


class _XmlScanner:
    def __init__(self) -> None:
        self.loaded_elements = self.sheets = 0

    def read(self, file: IO[bytes]) -> _WorkbookPart:
        self.part = _WorkbookPart()
        self.row = 0
        self.element = ""
        self.depth = self.entry_depth = self.entry_start = self.entry_elements = 0
        self.is_text = self.awaits_value = False
        self.parser = expat.ParserCreate(namespace_separator=" ")
        self.parser.StartElementHandler = self._on_start
        self.parser.EndElementHandler = self._on_end
        self.parser.CharacterDataHandler = self._on_text
        self.parser.StartDoctypeDeclHandler = self._refuse_doctype
        with suppress(expat.ExpatError):  # It is a picture, or damage that openpyxl will report.
            while piece := file.read(limits.KIB**2):
                self.parser.Parse(piece)
        return self.part

    def _on_start(self, name: str, attributes: dict[str, str]) -> None:
        self.element = element = name.rpartition(" ")[2]
        self.depth += 1
        if self.depth == 1:
            self.part.root = element
        if not self.entry_depth and element == _ENTRIES.get(self.part.root):
            self.entry_depth = self.depth
            self.entry_start = self.parser.CurrentByteIndex
            self.entry_elements = 0
            self.row = int(float(attributes.get("r", self.row + 1)))
            # openpyxl keeps the format of each row that has one, as all of LibreOffice's do.
            self.loaded_elements += any(" " not in name and name not in ("r", "spans") for name in attributes)
        elif self.entry_depth:
            self.entry_elements += 1
            if element == "c":
                self.is_text = attributes.get("t") == "str"
            elif element == "f":
                self.awaits_value = True
            elif element == "v" and self.is_text:  # Empty text is a value too.
                self.awaits_value = False
        else:
            self.loaded_elements += 1
            self.sheets += element == "sheet" and self.part.root == "workbook"
            if element == "mergeCell":
                self.part.merges.append(attributes["ref"])
        if max(self.loaded_elements, self.entry_elements, self.depth) > LOADED_ELEMENTS or self.sheets > MOST_SHEETS:
            raise TooLarge(f"The workbook is over the limit for sheets, formatted rows and other markup. {_REMEDY}")

    def _on_text(self, text: str) -> None:
        if self.element == "v":
            self.awaits_value = False

    def _on_end(self, name: str) -> None:
        self.element = ""
        if self.awaits_value and name.rpartition(" ")[2] == "c":
            self.part.uncomputed.add(self.row)
            self.awaits_value = False
        if self.depth == self.entry_depth:
            self.entry_depth = 0
            if self.parser.CurrentByteIndex - self.entry_start > limits.BODY_BYTES:
                raise TooLarge("A row of the workbook is over the limit of 5 MiB.")
        self.depth -= 1

    def _refuse_doctype(self, *declaration: object) -> None:
        raise Invalid(f"The workbook's XML declares a document type, which is not read. {_REMEDY}")
