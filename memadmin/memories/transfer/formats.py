"""Reads a file to import, in whichever format it is."""

import html
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories.transfer import csv_files, json_files, langgraph, row_fields, xlsx

_SHEET_SUFFIXES = (".csv", ".tsv")
_JSON_SUFFIXES = (".json", ".jsonl")
SUFFIXES = (*_SHEET_SUFFIXES, *_JSON_SUFFIXES)  # Those that say how a file is to be read.
BACKUP_BYTES = 200 * limits.KIB**2
_ZIP = b"PK\x03\x04"
_GZIP = b"\x1f\x8b"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_ENCRYPTED = 0x1
_PIECE = 256 * limits.KIB
_OVERLAP = 4 * limits.KIB
# A tag, the end of one that was cut off, or the number by which a cell points at a shared text.
_MARKUP = re.compile(r'<c [^<>]*t="s"[^<>]*><v>\d+|<[^<>]*>?|^[^<>]*>')


@dataclass
class ImportFile:
    name: str
    open: Callable[[], IO[bytes]]
    date_order: str = ""
    namespaces: Sequence[str] = ()  # Patterns that say whose LangGraph's items are.
    # Known once it has been read:
    unit: str = "Line"  # What a row's number counts.
    notes: list[str] = field(default_factory=list)

    def read_rows(self) -> Iterator[tuple[int, Any]]:
        """Yield each row's number, and the row or the `Invalid` that it gives."""
        self.notes = []
        with self.open() as binary, _refuse_damage():
            for number, row in self._read_any_format(binary):
                yield number, self._assign_person(row)

    def read_texts(self) -> Iterator[str]:
        """Yield the file's text in overlapping pieces, including what is in no row, such as a title."""
        with self.open() as binary:
            if _read_signature(binary) != _ZIP:
                yield from _read_pieces(binary)
                return
            with _refuse_damage(), ZipFile(binary) as archive:
                for member in archive.infolist():
                    with archive.open(member) as file:
                        if member.filename.endswith(".xml"):
                            yield from (html.unescape(_MARKUP.sub("\n", xml)) for xml in _read_pieces(file))
                        elif member.filename.endswith((*SUFFIXES, ".txt")):
                            yield from _read_pieces(file)

    def measure_unpacked_size(self) -> int:
        with self.open() as binary:
            if _read_signature(binary) == _ZIP:
                with suppress(Invalid), _refuse_damage(), ZipFile(binary) as archive:
                    return sum(member.file_size for member in archive.infolist())
            return binary.seek(0, io.SEEK_END)

    def _assign_person(self, row: Any) -> Any:
        try:
            return row_fields.assign_person(row, self.namespaces)
        except Invalid as problem:
            if langgraph.ADVICE not in self.notes:
                self.notes.append(langgraph.ADVICE)
            return problem

    def _read_any_format(self, binary: IO[bytes]) -> Iterator[tuple[int, Any]]:
        start = _read_signature(binary)
        if start == _OLD_WORKBOOK:
            raise Invalid("The file is an .xls workbook, or has a password. Save it as .xlsx with none, or as CSV.")
        if start.startswith(_GZIP):
            raise Invalid("The file is compressed. Unpack it or, if it is from OpenMemory, import the whole .zip.")
        if start != _ZIP:
            yield from self._read_text_file(_open_as_text(binary))
            return
        with ZipFile(binary) as archive:
            if any(member.flag_bits & _ENCRYPTED for member in archive.infolist()):
                raise Invalid("The zip archive has a password. Unpack it, and import the file inside.")
            if xlsx.MEMBER in archive.namelist():
                self.unit = "Row"
                yield from xlsx.read(binary, archive, self.notes)
                return
            backup = json_files.find_backup(archive.namelist())
            if not backup:
                raise Invalid("The zip archive is no .xlsx workbook or OpenMemory backup. Import the file inside it.")
            self.unit = "Item"
            if sum(member.file_size for member in archive.infolist()) > BACKUP_BYTES:
                raise TooLarge("Unpacked, the backup is over the limit of 200 MiB. Import its memories.json.")
            with archive.open(backup) as member:
                yield from json_files.read_document(_open_as_text(member), self.notes)

    def _read_text_file(self, file: IO[str]) -> Iterator[tuple[int, Any]]:
        start = file.read(64 * limits.KIB).lstrip()
        file.seek(0)
        suffix = PurePath(self.name).suffix.lower()
        opens_as_json = start.startswith(("[", "{"))
        if suffix in _SHEET_SUFFIXES or not (suffix in _JSON_SUFFIXES or opens_as_json):
            return csv_files.read(file, self.notes)
        if json_files.is_document(start) or (suffix == ".json" and not opens_as_json):
            self.unit = "Item"
            return json_files.read_document(file, self.notes)
        return json_files.read_lines(file)


@contextmanager
def _refuse_damage() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        message = "The file is not UTF-8 text. Save it as UTF-8 (in Excel, “CSV UTF-8”), and import it again."
        raise Invalid(message) from None
    except (BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise Invalid("The workbook or zip archive is damaged. Save or download it again.") from None


def _read_signature(binary: IO[bytes]) -> bytes:
    signature = binary.read(4)
    binary.seek(0)
    return signature


def _read_pieces(binary: IO[bytes]) -> Iterator[str]:
    piece = b""
    while more := binary.read(_PIECE):
        piece = piece[-_OVERLAP:] + more
        yield piece.decode(errors="ignore")


def _open_as_text(binary: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(binary, encoding="utf-8-sig", newline="")
