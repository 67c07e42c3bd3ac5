"""Writes to the local store: vectors first, outside any transaction, then the rows inside the caller's."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from django.db import connection

from memadmin.backends.contract import Add, Change, Outcome, Remove, Replace, Status
from memadmin.backends.embedder import get_embedder
from memadmin.backends.local.approximate_index.quantization import build_sketch
from memadmin.backends.local.conversion import to_facets, to_memory, to_stored_memory
from memadmin.backends.local.models import Facet, Sketch, StoredMemory
from memadmin.backends.memory import Memory, derive_key
from memadmin.core.db.sql import fetch_rows, find_ids, make_placeholders

StagedChanges = list[tuple[Change, Memory, StoredMemory]]  # Each with the memory and the unsaved row that it leaves.
_HASH_COLUMN = "twin"  # The column of `StoredMemory.content_hash`.


def stage_changes(changes: Sequence[Change]) -> StagedChanges:
    """Draft each change's row, with its vector. This is the slow part of a write, and it stores nothing."""
    staged: StagedChanges = []
    for change in changes:
        memory = change.after if isinstance(change, Replace) else change.memory
        memory = replace(memory, key=derive_key(memory.project_id, memory.app_id, memory.namespace, memory.id))
        row = StoredMemory(key=memory.key) if isinstance(change, Remove) else to_stored_memory(memory)
        staged.append((change, memory, row))
    _add_vectors([(memory, row) for change, memory, row in staged if not isinstance(change, Remove)])
    return staged


def _add_vectors(drafts: list[tuple[Memory, StoredMemory]]) -> None:
    """Give each row a vector, reusing any that this model has already made of the same text."""
    embedder = get_embedder() if drafts else None
    if not embedder:
        return
    hashes = {row.content_hash for _, row in drafts}
    placeholders = make_placeholders(hashes)
    sql = f"SELECT {_HASH_COLUMN}, vector_model, vector FROM local_row WHERE {_HASH_COLUMN} IN ({placeholders})"
    vectors = {digest: vector for digest, model, vector in fetch_rows(sql, hashes) if model == embedder.name}
    for memory, row in drafts:
        if row.content_hash not in vectors:
            vectors[row.content_hash] = embedder.pack(memory.wording)
        row.vector = vectors[row.content_hash]
        row.vector_model = embedder.name


def _lock_rows(column: str, values: Collection[str]) -> list[StoredMemory]:
    """Return the rows with one of these values, locked until the transaction ends."""
    lock = "" if connection.vendor == "sqlite" else "FOR UPDATE"  # SQLite's write lock covers the whole database.
    return list(StoredMemory.objects.in_bulk(find_ids("local_row", column, values, lock)).values())


def write_staged(staged: StagedChanges) -> list[Outcome]:
    stored = {row.key: row for row in _lock_rows("key", [row.key for _, _, row in staged])}
    asked_once = {row.content_hash for change, _, row in staged if isinstance(change, Add) and change.once}
    same_text = ((row.content_hash, to_memory(row)) for row in _lock_rows(_HASH_COLUMN, asked_once))
    by_hash = {content_hash: memory for content_hash, memory in same_text if memory.is_current and not memory.expired}
    outcomes = []
    dropped = []
    written: dict[str, tuple[StoredMemory, Memory]] = {}
    for change, memory, row in staged:
        current = to_memory(stored[row.key]) if row.key in stored else None
        if isinstance(change, Add):
            existing = current or (by_hash.get(row.content_hash) if change.once else None)
            if existing:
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
    Sketch.objects.bulk_create(build_sketch(row) for row, _ in written.values())
    return outcomes
