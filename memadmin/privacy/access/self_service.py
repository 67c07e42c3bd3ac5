"""Narrows the export that a person downloads from the portal. No officer reads it before they do."""

from collections.abc import Iterable, Mapping
from typing import Any

from memadmin.core.access import SYSTEM, THE_PERSON

NOT_INCLUDED = "Staff's names, notes and tags, and the technical details that agents attached. Ask us for those."
STAFF = "A member of staff"

# What staff wrote or are called, and whatever an agent's developer chose to attach.
_INTERNAL = frozenset({"metadata", "tags", "note", "reason", "by", "origin", "source", "fields", "outside_reference"})
_SNAPSHOTS = frozenset({"before", "after", "memory", "held"})  # Each may be a memory's row within another row.
_MESSAGE_FIELDS = ("at", "role", "text")


def narrow_rows(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [_narrow_row(row) for row in rows]


def narrow_document(document: dict[str, Any]) -> dict[str, Any]:
    readers = [row if _is_nameless(row) else row | {"who": STAFF} for row in document["readers"]]
    return document | {"readers": readers, "not_included": [*document["not_included"], NOT_INCLUDED]}


def _is_nameless(reader: Mapping[str, Any]) -> bool:
    return reader["agent"] or reader["who"] in (THE_PERSON.label, SYSTEM.actor.label)


def _narrow_row(row: Mapping[str, Any]) -> dict[str, Any]:
    if "role" in row:  # A message may carry the instructions that the extractor was given.
        return {name: row[name] for name in _MESSAGE_FIELDS}
    return {
        name: _narrow_row(value) if name in _SNAPSHOTS and isinstance(value, dict) else value
        for name, value in row.items()
        if name not in _INTERNAL
    }
