"""Converts between a `Memory` and the rows that store it."""

from collections.abc import Iterator
from typing import Any

from memadmin.backends import words
from memadmin.backends.filter_evaluation import to_canonical_json, to_number
from memadmin.backends.local.models import Facet, StoredMemory
from memadmin.backends.memory import Memory
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose

_OWNER_FIELDS = ("user_id", "agent_id", "run_id", "app_id", "subject")
TEXT_FIELDS = ("text", *_OWNER_FIELDS, "namespace", "memory_class", "kind", "source")
_LIST_FIELDS = ("categories", "tags")
_PLAIN_FIELDS = (
    *("key", "project_id", "metadata", "content", "embedding", "immutable", "version"),
    *("created_at", "updated_at", "observed_at", "expires_at", "expiration_date", "lifecycle_state", "replaced_by"),
)


def to_memory(row: StoredMemory) -> Memory:
    fields: dict[str, Any] = {name: getattr(row, name) for name in _PLAIN_FIELDS}
    fields |= {name: getattr(row, name) or None for name in TEXT_FIELDS}
    fields |= {name: tuple(getattr(row, name)) for name in _LIST_FIELDS}
    return Memory(id=row.public_id, **fields)


def to_stored_memory(memory: Memory) -> StoredMemory:
    return StoredMemory(
        public_id=memory.id,
        content_hash=_hash_content(memory),
        terms=words.build_index_text(memory),
        **{name: getattr(memory, name) for name in _PLAIN_FIELDS},
        **{name: getattr(memory, name) or "" for name in TEXT_FIELDS},
        **{name: list(getattr(memory, name)) for name in _LIST_FIELDS},
    )


def _hash_content(memory: Memory) -> str:
    texts = (memory.namespace, memory.user_id, memory.agent_id, memory.run_id, memory.subject, memory.wording.strip())
    # The label "twin" is part of every stored hash, so it cannot change.
    return keyed_hash("twin", memory.project_id, memory.app_id, *(text and compose(text) for text in texts))


def to_facets(row: StoredMemory, memory: Memory) -> Iterator[Facet]:
    def facet(kind: Facet.Kind, value: Any, name: str = "") -> Facet:
        return Facet(row=row, kind=kind, name=name, number=to_number(value), **to_facet_fields(value))

    yield from (facet(Facet.Kind.TAG, tag) for tag in memory.tags)
    yield from (facet(Facet.Kind.CATEGORY, category) for category in memory.all_categories)
    yield from (facet(Facet.Kind.SPECIAL, name) for name in memory.special_categories)
    for name, value in memory.metadata.items():
        if value is not None:
            yield facet(Facet.Kind.VALUE, value, name)
        if isinstance(value, list):
            yield from (facet(Facet.Kind.ITEM, item, name) for item in value)


def to_facet_fields(value: Any) -> dict[str, Any]:
    return {"is_text": isinstance(value, str), "value": value if isinstance(value, str) else to_canonical_json(value)}
