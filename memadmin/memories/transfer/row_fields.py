"""Turns a row, as people and other tools spell it, into a row with our field names."""

import hashlib
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import CLEANERS, to_row
from memadmin.core import validation
from memadmin.core.errors import Invalid
from memadmin.memories.transfer import langgraph
from memadmin.memories.transfer.models import DateOrder
from memadmin.memories.write.edits import build_memory
from memadmin.tenants.models import Tenant

TIME_FIELDS = ("created_at", "updated_at", "expiration_date", "observed_at", "expires_at")
DATE_ORDER = "date_order"  # The code of the error that is mended by choosing a date order.

_NUMERIC_DATE = re.compile(r"\s*(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d./])(.*)")
_FIRST_SHORT_YEAR = 69  # As in POSIX, 69 is 1969 and 68 is 2068.
_ALIASES = {"text": "memory", "sessionid": "run_id", "memoryid": "id", "timestamp": "created_at"}
_NAMES = {name.replace("_", ""): name for name in CLEANERS} | _ALIASES
# Mem0 computes these from the other fields, or for one search.
_DERIVED = {"score", "scorebreakdown", "hash", "structuredattributes"}
# How other tools mark what agents no longer see.
_STATES = {"state": ("deleted", "archived", "paused"), "status": ("deleted", "archived")}
_FLAG = re.compile(r"(?:is)?(deleted|archived)")
_TRUE = ("true", "t", "yes", "y", "1", "1.0")
# An agent may store an empty record, and our own export of one must come back.
_EXPORTED = {"id", "class", "kind", "content", "version", "observed_at", "created_at", "updated_at"}


@dataclass(frozen=True)
class ParsedRow:
    memory: Memory
    given: list[str]  # The fields that the row itself had.
    unknown_fields: list[str]  # These are kept in its metadata.


def get_field_name(spelling: str) -> str | None:
    """Return our name for a field, however it is spelled: "userId", "User ID" or "USER_ID"."""
    return _NAMES.get(_normalize_name(spelling))


def parse_row(tenant: Tenant, raw: Any, *, date_order: str = "") -> ParsedRow:
    if not isinstance(raw, dict):
        raise Invalid("A row must be a JSON object.")
    row: dict[str, Any] = {}
    unknown = {}
    for spelling, value in _list_fields(raw):
        name = get_field_name(spelling)
        state = None if name else _find_withdrawal(_normalize_name(spelling), value)
        if state:
            raise Invalid(f"It is marked as {state}, and here agents would see it. Skip it, or remove the mark.")
        if value is None or (isinstance(value, str) and not value.strip() and name != "content"):
            continue
        if name in TIME_FIELDS and isinstance(value, str):
            value = _put_year_first(value, name, date_order)
        if name and row.setdefault(name, value) != value:
            raise Invalid(f"`{name}` is given twice, with different values.")
        # A flattened object, as from pandas, has a field for each of its keys.
        outer, _, inner = spelling.partition(".")
        if not name and _normalize_name(outer) not in _DERIVED:
            unknown[inner if inner and get_field_name(outer) == "metadata" else spelling] = value
    if unknown:
        metadata = validation.clean_object(row.get("metadata", {}), "metadata")
        if any(metadata.get(name, value) != value for name, value in unknown.items()):
            raise Invalid("An unknown field is also in `metadata`, with another value.")
        row["metadata"] = metadata | unknown
    memory = build_memory(tenant, row)
    if set(_find_people(list(unknown.values()))) - {memory.subject}:
        raise Invalid("An unknown field contains other memories, which erasure would not find there. Give each a row.")
    is_exported = row.keys() >= _EXPORTED and not unknown
    content = memory.content.strip() if isinstance(memory.content, str) else memory.content
    if memory.text is None and content in ({}, [], "") and not is_exported:
        raise Invalid("`memory` and `content` are both missing or empty: a record needs one of them.", field="memory")
    if "id" not in row:
        memory = replace(memory, id=_derive_id(tenant, memory, row))
    return ParsedRow(memory, list(row), list(unknown))


def assign_person(raw: Any, patterns: Sequence[str]) -> Any:
    """Give a LangGraph item that names no person the one in its namespace. Any other row stays as it is."""
    item = _to_langgraph_item(raw) if isinstance(raw, dict) else None
    if not item or langgraph.is_owned(item):
        return raw
    return raw | {"user_id": langgraph.find_person(item, patterns)}


def list_missing(raw: dict[str, Any], owners: Iterable[str]) -> list[str]:
    """Return those of these owners that a row does not name. Its `subject` stands for its `user_id`."""
    given = {get_field_name(name) for name, value in _list_fields(raw) if value is not None and value != ""}
    if "subject" in given:
        given.add("user_id")
    return [name for name in owners if name not in given]


def _find_withdrawal(name: str, value: Any) -> str | None:
    """Return the state, such as "deleted", in which a field says that its row is."""
    text = str(value).strip().lower()
    flag = _FLAG.fullmatch(name)
    if flag:
        return flag[1] if text in _TRUE else None
    if name in ("deletedat", "archivedat"):
        return name.removesuffix("at") if re.search("[1-9]", text) and not text.startswith("0001-") else None
    if name == "event":  # In the answer to an add at Mem0.
        return "deleted" if value == "DELETE" else None
    return text if text in _STATES.get(name, ()) else None


def _find_people(value: Any) -> Iterator[str]:
    """Yield the `user_id` of each object with a `memory`, at any depth of a value."""
    if isinstance(value, dict):
        named = {get_field_name(str(name)): inner for name, inner in value.items()}
        if named.get("memory") and named.get("user_id"):
            yield str(named["user_id"]).strip()
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _find_people(inner)


def _to_langgraph_item(raw: dict[str, Any]) -> dict[str, Any] | None:
    named = {get_field_name(name) or _normalize_name(name): value for name, value in raw.items() if value is not None}
    return named if langgraph.is_item(named) else None


def _list_fields(raw: dict[str, Any]) -> list[tuple[str, Any]]:
    item = _to_langgraph_item(raw)
    if not item:
        return list(raw.items())
    others = [(name, value) for name, value in raw.items() if _normalize_name(name) not in langgraph.COLUMNS]
    return [*langgraph.to_fields(item).items(), *others]


def _put_year_first(text: str, name: str, order: str) -> str:
    """Rewrite 01/02/2025 in the order that was named. With none named, only a date with one meaning passes."""
    match = _NUMERIC_DATE.fullmatch(text)
    if not match:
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
    if len(year) == 2:
        year = f"19{year}" if int(year) >= _FIRST_SHORT_YEAR else f"20{year}"
    return f"{year}-{month:0>2}-{day:0>2}{rest}"


def _derive_id(tenant: Tenant, memory: Memory, row: dict[str, Any]) -> str:
    """Derive an id from the tenant and the cleaned fields, leaving out times that were filled in from the clock."""
    from_clock = {"created_at", "updated_at", "observed_at"} - set(row)
    fields = {name: value for name, value in to_row(memory).items() if value and name not in {"id", *from_clock}}
    fields["content"] = memory.content  # Here 0, false and "" are values, each of its own.
    digest = hashlib.sha256(to_canonical_json([tenant.project.path, fields]).encode()).digest()
    return f"mem_{digest[:12].hex()}" if memory.namespace else str(uuid.UUID(bytes=digest[:16], version=5))


def _normalize_name(spelling: str) -> str:
    return re.sub(r"[\s_-]", "", spelling).lower()
