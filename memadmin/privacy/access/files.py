"""Writes an access export's two files without keeping their rows in memory."""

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


class SpooledList:
    """A long list, written to a file in each format as it grows. A placeholder stands for it in the document."""

    def __init__(self, files: Mapping[str, IO[bytes]]) -> None:
        self.files = files
        self.mark = uuid.uuid4().hex
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def extend(self, rows: Sequence[Mapping[str, Any]]) -> None:
        for row in rows:
            separator = ",\n    " if self._count else "\n    "
            self.files["json"].write((separator + json.dumps(row, ensure_ascii=False)).encode())
            self._count += 1
        self.files["html"].write(render_to_string(f"{TEMPLATE}#entries", {"rows": rows}).encode())


class ExportWriter(ExitStack):
    """Assembles an export in unnamed temporary files, so that a kill leaves none behind for an erasure to miss."""

    def __init__(self) -> None:
        super().__init__()
        self._lists: dict[str, SpooledList] = {}

    def add_list(self) -> SpooledList:
        rows = SpooledList({format: self._open_file() for format in FORMATS})
        self._lists[rows.mark] = rows
        return rows

    def render(self, document: Mapping[str, Any], **context: Any) -> dict[str, IO[bytes]]:
        """Return the finished files by format. `document` may contain this writer's lists. `context` is for HTML."""
        text = json.dumps(document, ensure_ascii=False, indent=2, default=lambda rows: rows.mark)
        for mark in self._lists:
            text = text.replace(f'"{mark}"', f"[{mark}]")
        context["made_at"] = clean_time(document["made_at"], "made_at")
        page = render_to_string(TEMPLATE, {**document, **context})
        return {"json": self._insert_lists(text, "json"), "html": self._insert_lists(page, "html")}

    def _insert_lists(self, outline: str, format: str) -> IO[bytes]:
        output = self._open_file()
        for part in re.split(f"({'|'.join(self._lists)})", outline):
            if part in self._lists:
                rows = self._lists[part].files[format]
                rows.seek(0)
                shutil.copyfileobj(rows, output)
            else:
                output.write(part.encode())
        output.seek(0)
        return output

    def _open_file(self) -> IO[bytes]:
        return self.enter_context(TemporaryFile())
