"""A file to import, in whichever format it is."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import IO, Any

from memadmin.core import limits
from memadmin.core.errors import Invalid
from memadmin.memories.transfer import documents, jsonl, sheets

_SHEET_SUFFIXES, _JSON_SUFFIXES = (".csv", ".tsv"), (".json", ".jsonl")
SUFFIXES = (*_SHEET_SUFFIXES, *_JSON_SUFFIXES)  # Those that say how a file is to be read.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass
class Source:
    name: str
    open: Callable[[], IO[bytes]]
    date_order: str = ""
    # Known once it has been read:
    unit: str = "Line"  # What a row's number counts.
    notes: list[str] = field(default_factory=list)

    def rows(self) -> Iterator[tuple[int, Any]]:
        """Each row's number, and the row or the `Invalid` that it gives."""
        self.notes = []
        with self.open() as binary:
            if binary.read(4) in _WORKBOOKS:
                raise Invalid("The file is a workbook or a zip archive. Save the sheet as CSV UTF-8, and import that.")
            binary.seek(0)
            try:
                yield from self._read(io.TextIOWrapper(binary, encoding="utf-8-sig", newline=""))
            except UnicodeDecodeError:
                raise Invalid(
                    "The file is not UTF-8 text. Save it as UTF-8 (in Excel, “CSV UTF-8”), and import it again."
                ) from None

    def _read(self, file: IO[str]) -> Iterator[tuple[int, Any]]:
        start = file.read(64 * limits.KIB).lstrip()
        file.seek(0)
        suffix = PurePath(self.name).suffix.lower()
        opens_as_json = start.startswith(("[", "{"))
        if suffix in _SHEET_SUFFIXES or not (suffix in _JSON_SUFFIXES or opens_as_json):
            return sheets.read(file, self.notes)
        if documents.starts_one(start) or (suffix == ".json" and not opens_as_json):
            self.unit = "Item"
            return documents.read(file, self.notes)
        return jsonl.read(file)
