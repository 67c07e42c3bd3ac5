"""Writes to the local store: vectors first, outside any transaction, then the rows inside the caller's."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from django.db import connection

from memadmin.backends.contract import Add, Change, Outcome, Remove, Replace, Status
from memadmin.backends.embedder import get_embedder
from memadmin.backends.local.approximate_index.quantization import sketch_of
from memadmin.backends.local.conversion import to_facets, to_memory, to_stored_memory
from memadmin.backends.local.models import Facet, Sketch, StoredMemory
from memadmin.backends.memory import Memory, derive_key
from memadmin.core.db.sql import fetch_rows, placeholders

Staged = list[tuple[Change, tuple[Memory, StoredMemory]]]


def stage(changes: Sequence[Change]) -> Staged:
    staged = [(change, _draft_row(change)) for change in changes]
    _add_vectors([(memory, row) for change, (memory, row) in staged if not isinstance(change, Remove)])
    return staged


def _draft_row(change: Change) -> tuple[Memory, StoredMemory]:
    memory = change.after if isinstance(change, Replace) else change.memory
    memory = replace(memory, key=derive_key(memory.project_id, memory.app_id, memory.namespace, memory.id))
    return memory, StoredMemory(key=memory.key) if isinstance(change, Remove) else to_stored_memory(memory)


def _add_vectors(drafts: list[tuple[Memory, StoredMemory]]) -> None:
    if not drafts or not (embedder := get_embedder()):
        return
    vectors = _find_vectors({row.content_hash for _, row in drafts}, embedder.name)
    for memory, row in drafts:
        if row.content_hash not in vectors:
            vectors[row.content_hash] = embedder.pack(memory.wording)
        row.vector, row.vector_model = vectors[row.content_hash], embedder.name


def _find_vectors(content_hashes: Collection[str], model: str) -> dict[str, bytes]:
    """Return the vectors that this model has already made of the same texts."""
    # "twin" is the column of `content_hash`.
    sql = f"SELECT twin, vector_model, vector FROM local_row WHERE twin IN ({placeholders(content_hashes)})"
    rows = fetch_rows(sql, content_hashes)
    return {content_hash: vector for content_hash, made_by, vector in rows if made_by == model}


def _lock_rows(field: Literal["key", "content_hash"], values: Collection[str]) -> list[StoredMemory]:
    """Return the rows with one of these values, locked until the transaction ends."""
    if not values:
        return []
    column = StoredMemory._meta.get_field(field).column
    lock = "FOR UPDATE" if connection.features.has_select_for_update else ""
    sql = f'SELECT * FROM local_row WHERE "{column}" IN ({placeholders(values)}) {lock}'
    return list(StoredMemory.objects.raw(sql, list(values)))


def write(staged: Staged) -> list[Outcome]:
    stored = {row.key: row for row in _lock_rows("key", [row.key for _, (_, row) in staged])}
    asked_once = {row.content_hash for change, (_, row) in staged if isinstance(change, Add) and change.once}
    same_text = ((row.content_hash, to_memory(row)) for row in _lock_rows("content_hash", asked_once))
    by_hash = {content_hash: memory for content_hash, memory in same_text if memory.is_current and not memory.expired}
    outcomes, dropped = [], []
    written: dict[str, tuple[StoredMemory, Memory]] = {}
    for change, (memory, row) in staged:
        current = to_memory(stored[row.key]) if row.key in stored else None
        if isinstance(change, Add):
            if existing := current or (change.once and by_hash.get(row.content_hash)):
                outcomes.append(Outcome(Status.EXISTS, existing))
                continue
            by_hash[row.content_hash] = memory
            row.pk = None  # It has a key if an earlier try was rolled back.
        elif current is None or (isinstance(change, Replace) and current.fingerprint != change.memory.fingerprint):
            outcomes.append(Outcome(Status.STALE, current or change.memory))
            continue
        else:
            row.pk = stored.pop(row.key).pk
            dropped.append(row.pk)
            written.pop(row.key, None)
            if isinstance(change, Remove):
                outcomes.append(Outcome(Status.DONE, current))
                continue
        stored[row.key] = row
        written[row.key] = row, memory
        outcomes.append(Outcome(Status.DONE, memory, before=current))
    # A replaced row is written anew under its old primary key, which renews its facets and sketch too.
    if dropped:
        StoredMemory.objects.filter(pk__in=dropped).only("pk").delete()
    StoredMemory.objects.bulk_create(row for row, _ in written.values())
    Facet.objects.bulk_create(facet for row, memory in written.values() for facet in to_facets(row, memory))
    Sketch.objects.bulk_create(sketch_of(row) for row, _ in written.values())
    return outcomes
