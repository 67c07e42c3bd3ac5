"""Writes to the local store: vectors first, outside any transaction, then the rows inside the caller's."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from django.db import connection

from memadmin.backends.contract import Add, Change, Outcome, Remove, Replace, Status
from memadmin.backends.embedder import get_embedder
from memadmin.backends.local.mapping import to_facets, to_memory, to_row
from memadmin.backends.local.models import Facet, Row, Sketch
from memadmin.backends.local.sketches import sketch_of
from memadmin.backends.memory import Memory, derive_key
from memadmin.core.sql import fetch_rows, placeholders

Staged = list[tuple[Change, tuple[Memory, Row]]]


def stage(changes: Sequence[Change]) -> Staged:
    staged = [(change, _draft(change)) for change in changes]
    _embed([(memory, row) for change, (memory, row) in staged if not isinstance(change, Remove)])
    return staged


def _draft(change: Change) -> tuple[Memory, Row]:
    memory = change.after if isinstance(change, Replace) else change.memory
    memory = replace(memory, key=derive_key(memory.project_id, memory.app_id, memory.namespace, memory.id))
    return memory, Row(key=memory.key) if isinstance(change, Remove) else to_row(memory)


def _embed(drafts: list[tuple[Memory, Row]]) -> None:
    if not drafts or not (embedder := get_embedder()):
        return
    vectors = _find_vectors({row.twin for _, row in drafts}, embedder.name)
    for memory, row in drafts:
        if row.twin not in vectors:
            vectors[row.twin] = embedder.pack(memory.wording)
        row.vector, row.vector_model = vectors[row.twin], embedder.name


def _find_vectors(twins: Collection[str], model: str) -> dict[str, bytes]:
    """Return the vectors that this model has already made of the same texts."""
    sql = f"SELECT twin, vector_model, vector FROM local_row WHERE twin IN ({placeholders(twins)})"
    return {twin: vector for twin, made_by, vector in fetch_rows(sql, twins) if made_by == model}


def _lock_rows(column: Literal["key", "twin"], values: Collection[str]) -> list[Row]:
    """Return the rows with one of these values, locked until the transaction ends."""
    if not values:
        return []
    lock = "FOR UPDATE" if connection.features.has_select_for_update else ""
    sql = f'SELECT * FROM local_row WHERE "{column}" IN ({placeholders(values)}) {lock}'
    return list(Row.objects.raw(sql, list(values)))


def write(staged: Staged) -> list[Outcome]:
    stored = {row.key: row for row in _lock_rows("key", [row.key for _, (_, row) in staged])}
    asked_once = {row.twin for change, (_, row) in staged if isinstance(change, Add) and change.once}
    same_text = ((row.twin, to_memory(row)) for row in _lock_rows("twin", asked_once))
    twins = {twin: memory for twin, memory in same_text if memory.is_current and not memory.expired}
    outcomes, dropped = [], []
    written: dict[str, tuple[Row, Memory]] = {}
    for change, (memory, row) in staged:
        current = to_memory(stored[row.key]) if row.key in stored else None
        if isinstance(change, Add):
            if existing := current or (change.once and twins.get(row.twin)):
                outcomes.append(Outcome(Status.EXISTS, existing))
                continue
            twins[row.twin], row.pk = memory, None  # It has a key if an earlier try was rolled back.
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
        Row.objects.filter(pk__in=dropped).only("pk").delete()
    Row.objects.bulk_create(row for row, _ in written.values())
    Facet.objects.bulk_create(facet for row, memory in written.values() for facet in to_facets(row, memory))
    Sketch.objects.bulk_create(sketch_of(row) for row, _ in written.values())
    return outcomes
