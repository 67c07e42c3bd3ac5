"""Deletes expired records for good. They pass through the trash, and a legal hold keeps them."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from datetime import datetime

from django.utils import timezone

from memadmin.backends.contract import Remove, Status
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of, present
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import LONG_WAIT, LockBusy, locked_if_free
from memadmin.core.errors import Problem
from memadmin.memories.hooks import READER_FACTORIES, ListingReader
from memadmin.memories.models import HandleRedirect
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

logger = logging.getLogger(__name__)


def prune_local_records() -> int:
    """Prune the local store's expired records, and finish pruning those whose delete Mem0 has confirmed since."""
    stores = Stores(SYSTEM)
    for backend in stores.backends:
        if not backend.capabilities.remote:
            _trash_expired(stores, [f"{project_id}.{key}" for project_id, key in backend.keys(_build_expired_filter())])
    return _purge_expired(stores)


class ExpiryReader(ListingReader):
    """Picks the expired records from a listing, since Mem0 cannot be asked what has expired."""

    def __init__(self, stores: Stores, project: Tenant) -> None:
        super().__init__(stores, project)
        self.expired: list[str] = []

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        self.expired += [memory.handle for memory in memories if memory.namespace and _is_expired(memory)]

    def work(self) -> Iterator[object]:
        try:
            for handles in chunks(self.expired, limits.REMOTE_CHUNK):
                _trash_expired(self.stores, handles)
                yield handles
        except Problem as problem:
            logger.warning("Could not prune all of project %s: %s", self.project.pk, problem.code)
        if self.expired:
            _purge_expired(self.stores)


def may_have_records(project: Tenant) -> bool:
    """Return whether a record may have been written to a project at Mem0."""
    return HandleRedirect.objects.filter(project=project).exists()


READER_FACTORIES.append(lambda stores, project: [ExpiryReader(stores, project)] if may_have_records(project) else [])


def _build_expired_filter() -> Filter:
    return all_of(present(Field.NAMESPACE), Condition(Field.EXPIRES_AT, Op.LTE, timezone.now()))


def _trash_expired(stores: Stores, handles: list[str]) -> None:
    for chunk in chunks(handles):
        for records in chunk_by_app(filter(_is_expired, stores.get_many(chunk))):
            with suppress(LockBusy):  # The next run finds them again.
                _trash_records(stores, records)


def _trash_records(stores: Stores, records: list[Memory]) -> None:
    paths = stores.list_lock_paths(records)
    with locked_if_free(*paths, seconds=LONG_WAIT) if stores.is_local(records) else nullcontext():
        removals = [Remove(record) for record in trash.filter_deletable(stores, records)]
        outcomes = commit(stores, Act(Action.MEMORY_DELETED, wholesale=True), removals)
    # An agent may have written one again, with a later expiry, since it was read.
    removed = [outcome.memory for outcome in outcomes if outcome.status is Status.DONE]
    renewed = [record.handle for record in removed if not _is_expired(record)]
    trash.restore_rows(stores, Act(Action.MEMORY_RESTORED), trash.list_trashed(stores).filter(handle__in=renewed))


def _purge_expired(stores: Stores) -> int:
    """Purge the expired records that pruning trashed. What staff or an agent deleted keeps its undo window."""
    pruned = trash.list_trashed(stores).filter(actor=SYSTEM.actor.ref)
    pages = (pruned.filter(pk__in=chunk) for chunk in chunks(list(pruned.values_list("pk", flat=True))))
    return sum(trash.purge_unless_locked(stores, [row for row in rows if _is_expired(row.memory)]) for rows in pages)


def _is_expired(memory: Memory) -> bool:
    return matches(_build_expired_filter(), memory)
