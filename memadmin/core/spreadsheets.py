"""Writes CSV whose cells a spreadsheet takes as text, and never as formulas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

BOM = "\ufeff"  # Without it, Excel does not read a file as UTF-8.
FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def write_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    for cells in chain([header], rows):
        writer.writerow(map(_escape_cell, cells))
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def _escape_cell(value: object) -> str:
    text = "" if value is None else str(value)
    return f"'{text}" if FORMULA.match(text) else text
