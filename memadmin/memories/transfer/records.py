"""Turns a row, as people and other tools spell it, into a row with our field names."""

import hashlib
import re
import uuid
from dataclasses import dataclass, replace
from typing import Any

from memadmin.backends.matching import canonical
from memadmin.backends.memory import Memory
from memadmin.backends.rows import CLEANERS, to_row
from memadmin.core import values
from memadmin.core.errors import Invalid
from memadmin.memories.editing import placed
from memadmin.memories.transfer.models import DateOrder
from memadmin.tenants.models import Tenant

TIMES = ("created_at", "updated_at", "expiration_date", "observed_at", "expires_at")
DATE_ORDER = "date_order"  # The code of the error that naming an order would mend.

_NUMERIC_DATE = re.compile(r"\s*(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d./])(.*)")
_ALIASES = {"text": "memory", "sessionid": "run_id", "memoryid": "id", "timestamp": "created_at"}
_NAMES = {name.replace("_", ""): name for name in CLEANERS} | _ALIASES
# Mem0 computes these from the other fields, or for one search.
_DERIVED = {"score", "scorebreakdown", "hash", "structuredattributes"}


@dataclass(frozen=True)
class Parsed:
    memory: Memory
    given: list[str]  # The fields that the row itself had.
    strays: list[str]  # Fields that we have no place for, now in its metadata.


def field_name(spelling: str) -> str | None:
    """Our name for "userId", "User ID" or "USER_ID"."""
    return _NAMES.get(_squeezed(spelling))


def parse(tenant: Tenant, raw: Any, *, date_order: str = "") -> Parsed:
    if not isinstance(raw, dict):
        raise Invalid("A row must be a JSON object.")
    row: dict[str, Any] = {}
    strays = {}
    for spelling, value in raw.items():
        name = field_name(spelling)
        if value is None or (isinstance(value, str) and not value.strip() and name != "content"):
            continue
        if name in TIMES and isinstance(value, str):
            value = _year_first(value, name, date_order)
        if name and row.setdefault(name, value) != value:
            raise Invalid(f"`{name}` is given twice, with different values.")
        # A flattened object, as from pandas, has a field for each of its keys.
        outer, _, inner = spelling.partition(".")
        if not name and _squeezed(outer) not in _DERIVED:
            strays[inner if inner and field_name(outer) == "metadata" else spelling] = value
    if strays:
        metadata = values.clean_object(row.get("metadata", {}), "metadata")
        if any(metadata.get(name, value) != value for name, value in strays.items()):
            raise Invalid("An unknown field is also in `metadata`, with another value.")
        row["metadata"] = metadata | strays
    memory = placed(tenant, row)
    if "id" not in row:
        memory = replace(memory, id=_derived_id(tenant, memory, row))
    return Parsed(memory, list(row), list(strays))


def _year_first(text: str, name: str, order: str) -> str:
    """Rewrite 01/02/2025 in the order that was named. With none named, only a date with one meaning passes."""
    if not (match := _NUMERIC_DATE.fullmatch(text)):
        return text
    first, _, second, year, rest = match.groups()
    if not order:
        if len(year) == 4 and (int(first) == int(second) or max(int(first), int(second)) > 12):
            return text
        message = f"`{name}` is ambiguous: its day, month and year cannot be told apart. Name the date order."
        raise Invalid(message, code=DATE_ORDER, field=name)
    day, month = (first, second) if order == DateOrder.DMY else (second, first)
    if int(month) > 12:
        raise Invalid(f"`{name}` does not follow the date order that was named.", field=name)
    return f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2}{rest}"


def _derived_id(tenant: Tenant, memory: Memory, row: dict[str, Any]) -> str:
    """From the tenant and the cleaned fields, leaving out times that were filled in from the clock."""
    clocked = {"created_at", "updated_at", "observed_at"} - set(row)
    fields = {name: value for name, value in to_row(memory).items() if value and name not in {"id", *clocked}}
    fields["content"] = memory.content  # Here 0, false and "" are values, each of its own.
    digest = hashlib.sha256(canonical([tenant.project.path, fields]).encode()).digest()
    return f"mem_{digest[:12].hex()}" if memory.namespace else str(uuid.UUID(bytes=digest[:16], version=5))


def _squeezed(spelling: str) -> str:
    return re.sub(r"[\s_-]", "", spelling).lower()
