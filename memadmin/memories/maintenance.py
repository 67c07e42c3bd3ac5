"""Maintains the local store for the server, its periodic tasks and an erasure's clean-up."""

from collections import defaultdict

from memadmin.backends import local_tables
from memadmin.backends.embedder import get_embedder
from memadmin.core import limits
from memadmin.core.db.locking import locked
from memadmin.tenants.models import Tenant

LOCAL_MODELS = local_tables.MODELS


def prepare_search() -> None:
    """Make a web process ready to search, so that its first request does not wait for the model."""
    local_tables.start_cache_pruning()
    get_embedder()


def fill_vectors(limit: int = limits.CHUNK) -> int:
    """Embed some of the memories that were stored without the present model, and return how many."""
    vectors = local_tables.embed_missing(limit)
    projects = Tenant.objects.in_bulk({new.row.project_id for new in vectors})
    by_lock = defaultdict(list)
    for new in vectors:
        by_lock[projects[new.row.project_id].get_app_lock_path(new.row.app_id)].append(new)
    for path, of_app in by_lock.items():
        with locked(path):
            local_tables.save_vectors(of_app)
    return len(vectors)


def compact_text_index() -> None:
    """Drop deleted memories from the text index. A rewrite of the files would otherwise copy them."""
    local_tables.compact_text_index()
