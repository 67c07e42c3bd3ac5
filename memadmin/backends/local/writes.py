"""Writes to the local store: vectors first, outside any transaction, then the rows inside the caller's."""

from collections.abc import Sequence
from dataclasses import replace

from django.db import connection

from memadmin.backends.contract import Add, Change, Outcome, Remove, Replace, Status
from memadmin.backends.inference import registry
from memadmin.backends.inference.embedders import EndpointEmbedder, PackedText
from memadmin.backends.local.approximate_index.quantization import build_sketches
from memadmin.backends.local.conversion import to_facets, to_memory, to_stored_memory
from memadmin.backends.local.models import StoredMemory
from memadmin.backends.memory import Memory, derive_key
from memadmin.core.db.locking import is_in_transaction
from memadmin.core.db.pipelining import Statement
from memadmin.core.db.sql import fetch_ids, fetch_rows, insert_later, make_placeholders, select_ids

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
    drafts = [(memory, row) for change, memory, row in staged if not isinstance(change, Remove)]
    # An agent's new text is seldom stored already, so looking for its vector would only cost a round trip.
    _add_vectors(drafts, may_be_stored=not all(isinstance(change, Add) and change.once for change in changes))
    return staged


def _add_vectors(drafts: list[tuple[Memory, StoredMemory]], *, may_be_stored: bool) -> None:
    """Give each row a vector, reusing any that this model has already made of the same text."""
    embedder = registry.get_embedder() if drafts else None
    if not embedder:
        return
    packed = _find_vectors({row.content_hash for _, row in drafts}, embedder.label) if may_be_stored else {}
    missing = {row.content_hash: memory.wording for memory, row in drafts if row.content_hash not in packed}
    # No transaction waits for an endpoint. The worker makes what is missing, seconds later.
    if missing and not (isinstance(embedder, EndpointEmbedder) and is_in_transaction()):
        with registry.surviving_outage(embedder.label):
            packed |= zip(missing, embedder.pack(list(missing.values())), strict=True)
    for _, row in drafts:
        if row.content_hash in packed:
            row.vector, row.passages = packed[row.content_hash]
            row.vector_model = embedder.label


def _find_vectors(hashes: set[str], label: str) -> dict[str, PackedText]:
    columns = f"{_HASH_COLUMN}, vector_model, vector, passages"
    sql = f"SELECT {columns} FROM local_row WHERE {_HASH_COLUMN} IN ({make_placeholders(hashes)})"
    return {digest: PackedText(*vectors) for digest, model, *vectors in fetch_rows(sql, hashes) if model == label}


def select_stored(staged: StagedChanges) -> tuple[Statement, Statement]:
    """Return the queries for the rows with the changes' keys, and for those with a text that is stored only once."""
    lock = "" if connection.vendor == "sqlite" else "FOR UPDATE"  # SQLite's write lock covers the whole database.
    keys = (row.key for _, _, row in staged)
    hashes = (row.content_hash for change, _, row in staged if isinstance(change, Add) and change.once)
    return select_ids("local_row", "key", keys, lock), select_ids("local_row", _HASH_COLUMN, hashes, lock)


def _load_rows(statement: Statement) -> list[StoredMemory]:
    return list(StoredMemory.objects.in_bulk(fetch_ids(statement)).values()) if statement.params else []


def write_staged(staged: StagedChanges) -> list[Outcome]:
    with_key, with_text = map(_load_rows, select_stored(staged))
    stored = {row.key: row for row in with_key}
    same_text = ((row.content_hash, to_memory(row)) for row in with_text)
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
            memory = change.keep_state(memory, current)
            row.lifecycle_state, row.replaced_by = memory.lifecycle_state, memory.replaced_by
        stored[row.key] = row
        written[row.key] = row, memory
        outcomes.append(Outcome(Status.DONE, memory, before=current))
    # A replaced row is written anew under its old primary key, which renews its facets and sketch too.
    if dropped:
        StoredMemory.objects.filter(pk__in=dropped).only("pk").delete()
    StoredMemory.objects.bulk_create(row for row, _ in written.values())
    insert_later(facet for row, memory in written.values() for facet in to_facets(row, memory))
    insert_later(sketch for row, _ in written.values() for sketch in build_sketches(row))
    return outcomes
