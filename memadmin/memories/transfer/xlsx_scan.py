"""Reads a workbook's XML before openpyxl does, for its limits and for what openpyxl's streaming leaves out."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge

SHEET_BYTES = 200 * limits.KIB**2
LOADED_BYTES = 32 * limits.KIB**2  # Only sheets are streamed. Shared text and styles are loaded into memory.
LOADED_ELEMENTS = 250_000  # openpyxl makes an object of each, which is far larger than its XML.
MOST_SHEETS = 255

_ENTRIES = {"worksheet": "row", "sst": "si"}  # By root element, those that openpyxl reads one at a time.
_UNREAD = ("xl/calcChain.xml", "xl/media/", "xl/pivotCache/")  # openpyxl does not open these.
_REMEDY = "Save the sheet as CSV UTF-8, and import that."


@dataclass
class WorkbookPart:
    """What the scan found in one of the archive's files."""

    root: str = ""
    merges: list[str] = field(default_factory=list)  # Ranges, such as B2:B5.
    uncomputed: set[int] = field(default_factory=set)  # The rows with a formula whose value was never saved.


def scan(archive: ZipFile) -> dict[str, WorkbookPart]:
    """Return each part by its name, or refuse a workbook that is too large to read."""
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

    def read(self, file: IO[bytes]) -> WorkbookPart:
        self.part = WorkbookPart()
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
