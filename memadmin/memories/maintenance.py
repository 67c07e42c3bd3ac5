"""Maintains the local store for the server, its periodic tasks and an erasure's clean-up."""

from collections import defaultdict
from dataclasses import replace

from memadmin.backends import local_tables
from memadmin.backends.inference import choices, registry
from memadmin.core import limits
from memadmin.core.db.locking import locked, name_lock
from memadmin.tenants.models import Tenant

LOCAL_MODELS = local_tables.MODELS
SEARCH_SETTINGS_LOCK = name_lock("search settings")


def prepare_search() -> None:
    """Make a web process ready to search, so that its first request does not wait for the model."""
    local_tables.start_cache_pruning()
    registry.get_embedder()


def fill_vectors(limit: int = limits.WRITE_CHUNK) -> int:
    """Embed some of the memories that were stored without the chosen model, and return how many."""
    vectors = local_tables.embed_missing(limit)
    projects = Tenant.objects.in_bulk({new.row.project_id for new in vectors})
    by_lock = defaultdict(list)
    for new in vectors:
        by_lock[projects[new.row.project_id].get_app_lock_path(new.row.app_id)].append(new)
    for path, of_app in by_lock.items():
        with locked(path):
            local_tables.save_vectors(of_app)
    if not vectors and len(choices.list_sources()) > 1:
        _finish_switch()
    return len(vectors)


def _finish_switch() -> None:
    """Drop the former models, once every memory has a vector from the chosen one."""
    with locked(SEARCH_SETTINGS_LOCK):
        choice = choices.read_choice()
        label = registry.get_label(choice.sources[0])
        if label and not local_tables.select_unembedded(label).exists():
            choices.save_choice(replace(choice, sources=choice.sources[:1]))


def is_in_use(source: choices.ModelSource) -> bool:
    """Return whether a model is at hand, and may have made stored vectors."""
    label = registry.get_label(source)
    return bool(label) and local_tables.has_vectors_of(label)


def count_embedded() -> tuple[int, int]:
    """Return how many memories have a vector from the chosen model, and how many there are."""
    sources = choices.list_sources()
    return local_tables.count_embedded(registry.get_label(sources[0]) if sources else "")


def compact_text_index() -> None:
    """Drop deleted memories from the text index. A rewrite of the files would otherwise copy them."""
    local_tables.compact_text_index()
