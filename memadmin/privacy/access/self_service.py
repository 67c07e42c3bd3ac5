"""Narrows the export that a person downloads from the portal. No officer reads it before they do.

It has only the fields that are named here. The rest may hold other people's words, what staff wrote or what a developer
attached. Traces, and what is kept of a deleted memory, are left out too: a legal hold keeps them for longer, and would
show in them.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.utils.translation import gettext_noop

from memadmin.core.access import SYSTEM, THE_PERSON
from memadmin.core.db.chunks import chunks
from memadmin.memories.models import Revision
from memadmin.memories.write.reasons import ReasonCode
from memadmin.people.data_registry import DataSource
from memadmin.people.models import Person
from memadmin.privacy.requests.models import PrivacyRequest

Row = Mapping[str, Any]

NOT_INCLUDED = gettext_noop(
    "This copy leaves out deleted memories, conversations, staff’s notes and technical details. Ask us for those."
)
STAFF = "A member of staff"
MEMORY_FIELDS = (
    *("memory_key", "memory", "content", "user_id", "categories"),
    *("created_at", "updated_at", "expiration_date", "expires_at", "lifecycle_state"),
)

_FIELDS: dict[object, tuple[str, ...]] = {
    Revision: ("memory_key", "at", "action", "before", "after"),
    Person: ("user_id", "alias_of", "name", "email"),
    PrivacyRequest: ("reference", "kind", "received_on", "due_on"),
}
_SNAPSHOTS = ("before", "after")
_KEY_PREFIX = re.compile(r" \([^()]*\)$")


def get_fields(source: DataSource) -> tuple[str, ...]:
    """Return the fields of a data source that a person gets. With none, it is left out."""
    return _FIELDS.get(source.stores[0], ())


def narrow_rows(rows: Iterable[Row], fields: Collection[str], handles: Collection[str]) -> list[dict[str, Any]]:
    """Return the fields of those rows that are about no memory, or about one of `handles`."""
    return [_pick(row, fields) for row in rows if "memory_key" not in row or row["memory_key"] in handles]


def find_censored(handles: Collection[str]) -> set[str]:
    """Return the memories whose history has words that staff took out as too sensitive."""
    revisions = Revision.objects.filter(reason=ReasonCode.SENSITIVE).values_list("handle", flat=True)
    return {handle for chunk in chunks(handles) for handle in revisions.filter(handle__in=chunk)}


def narrow_document(document: dict[str, Any]) -> dict[str, Any]:
    readers = [row | {"who": _name_reader(row)} for row in document["readers"]]
    return document | {"readers": readers, "not_included": [*document["not_included"], NOT_INCLUDED]}


def _name_reader(reader: Row) -> str:
    if reader["agent"]:
        return _KEY_PREFIX.sub("", reader["who"])
    return reader["who"] if reader["who"] in (THE_PERSON.label, SYSTEM.actor.label) else STAFF


def _pick(row: Row, fields: Collection[str]) -> dict[str, Any]:
    return {
        name: _pick(value, MEMORY_FIELDS) if name in _SNAPSHOTS and value else value
        for name, value in row.items()
        if name in fields
    }
