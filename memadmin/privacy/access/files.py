"""Writes an access export's two files without holding their rows in memory."""

import json
import re
import shutil
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Any

from django.template.loader import render_to_string

from memadmin.core.times import clean_time
from memadmin.privacy.access.models import FORMATS

TEMPLATE = "privacy/export.html"


class Rows:
    """A long list, written out in each format as it grows. In a document, a mark keeps its place."""

    def __init__(self, files: Mapping[str, IO[bytes]]) -> None:
        self.files, self.mark, self._count = files, uuid.uuid4().hex, 0

    def __len__(self) -> int:
        return self._count

    def extend(self, rows: Sequence[Mapping[str, Any]]) -> None:
        for row in rows:
            lead = ",\n    " if self._count else "\n    "
            self.files["json"].write((lead + json.dumps(row, ensure_ascii=False)).encode())
            self._count += 1
        self.files["html"].write(render_to_string(f"{TEMPLATE}#entries", {"rows": rows}).encode())


class Draft(ExitStack):
    """Its temporary files have no name, so a kill leaves none behind for an erasure to miss."""

    def __init__(self) -> None:
        super().__init__()
        self._lists: dict[str, Rows] = {}

    def rows(self) -> Rows:
        rows = Rows({format: self._file() for format in FORMATS})
        self._lists[rows.mark] = rows
        return rows

    def files(self, document: Mapping[str, Any], **context: Any) -> dict[str, IO[bytes]]:
        """By format. The document may hold this draft's `Rows`, and `context` is only for the page."""
        text = json.dumps(document, ensure_ascii=False, indent=2, default=lambda rows: rows.mark)
        for mark in self._lists:
            text = text.replace(f'"{mark}"', f"[{mark}]")
        context["made_at"] = clean_time(document["made_at"], "made_at")
        page = render_to_string(TEMPLATE, {**document, **context})
        return {"json": self._filled(text, "json"), "html": self._filled(page, "html")}

    def _filled(self, outline: str, format: str) -> IO[bytes]:
        whole = self._file()
        for part in re.split(f"({'|'.join(self._lists)})", outline):
            if part in self._lists:
                (rows := self._lists[part].files[format]).seek(0)
                shutil.copyfileobj(rows, whole)
            else:
                whole.write(part.encode())
        whole.seek(0)
        return whole

    def _file(self) -> IO[bytes]:
        return self.enter_context(TemporaryFile())
