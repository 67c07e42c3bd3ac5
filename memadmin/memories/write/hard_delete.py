"""Destroys memories outright, past the trash, and reads a backend again to see that they are gone."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from django.conf import settings
from django.db import transaction

from memadmin.backends.contract import Outcome, Remove, Search, Status
from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.backends.remote import writes
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, NotFound, Problem, Unavailable
from memadmin.memories import audit_events, hooks, people_index
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.remote import pending
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.memories.write.revisions import Act, remember
from memadmin.people import legal_holds
from memadmin.tenants.models import Connection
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


class EntityOutcome(Enum):
    """What came of trying to delete a user's entity at Mem0."""

    DELETED = auto()
    HAS_MEMORIES = auto()  # So no delete was sent.
    FAILED = auto()
    IN_DOUBT = auto()  # The delete was sent, and may yet run.


def destroy(stores: Stores, memories: Sequence[Memory], counted: Callable[[int], None]) -> None:
    """Remove one backend's memories with all that hangs on them. `counted` gets how many, in the same transaction."""
    stores.require(Permission.PRIVACY, memories)
    backend = stores.backend_of(memories[0].project_id)
    write = backend.stage([Remove(memory) for memory in memories])
    if backend.capabilities.remote:
        _destroy_remotely(stores, memories, write, counted)
        return
    with transaction.atomic():
        legal_holds.require_free(memories)
        _conclude(stores, [outcome.memory for outcome in write() if outcome.status is not Status.STALE], counted)


def destroy_one(access: Access, handle: str) -> Memory | None:
    """Destroy a memory that is live or in the trash, and note that for a later restore. None if there is none."""
    stores = Stores(access)
    try:
        memory, trashed = trash.live_or_trashed(stores, handle)
    except NotFound:
        return None

    def noted(count: int) -> None:
        Redaction.objects.create(handle=memory.handle)
        people_index.forget(stores, [memory])

    if trashed:
        with transaction.atomic():
            trash.purge(access, memory.handle)
            noted(1)
    else:
        destroy(stores, [memory], noted)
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


def read_again(
    stores: Stores, where: Filter, gone: Sequence[Memory], covered: Callable[[Sequence[Memory]], list[Memory]]
) -> Reading:
    """Look, in each way that an agent could, for the memories that were removed and for what `where` matches.

    `covered` picks those of the matches that should be gone.
    """
    backend = stores.only_backend
    left, deadline = [memory.key for memory in gone], time.monotonic() + settings.OUTBOUND_SECONDS
    while (left := [memory.key for memory in backend.get(left)]) and time.monotonic() < deadline:
        time.sleep(writes.POLL_SECONDS)  # Mem0 Platform deletes a little later.
    listed = sum(len(covered(part)) for part in backend.walk(where))
    hits = backend.search(where, Search(gone[0].wording if gone else "everything", limits.CHUNK)).hits
    history = Revision.objects.filter(handle__in=[memory.handle for memory in gone[: limits.ITEMS]]).count()
    for memory in gone[:HISTORIES_READ]:
        history += any(entry.old_text or entry.new_text for entry in backend.history(memory))
    return Reading(listed, len(covered([hit.memory for hit in hits])), len(left), history)


def _destroy_remotely(
    stores: Stores, memories: Sequence[Memory], write: Callable[[], Iterable[Outcome]], counted: Callable[[int], None]
) -> None:
    """No transaction reaches Mem0, so holds are read before each delete, and again after the last."""
    with transaction.atomic():
        legal_holds.require_free(memories)
        audit_events.record(stores, Action.MEMORY_ERASED, memories, (), Event.Outcome.INTENDED)
    outcomes, gone = iter(write()), []
    try:
        for memory in memories:
            legal_holds.require_free([memory])
            outcome = next(outcomes)
            if outcome.status is not Status.STALE:
                gone.append(outcome.memory)
    except Problem as problem:
        if isinstance(problem, Unavailable) and problem.in_doubt:
            with suppress(Problem):  # The erasure's next round reads again.
                if not stores.get_many([memory.handle]):
                    gone.append(memory)
        erased = {memory.handle for memory in gone}
        if left := [memory for memory in memories if memory.handle not in erased]:
            audit_events.record(stores, Action.MEMORY_ERASED, left, (), Event.Outcome.FAILED, code=problem.code)
        raise
    finally:
        with transaction.atomic():
            free = legal_holds.free(gone)
            _keep_in_trash(stores, [memory for memory in gone if memory not in free])
            hooks.adjust_counts(stores, left=free, arrived=[])
            _conclude(stores, free, counted)
    if len(free) < len(gone):
        raise Conflict(legal_holds.HELD, code="held")


def _keep_in_trash(stores: Stores, held: list[Memory]) -> None:
    """A hold came while Mem0 was deleting these. As after an agent's delete, the trash keeps them whole."""
    if held:
        remember(stores, Act(Action.MEMORY_DELETED), pending.confirm([Outcome(Status.DONE, memory) for memory in held]))


def _conclude(stores: Stores, gone: list[Memory], counted: Callable[[int], None]) -> None:
    if gone:
        trash.forget([memory.handle for memory in gone])
        audit_events.record(stores, Action.MEMORY_ERASED, gone)
        counted(len(gone))
