"""Works on the local store's tables as a whole, which the `Backend` contract does not cover."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.db import connection
from django.db.models import Q

from memadmin.backends.embedder import get_embedder, get_model_name
from memadmin.backends.local.approximate_index import sqlite
from memadmin.backends.local.approximate_index.quantization import build_sketch
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import Facet, Sketch, StoredMemory

MODELS = (StoredMemory, Facet, Sketch)


def has_memories_of(project_id: int, subjects: Collection[str]) -> bool:
    """Return whether any of a project's apps has a memory from one of these people, in exactly these spellings."""
    return StoredMemory.objects.filter(project_id=project_id, subject__in=subjects).exists()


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
