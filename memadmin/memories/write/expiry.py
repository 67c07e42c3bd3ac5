"""Deletes expired records for good. They pass through the trash, and a legal hold keeps them."""

import logging
from collections.abc import Iterator
from datetime import datetime

from django.utils import timezone

from memadmin.backends.contract import Remove, Status
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of, present
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Problem
from memadmin.memories.models import Forward
from memadmin.memories.remote.survey_readers import OPENERS, ListingReader
from memadmin.memories.stores import Stores
from memadmin.memories.write import transactions, trash
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

logger = logging.getLogger(__name__)


def prune_local() -> int:
    """Also finishes the pruning of records whose delete Mem0 has confirmed since."""
    stores = Stores(SYSTEM)
    for backend in stores.backends:
        if not backend.capabilities.remote:
            _discard(stores, [f"{project_id}.{key}" for project_id, key in backend.keys(_due())])
    return _purge(stores)


class ExpiryReader(ListingReader):
    """Mem0 cannot be asked what has expired, so expired records are picked from a listing."""

    def __init__(self, stores: Stores, project: Tenant) -> None:
        super().__init__(stores, project)
        self.expired: list[str] = []

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        self.expired += [memory.handle for memory in memories if memory.namespace and _is_due(memory)]

    def work(self) -> Iterator[object]:
        try:
            for handles in chunks(self.expired, limits.REMOTE_CHUNK):
                _discard(self.stores, handles)
                yield handles
        except Problem as problem:
            logger.warning("Could not prune all of project %s: %s", self.project.pk, problem.code)
        if self.expired:
            _purge(self.stores)


def holds_records(project: Tenant) -> bool:
    """Return whether a record may have been written to a project at Mem0."""
    return Forward.objects.filter(project=project).exists()


OPENERS.append(lambda stores, project: [ExpiryReader(stores, project)] if holds_records(project) else [])


def _due() -> Filter:
    return all_of(present(Field.NAMESPACE), Condition(Field.EXPIRES_AT, Op.LTE, timezone.now()))


def _discard(stores: Stores, handles: list[str]) -> None:
    for some in chunks(handles):
        records = [memory for memory in stores.get_many(some) if _is_due(memory)]
        with transactions.atomic_if_local(stores, records):
            removals = [Remove(record) for record in trash.deletable(stores, records)]
            outcomes = commit(stores, Act(Action.MEMORY_DELETED, wholesale=True), removals)
        # An agent may have written one again, with a later expiry, since it was read.
        renewed = [each.memory.handle for each in outcomes if each.status is Status.DONE and not _is_due(each.memory)]
        trash.bring_back(stores, Act(Action.MEMORY_RESTORED), trash.in_trash(stores).filter(handle__in=renewed))


def _purge(stores: Stores) -> int:
    """What staff or an agent deleted keeps its undo window."""
    ours = trash.in_trash(stores).filter(actor=SYSTEM.actor.ref)
    parts = (ours.filter(pk__in=some) for some in chunks(list(ours.values_list("pk", flat=True))))
    return sum(trash.purge_many(stores, [row for row in rows if _is_due(row.memory)]) for rows in parts)


def _is_due(memory: Memory) -> bool:
    return matches(_due(), memory)
