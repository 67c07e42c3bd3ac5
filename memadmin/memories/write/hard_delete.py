"""Destroys memories without passing through the trash, and reads a backend again to verify that they are gone."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from django.conf import settings

from memadmin.backends.contract import Outcome, Remove, Search, Status
from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.backends.remote import writes
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, NotFound, Problem, Unavailable
from memadmin.memories import audit_events, hooks, people_index
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.remote import pending
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.memories.write.revisions import Act, record_changes
from memadmin.people import legal_holds
from memadmin.tenants.models import Connection
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

HISTORIES_READ = 10


@dataclass(frozen=True)
class LeftoverCounts:
    """Counts the memories that each way of reading still found."""

    list: int
    search: int
    get: int
    history: int


class EntityOutcome(Enum):
    """Says how an attempt to delete a user's entity at Mem0 ended."""

    DELETED = auto()
    HAS_MEMORIES = auto()  # No delete was sent.
    FAILED = auto()
    IN_DOUBT = auto()  # The delete was sent, and may yet run.


def destroy_memories(stores: Stores, memories: Sequence[Memory], on_destroyed: Callable[[int], None]) -> None:
    """Remove one backend's memories and their related data. `on_destroyed` gets the count, in the same transaction."""
    stores.require(Permission.PRIVACY, memories)
    backend = stores.get_backend(memories[0].project_id)
    if backend.capabilities.remote:
        _destroy_remotely(stores, memories, on_destroyed)
        return
    write = backend.stage([Remove(memory) for memory in memories])
    with locked(*stores.list_lock_paths(memories)):
        legal_holds.require_no_hold(memories)
        gone = [outcome.memory for outcome in write() if outcome.status is not Status.STALE]
        _record_destroyed(stores, gone, on_destroyed)


def destroy_memory(access: Access, handle: str) -> Memory | None:
    """Destroy a live or trashed memory, and record that for a later restore. Return None if there is no such memory."""
    stores = Stores(access)
    try:
        memory, trashed = trash.get_live_or_trashed(stores, handle)
    except NotFound:
        return None

    def record_destruction(count: int) -> None:
        Redaction.objects.create(handle=memory.handle)
        people_index.remove_details(stores, [memory])

    if trashed:
        with locked(*stores.list_lock_paths([memory])):
            trash.purge_memory(access, memory.handle)
            record_destruction(1)
    else:
        destroy_memories(stores, [memory], record_destruction)
    return memory


def remove_locally(stores: Stores, memories: Sequence[Memory]) -> list[Outcome]:
    """Remove memories from the local store, with no guard and no record, as a restore does to repeat a delete."""
    write = stores.narrow_to_local().only_backend.stage([Remove(memory) for memory in memories])
    return list(write())


def delete_entity(connection: Connection, user_id: str) -> EntityOutcome:
    """Delete a user's entity at a Mem0 that `keeps_entities`, unless a memory in the account has the id."""
    client = connection.client()
    try:
        if client.has_memories(user_id):
            return EntityOutcome.HAS_MEMORIES
    except Problem:
        return EntityOutcome.FAILED
    try:
        return EntityOutcome.DELETED if client.delete_user(user_id) else EntityOutcome.FAILED
    except Problem as problem:
        in_doubt = isinstance(problem, Unavailable) and problem.in_doubt
        return EntityOutcome.IN_DOUBT if in_doubt else EntityOutcome.FAILED


def count_leftovers(
    stores: Stores, where: Filter, gone: Sequence[Memory], select: Callable[[Sequence[Memory]], list[Memory]]
) -> LeftoverCounts:
    """Look, in each way that an agent could, for the memories that were removed and for what `where` matches.

    `select` picks the matches that should be gone.
    """
    backend = stores.only_backend
    deadline = time.monotonic() + settings.OUTBOUND_SECONDS
    left = [memory.key for memory in backend.get([memory.key for memory in gone])]
    while left and time.monotonic() < deadline:
        time.sleep(writes.POLL_SECONDS)  # Mem0 Platform deletes a little later.
        left = [memory.key for memory in backend.get(left)]
    listed = sum(len(select(page)) for page in backend.walk(where))
    hits = backend.search(where, Search(gone[0].wording if gone else "everything", limits.CHUNK)).hits
    history = Revision.objects.filter(handle__in=[memory.handle for memory in gone[: limits.ITEMS]]).count()
    for memory in gone[:HISTORIES_READ]:
        history += any(entry.old_text or entry.new_text for entry in backend.history(memory))
    return LeftoverCounts(listed, len(select([hit.memory for hit in hits])), len(left), history)


def _destroy_remotely(stores: Stores, memories: Sequence[Memory], on_destroyed: Callable[[int], None]) -> None:
    """Destroy memories at Mem0. No transaction spans it, so holds are read before each delete and after the last."""
    write = stores.get_backend(memories[0].project_id).stage([Remove(memory) for memory in memories])
    with locked(*stores.list_lock_paths(memories)):
        legal_holds.require_no_hold(memories)
        audit_events.record(stores, Action.MEMORY_ERASED, memories, (), Event.Outcome.INTENDED)
    outcomes = iter(write())
    gone = []
    try:
        for memory in memories:
            legal_holds.refuse_if_held([memory])
            outcome = next(outcomes)
            if outcome.status is not Status.STALE:
                gone.append(outcome.memory)
    except Problem as problem:
        if isinstance(problem, Unavailable) and problem.in_doubt:
            with suppress(Problem):  # The erasure's next round reads again.
                if not stores.get_many([memory.handle]):
                    gone.append(memory)
        erased = {memory.handle for memory in gone}
        left = [memory for memory in memories if memory.handle not in erased]
        if left:
            audit_events.record(stores, Action.MEMORY_ERASED, left, (), Event.Outcome.FAILED, code=problem.code)
        raise
    finally:
        with locked(*stores.list_lock_paths(memories)):
            free = legal_holds.exclude_held(gone)
            held = [Outcome(Status.DONE, memory) for memory in gone if memory not in free]
            if held:  # A hold came while Mem0 was deleting them. As after an agent's delete, the trash keeps them.
                record_changes(stores, Act(Action.MEMORY_DELETED), pending.confirm_deletes(held))
            hooks.adjust_counts(stores, left=free, arrived=[])
            _record_destroyed(stores, free, on_destroyed)
    if len(free) < len(gone):
        raise Conflict(legal_holds.HELD, code="held")


def _record_destroyed(stores: Stores, gone: list[Memory], on_destroyed: Callable[[int], None]) -> None:
    if gone:
        trash.purge_related_data([memory.handle for memory in gone])
        audit_events.record(stores, Action.MEMORY_ERASED, gone)
        on_destroyed(len(gone))
