"""Converts memories to and from rows: the JSON objects of imports, exports, the trash and revisions."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from django.utils import timezone

from memadmin.backends.memory import MEMORY_CLASSES, MERGED, SUPERSEDED, Memory
from memadmin.core import times, validation
from memadmin.core.errors import Invalid


def _clean_class(value: object, field: str) -> str:
    name = validation.clean_label(value, field).lower()
    if name not in MEMORY_CLASSES:
        raise Invalid(f"`{field}` must be one of {', '.join(MEMORY_CLASSES)}.", field=field)
    return name


def _clean_state(value: object, field: str) -> str | None:
    state = validation.clean_label(value, field).lower()
    if state not in ("active", SUPERSEDED, MERGED):
        raise Invalid(f"`{field}` must be active, {SUPERSEDED} or {MERGED}. Skip a deleted memory.", field=field)
    return None if state == "active" else state


def _clean_vector(value: object, field: str) -> list[float]:
    if not isinstance(value, list) or any(type(number) not in (int, float) for number in value):
        raise Invalid(f"`{field}` must be a list of numbers.", field=field)
    return validation.clean_json(value, field)


def _clean_version(value: object, field: str) -> int:
    digits = str(value).strip()
    if not (digits.isdecimal() and len(digits) < 10 and int(digits)):
        raise Invalid(f"`{field}` must be a whole number from 1.", field=field)
    return int(digits)


CLEANERS: dict[str, Callable[[Any, str], Any]] = {
    "id": validation.clean_id,
    "memory": validation.clean_text,
    "user_id": validation.clean_id,
    "agent_id": validation.clean_id,
    "run_id": validation.clean_id,
    "app_id": validation.clean_id,
    "subject": validation.clean_id,
    "categories": validation.clean_labels,
    "metadata": validation.clean_object,
    "created_at": times.clean_time,
    "updated_at": times.clean_time,
    "expiration_date": times.clean_date,
    "immutable": validation.clean_flag,
    "namespace": validation.clean_label,
    "class": _clean_class,
    "kind": validation.clean_label,
    "content": validation.clean_json,
    "tags": validation.clean_labels,
    "source": validation.clean_text,
    "observed_at": times.clean_milliseconds,
    "expires_at": times.clean_milliseconds,
    "embedding": _clean_vector,
    "version": _clean_version,
    "lifecycle_state": _clean_state,
    "replaced_by": validation.clean_id,
}
ATTRIBUTES = {name: {"memory": "text", "class": "memory_class"}.get(name, name) for name in CLEANERS}


def clean_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a row's fields into `Memory` attributes. A null stands for the field's empty value."""
    for name in row:
        if name not in CLEANERS:
            raise Invalid(f"A memory has no field `{name}`.", field=name)
    empty = {"categories": (), "tags": (), "metadata": {}, "immutable": False}
    cleaned = {name: empty.get(name) if value is None else CLEANERS[name](value, name) for name, value in row.items()}
    return {ATTRIBUTES[name]: value for name, value in cleaned.items()}


def from_row(project_id: int, row: Mapping[str, Any]) -> Memory:
    """Return a valid memory, with defaults for what the row leaves out."""
    fields = clean_fields({name: value for name, value in row.items() if value is not None})
    fields.setdefault("id", str(uuid.uuid4()))
    fields.setdefault("created_at", fields.get("updated_at") or timezone.now())
    fields.setdefault("updated_at", fields["created_at"])
    if "user_id" in fields and fields.setdefault("subject", fields["user_id"]) != fields["user_id"]:
        raise Invalid("`subject` must be the same as `user_id`, where there is one.", field="subject")
    return validate_memory(Memory(project_id=project_id, **fields))


def load_row(project_id: int, row: Mapping[str, Any]) -> Memory:
    """Reverse `to_row` without checks, since what another system stored may lie outside our own limits."""
    as_written = (validation.clean_id, validation.clean_text, validation.clean_object)
    fields = {ATTRIBUTES[name]: value for name, value in row.items() if CLEANERS[name] in as_written}
    others = {name: value for name, value in row.items() if ATTRIBUTES[name] not in fields}
    categories = tuple(others.pop("categories"))
    return Memory(project_id=project_id, categories=categories, **fields, **clean_fields(others))


def validate_memory(memory: Memory) -> Memory:
    """Enforce the rules that span fields, and give a record its defaults. Adds and edits both end here."""
    if memory.created_at is None:
        raise Invalid("`created_at` cannot be empty.", field="created_at")
    if memory.replaced_by and memory.is_current:  # Mem0's listings give the link alone.
        memory = replace(memory, lifecycle_state=SUPERSEDED)
    if memory.namespace is not None:
        if not memory.is_current:
            raise Invalid("A record cannot be superseded or merged: `recall` would serve it.", field="lifecycle_state")
        defaults: dict[str, Any] = {"memory_class": "episodic", "kind": "event", "content": {}, "version": 1}
        defaults["observed_at"] = times.clean_milliseconds(memory.created_at, "created_at")
        return replace(memory, **{name: value for name, value in defaults.items() if getattr(memory, name) is None})
    if memory.text is None:
        raise Invalid("`memory` is missing: a memory needs text.", field="memory")
    if not (memory.user_id or memory.agent_id or memory.run_id or memory.app_id):
        raise Invalid("A memory needs an owner: `user_id`, `agent_id`, `run_id` or `app_id`.", code="no_scope")
    return memory


def to_row(memory: Memory, attributes: Iterable[str] | None = None) -> dict[str, Any]:
    wanted = set(attributes or ATTRIBUTES.values())
    return {name: _dump_value(name, getattr(memory, attr)) for name, attr in ATTRIBUTES.items() if attr in wanted}


def _dump_value(name: str, value: Any) -> Any:
    if isinstance(value, datetime):
        return times.to_milliseconds(value) if CLEANERS[name] is times.clean_milliseconds else times.to_iso(value)
    if isinstance(value, date):
        return value.isoformat()
    return list(value) if isinstance(value, tuple) else value
