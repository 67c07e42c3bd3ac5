"""Works on the local store's tables as a whole, which the `Backend` contract does not cover."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db import connection
from django.db.models import Q, QuerySet

from memadmin.backends.embedder import get_embedder, get_model_name
from memadmin.backends.local.approximate_index import sqlite
from memadmin.backends.local.approximate_index.quantization import build_sketch
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import Facet, Sketch, StoredMemory
from memadmin.backends.querysets import hide_from_planner

MODELS = (StoredMemory, Facet, Sketch)


def has_memories_of(project_id: int, subjects: Collection[str]) -> bool:
    """Return whether any of a project's apps has a memory from one of these people, in exactly these spellings."""
    return StoredMemory.objects.filter(project_id=project_id, subject__in=subjects).exists()


def list_run_ids(project_id: int, app_id: str, subjects: Collection[str]) -> set[str]:
    """Return the runs in which these people have a memory."""
    return set(_select_rows_of(project_id, app_id, subjects).values_list("run_id", flat=True)) - {""}


def list_dated_from(project_id: int, app_id: str, subjects: Collection[str], start: datetime) -> list[StoredMemory]:
    """Return these people's rows that are dated at or after a time, with only their ids."""
    rows = _select_rows_of(project_id, app_id, subjects).filter(created_at__gte=start)
    return list(rows.only("key", "namespace", "public_id"))


def _select_rows_of(project_id: int, app_id: str, subjects: Collection[str]) -> QuerySet[StoredMemory]:
    rows = StoredMemory.objects.filter(project_id=project_id, subject__in=subjects)
    return rows.filter(hide_from_planner(Q(app_id=app_id)))


@dataclass(frozen=True, repr=False)
class NewVector:
    row: StoredMemory
    vector: bytes
    model: str


def embed_missing(limit: int) -> list[NewVector]:
    """Return vectors for some of the memories that were stored without the present model."""
    name = get_model_name()
    if not name:
        return []
    # Two ranges are used because "not equal" would read the whole index.
    rows = list(StoredMemory.objects.filter(Q(vector_model__lt=name) | Q(vector_model__gt=name))[:limit])
    embedder = get_embedder() if rows else None  # An idle worker saves the memory that the model takes.
    if not embedder:
        return []
    return [NewVector(row, embedder.pack(to_memory(row).wording), embedder.name) for row in rows]


def save_vectors(vectors: Iterable[NewVector]) -> None:
    """Save each vector whose memory has not changed since. The caller has locked the memories' app."""
    for new in vectors:
        unchanged = StoredMemory.objects.filter(pk=new.row.pk, content_hash=new.row.content_hash)
        if unchanged.update(vector=new.vector, vector_model=new.model):
            Sketch.objects.filter(row=new.row).delete()
            build_sketch(StoredMemory.objects.get(pk=new.row.pk)).save()


def compact_text_index() -> None:
    """Merge SQLite's text index, which until then only marks entries as deleted."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO local_tokens(local_tokens) VALUES ('optimize')")


def start_cache_pruning() -> None:
    """Start the thread that drops deleted memories from this process's search cache."""
    threading.Thread(target=sqlite.prune_cache_forever, daemon=True).start()
