"""Deletes memories, restores them, and deletes them for good."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.contract import Add, Outcome, Remove, Status
from memadmin.backends.filters import Field, Filter, Op
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Conflict, NotFound, Problem, Unavailable
from memadmin.memories import audit_events, hooks, people_index
from memadmin.memories.models import Forward, Trashed
from memadmin.memories.read import scopes
from memadmin.memories.remote import pending
from memadmin.memories.stores import MISSING, Stores
from memadmin.memories.write import merges, transactions
from memadmin.memories.write.commit import commit
from memadmin.memories.write.reasons import NO_REASON, Reason
from memadmin.memories.write.revisions import Act
from memadmin.people import data_registry, legal_holds
from memadmin.trail.actions import Action


@dataclass
class Tally:
    """What a delete of many came to."""

    count: int = 0  # How many were still there to move.
    pending: list[str] = field(default_factory=list)  # The handles of those that Mem0 has yet to confirm.
    held: int = 0  # How many stayed, because of a legal hold.
    skipped_suspended: bool = False  # The key's project has a suspended app, which was not looked at.


def delete(access: Access, handle: str, *, reason: Reason = NO_REASON) -> Outcome:
    """Hide a memory at once, and keep it in the trash for the undo window. At Mem0, that may be pending."""
    stores = Stores(access)
    memory = stores.get(handle, Permission.DELETE)
    [outcome] = commit(stores, Act(Action.MEMORY_DELETED, reason), [Remove(memory)])
    if reason.retract:
        hooks.finish([memory.handle])
    return outcome


def discard(stores: Stores, act: Act, memories: list[Memory]) -> Tally:
    """Move memories to the trash. Only an agent moves those under a legal hold, which then stay there."""
    stores.require(Permission.DELETE, memories)
    with transactions.atomic_if_local(stores, memories):
        going = deletable(stores, memories)
        outcomes = commit(stores, act, [Remove(memory) for memory in going])
    queued = [outcome.memory.handle for outcome in outcomes if outcome.status is Status.PENDING]
    return Tally(sum(outcome.status is not Status.STALE for outcome in outcomes), queued, len(memories) - len(going))


def deletable(stores: Stores, memories: list[Memory]) -> list[Memory]:
    """Return those of the memories that `discard` would move now."""
    return memories if stores.access.actor.is_agent else legal_holds.free(memories)


def discard_all(stores: Stores, act: Act, where: Filter, *, wholesale: bool = True) -> Tally:
    names_person = any(owner.field is Field.USER_ID and owner.op is Op.IN for owner in scopes.stated(where))
    deleted, act = Tally(), replace(act, wholesale=wholesale, forgets=names_person)
    hooks.sweep(stores, where)
    try:
        for tally in (discard(stores, act, some) for some in sweep(stores, where)):
            deleted.count += tally.count
            deleted.pending += tally.pending
            deleted.held += tally.held
    except Problem as problem:
        problem.changed += deleted.count
        raise
    return deleted


def sweep(stores: Stores, where: Filter) -> Iterator[list[Memory]]:
    """Yield each match in one backend once, for a caller that deletes them. List again until nothing new shows."""
    asked: set[str] = set()
    while True:
        before = len(asked)
        try:
            for part in stores.only_backend.walk(where):
                fresh = [memory for memory in part if memory.key not in asked]
                asked.update(memory.key for memory in fresh)
                yield from chunks(fresh, stores.chunk)
        except Unavailable as failure:
            if failure.code != "incomplete" or len(asked) == before:  # Deleting may have brought it under the cap.
                raise
        if len(asked) == before:
            return


def restore(access: Access, handle: str) -> Memory:
    """Bring a memory back. If it was merged into another, that one gives back what it gained."""
    stores = Stores(access)
    row = get_trashed(stores, handle)
    into = merges.merged_into(handle)
    memory = _unmerge(stores, row, into) if into else _restore(stores, row)
    hooks.finish([memory.handle])
    return memory


def _unmerge(stores: Stores, row: Trashed, into: str) -> Memory:
    with transactions.atomic_if_local(stores, [row.memory]):
        memory = _restore(stores, row)
        try:
            merges.take_back(stores, memory, former=row.handle, into=into)
        except Unavailable as failure:
            message = f"It is restored, but the memory that it was merged into may still have its details. {failure}"
            raise Unavailable(message, code=failure.code) from None
    return memory


def _restore(stores: Stores, row: Trashed) -> Memory:
    [outcome] = bring_back(stores, Act(Action.MEMORY_RESTORED), [row])
    if outcome.status is not Status.DONE:
        raise Conflict("A memory with this id or text is already there, so this one stays in the trash.")
    return outcome.memory


def bring_back(stores: Stores, act: Act, trashed: Iterable[Trashed]) -> list[Outcome]:
    memories = [row.memory for row in trashed]
    stores.require(Permission.DELETE, memories)
    return commit(stores, act, [Add(memory) for memory in memories])


@transaction.atomic
def purge(access: Access, handle: str) -> None:
    """Delete a memory that is in the trash for good, with its revisions, notes and feedback."""
    stores = Stores(access)
    row = get_trashed(stores, handle)
    stores.veil.require_open(row.memory)
    legal_holds.require_free([row.memory])
    if pending.being_restored([handle]):
        raise Conflict("Its restore is pending at Mem0. Delete it for good once that has ended.", code="pending")
    purge_many(stores, [row])


def purge_due() -> int:
    """Empty the trash of what has passed its undo window, and say how much that was."""
    hooks.expire()
    purged, after, rows = 0, 0, Trashed.objects.filter(purge_at__lte=timezone.now()).order_by("pk")
    while due := list(rows.filter(pk__gt=after)[: limits.CHUNK]):
        purged, after = purged + purge_many(Stores(SYSTEM), due), due[-1].pk
    return purged


def in_trash(stores: Stores) -> QuerySet[Trashed]:
    return Trashed.objects.filter(in_scopes(stores.scopes))


def get_trashed(stores: Stores, handle: str) -> Trashed:
    if row := in_trash(stores).filter(handle=handle).first():
        return row
    raise NotFound("That memory is not in the trash. It has been restored, or deleted for good.")


def live_or_trashed(stores: Stores, handle: str) -> tuple[Memory, Trashed | None]:
    rows = in_trash(stores)
    if not (trashed := rows.filter(handle=handle).first() if handle.isprintable() else None):
        if live := stores.get_many([handle]):
            return live[0], None
        if not (trashed := rows.filter(handle__in=stores.forwards([handle]).values()).first()):
            raise NotFound(MISSING)
    return trashed.memory, trashed


def forget(handles: Sequence[str]) -> None:
    """Drop all that any package keeps about these memories. Call it inside a transaction."""
    for holding in data_registry.everything():
        if holding.purge:
            holding.purge(handles)


def purge_many(stores: Stores, trashed: list[Trashed]) -> int:
    stores.require(Permission.PURGE, (row.memory for row in trashed))
    with transaction.atomic():
        # Read again under the lock: one that was restored meanwhile must keep its revisions.
        memories = [row.memory for row in Trashed.objects.select_for_update().filter(pk__in=[r.pk for r in trashed])]
        returning = pending.being_restored([memory.handle for memory in memories])
        if memories := legal_holds.free([memory for memory in memories if memory.handle not in returning]):
            handles = [memory.handle for memory in memories]
            # Mem0 gives a restored memory a new key, and a backup may still have it under the old one. Staff purge
            # one at a time. With several, one tenant's chain would name another's handles.
            former = Forward.objects.filter(handle__in=handles).values_list("former", flat=True)
            formerly = sorted(former) if len(handles) == 1 else []
            forget(handles)
            people_index.forget(stores, memories)
            audit_events.record(stores, Action.MEMORY_PURGED, memories, formerly=formerly)
    return len(memories)
