"""Works on the local store's tables as a whole, which the `Backend` contract does not cover."""

import threading
from collections.abc import Collection

from django.db import connection, transaction
from django.db.models import Q

from memadmin.backends.embedder import get_embedder, get_model_name
from memadmin.backends.local.approximate_index import sqlite
from memadmin.backends.local.approximate_index.quantization import build_sketch
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import Facet, Sketch, StoredMemory
from memadmin.core import limits

MODELS = (StoredMemory, Facet, Sketch)


def has_memories_of(project_id: int, subjects: Collection[str]) -> bool:
    """Return whether any of a project's apps has a memory from one of these people, in exactly these spellings."""
    return StoredMemory.objects.filter(project_id=project_id, subject__in=subjects).exists()


def fill_vectors(limit: int = limits.CHUNK) -> int:
    """Embed some of the memories that were stored without the present model, and return how many."""
    name = get_model_name()
    if not name:
        return 0
    # Two ranges are used because "not equal" would read the whole index.
    rows = list(StoredMemory.objects.filter(Q(vector_model__lt=name) | Q(vector_model__gt=name))[:limit])
    embedder = get_embedder() if rows else None  # An idle worker saves the memory that the model takes.
    if not embedder:
        return 0
    vectors = [(row, embedder.pack(to_memory(row).wording)) for row in rows]
    with transaction.atomic():
        for row, vector in vectors:
            unchanged = StoredMemory.objects.filter(pk=row.pk, content_hash=row.content_hash)
            if unchanged.update(vector=vector, vector_model=embedder.name):
                Sketch.objects.filter(row=row).delete()
                build_sketch(StoredMemory.objects.get(pk=row.pk)).save()
    return len(vectors)


def compact_text_index() -> None:
    """Merge SQLite's text index, which until then only marks entries as deleted."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO local_tokens(local_tokens) VALUES ('optimize')")


def start_cache_pruning() -> None:
    """Start the thread that drops deleted memories from this process's search cache."""
    threading.Thread(target=sqlite.prune_cache_forever, daemon=True).start()
