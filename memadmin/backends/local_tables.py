"""Works on the local store's tables as a whole, which the `Backend` contract does not cover."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db import connection
from django.db.models import Q, QuerySet

from memadmin.backends.inference import choices, registry
from memadmin.backends.inference.embedders import PackedText
from memadmin.backends.local.approximate_index import sqlite
from memadmin.backends.local.approximate_index.quantization import build_sketches
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import Facet, SearchSettings, Sketch, StoredMemory
from memadmin.backends.querysets import hide_from_planner

MODELS = (StoredMemory, Facet, Sketch)
SETTINGS_MODEL = SearchSettings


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
    packed: PackedText
    label: str


def select_unembedded(label: str) -> QuerySet[StoredMemory]:
    # Two ranges are used because "not equal" would read the whole index.
    return StoredMemory.objects.filter(Q(vector_model__lt=label) | Q(vector_model__gt=label))


def has_vectors_of(label: str) -> bool:
    return StoredMemory.objects.filter(vector_model=label).exists()


def count_embedded(label: str) -> tuple[int, int]:
    """Return how many memories have a vector of this model, and how many there are."""
    done = StoredMemory.objects.filter(vector_model=label).count() if label else 0
    return done, StoredMemory.objects.count()


def embed_missing(limit: int) -> list[NewVector]:
    """Return vectors for some of the memories that were stored without the chosen model."""
    sources = choices.list_sources()
    label = registry.get_label(sources[0]) if sources else ""
    rows = list(select_unembedded(label)[:limit]) if label else []
    embedder = registry.get_embedder() if rows else None  # An idle worker saves the memory that the model takes.
    if embedder and embedder.label == label:
        with registry.surviving_outage(label):
            packed = embedder.pack([to_memory(row).wording for row in rows])
            return [NewVector(row, vectors, label) for row, vectors in zip(rows, packed, strict=True)]
    return []


def save_vectors(vectors: Iterable[NewVector]) -> None:
    """Save each vector whose memory has not changed since. The caller has locked the memories' app."""
    for new in vectors:
        unchanged = StoredMemory.objects.filter(pk=new.row.pk, content_hash=new.row.content_hash)
        if unchanged.update(vector=new.packed.vector, passages=new.packed.passages, vector_model=new.label):
            Sketch.objects.filter(row=new.row).delete()
            Sketch.objects.bulk_create(build_sketches(StoredMemory.objects.get(pk=new.row.pk)))


def compact_text_index() -> None:
    """Merge SQLite's text index, which until then only marks entries as deleted."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO local_tokens(local_tokens) VALUES ('optimize')")


def start_cache_pruning() -> None:
    """Start the thread that drops deleted memories from this process's search cache."""
    threading.Thread(target=sqlite.prune_cache_forever, daemon=True).start()
