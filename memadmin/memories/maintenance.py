"""Maintains the local store for the server, its periodic tasks and an erasure's clean-up."""

from django.db.models import Model

from memadmin.backends import local_tables
from memadmin.backends.embedder import get_embedder


def prepare_search() -> None:
    """Make a web process ready to search, so that its first request does not wait for the model."""
    local_tables.start_cache_pruning()
    get_embedder()


def fill_vectors() -> int:
    """Embed some of the memories that were stored without the present model, and return how many."""
    return local_tables.fill_vectors()


def prepare_scrub() -> tuple[type[Model], ...]:
    """Drop deleted memories from the text index, and return the models whose tables must then be scrubbed."""
    local_tables.compact_text_index()
    return local_tables.MODELS
