"""Destroys memories outright, past the trash, and reads a backend again to see that they are gone."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction

from memadmin.backends.contract import Backend, Remove, Search, Status
from memadmin.backends.filters import Filter
from memadmin.backends.local.store import LocalStore
from memadmin.backends.memory import Memory
from memadmin.backends.remote import writing
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.errors import NotFound, Problem
from memadmin.memories import events, subjects, trash
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.stores import Stores
from memadmin.people import holds
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

HISTORIES_READ = 10


@dataclass(frozen=True)
class Reading:
    """How many memories each way of reading still found."""

    list: int
    search: int
    get: int
    history: int


def every_backend(stores: Stores) -> list[Backend]:
    """The local store too for a project at Mem0, since connecting leaves its memories there, unseen."""
    return [LocalStore(stores.scopes), *stores.remotes]


def destroy(stores: Stores, backend: Backend, memories: Sequence[Memory], counted: Callable[[int], None]) -> None:
    """Remove memories with all that hangs on them. `counted` is told how many, in the same transaction."""
    stores.require(Permission.PRIVACY, memories)
    holds.require_free(memories)
    write = backend.stage([Remove(memory) for memory in memories])
    if not backend.capabilities.remote:
        with transaction.atomic():
            _conclude(stores, [each.memory for each in write() if each.status is not Status.STALE], counted)
        return
    events.record(stores, Action.MEMORY_ERASED, memories, (), Event.Outcome.INTENDED)
    gone = []
    try:
        for outcome in write():
            gone += [outcome.memory] if outcome.status is not Status.STALE else []
    except Problem as problem:
        events.record(stores, Action.MEMORY_ERASED, memories, (), Event.Outcome.FAILED, code=problem.code)
        raise
    finally:
        with transaction.atomic():
            _conclude(stores, gone, counted)


def destroy_one(access: Access, handle: str) -> Memory | None:
    """Destroy a memory that is live or in the trash, and note that for a later restore. None if there is none."""
    stores = Stores(access)
    try:
        memory, trashed = trash.live_or_trashed(stores, handle)
    except NotFound:
        return None

    def noted(count: int) -> None:
        Redaction.objects.create(handle=memory.handle)
        subjects.forget(stores, [memory])

    if trashed:
        with transaction.atomic():
            trash.purge(access, memory.handle)
            noted(1)
    else:
        destroy(stores, stores.backend_of(memory.project_id), [memory], noted)
    return memory


def read_again(backend: Backend, where: Filter, gone: Sequence[Memory], is_new: Callable[[Memory], bool]) -> Reading:
    """Look for what `where` matches, and for the memories that were removed, in each way that an agent could."""
    left, deadline = [memory.key for memory in gone], time.monotonic() + settings.OUTBOUND_SECONDS
    while (left := [memory.key for memory in backend.get(left)]) and time.monotonic() < deadline:
        time.sleep(writing.POLL_SECONDS)  # Mem0 Platform deletes a little later.
    listed = sum(not is_new(memory) for part in backend.walk(where) for memory in part)
    hits = backend.search(where, Search(gone[0].wording if gone else "everything", limits.CHUNK)).hits
    history = Revision.objects.filter(handle__in=[memory.handle for memory in gone[: limits.ITEMS]]).count()
    for memory in gone[:HISTORIES_READ]:
        history += any(entry.old_text or entry.new_text for entry in backend.history(memory))
    return Reading(listed, sum(not is_new(hit.memory) for hit in hits), len(left), history)


def _conclude(stores: Stores, gone: list[Memory], counted: Callable[[int], None]) -> None:
    if gone:
        trash.forget([memory.handle for memory in gone])
        events.record(stores, Action.MEMORY_ERASED, gone)
        counted(len(gone))
