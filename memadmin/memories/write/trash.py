"""Deletes memories, restores them, and deletes them for good."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.contract import Add, Outcome, Remove, Status
from memadmin.backends.filters import Field, Filter, Op
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import LONG_WAIT, LockBusy, locked_if_free
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, NotFound, Problem, Unavailable
from memadmin.memories import audit_events, hooks, people_index
from memadmin.memories.models import HandleRedirect, Trashed
from memadmin.memories.read import scopes
from memadmin.memories.remote import pending
from memadmin.memories.stores import NO_SUCH_MEMORY, Stores
from memadmin.memories.write import merges
from memadmin.memories.write.app_chunks import chunk_by_app, group_by_app
from memadmin.memories.write.commit import commit
from memadmin.memories.write.reasons import NO_REASON, Reason
from memadmin.memories.write.revisions import Act
from memadmin.people import data_registry, legal_holds
from memadmin.trail.actions import Action


@dataclass
class DeleteCounts:
    """Counts the results of deleting many memories."""

    count: int = 0  # How many were still there to move.
    pending: list[str] = field(default_factory=list)  # The handles of those that Mem0 has yet to confirm.
    held: int = 0  # How many stayed, because of a legal hold.
    skipped_suspended: bool = False  # The key's project has a suspended app, which was not looked at.


def delete_memory(access: Access, handle: str, *, reason: Reason = NO_REASON) -> Outcome:
    """Hide a memory at once, and keep it in the trash for the undo window. At Mem0, that may be pending."""
    stores = Stores(access)
    memory = stores.get(handle, Permission.DELETE)
    [outcome] = commit(stores, Act(Action.MEMORY_DELETED, reason), [Remove(memory)])
    if outcome.status is Status.STALE:  # Someone else deleted it after it was read.
        raise NotFound(NO_SUCH_MEMORY)
    if reason.retract:
        hooks.run_follow_ups([memory.handle])
    return outcome


def trash_memories(stores: Stores, act: Act, memories: list[Memory]) -> DeleteCounts:
    """Move memories to the trash. Only an outsider moves those under a legal hold, which then stay there."""
    stores.require(Permission.DELETE, memories)
    with stores.atomic_if_local(memories):
        allowed = filter_deletable(stores, memories)
        outcomes = commit(stores, act, [Remove(memory) for memory in allowed])
    queued = [outcome.memory.handle for outcome in outcomes if outcome.status is Status.PENDING]
    count = sum(outcome.status is not Status.STALE for outcome in outcomes)
    return DeleteCounts(count, queued, held=len(memories) - len(allowed))


def filter_deletable(stores: Stores, memories: list[Memory]) -> list[Memory]:
    """Return the memories that `trash_memories` would move now."""
    return memories if stores.access.actor.is_outsider else legal_holds.exclude_held(memories)


def trash_matching(stores: Stores, where: Filter, *, wholesale: bool = True) -> DeleteCounts:
    owners = scopes.list_owner_conditions(where)
    where = stores.hidden.narrow_to_changeable(where)
    names_person = any(owner.field is Field.USER_ID and owner.op is Op.IN for owner in owners)
    deleted = DeleteCounts(skipped_suspended=stores.skips_suspended)
    act = Act(Action.MEMORY_DELETED, wholesale=wholesale, forgets=names_person)
    hooks.drop_matching_writes(stores, where)
    try:
        for memories in chain.from_iterable(map(chunk_by_app, walk_until_empty(stores, where))):
            counts = trash_memories(stores, act, memories)
            deleted.count += counts.count
            deleted.pending += counts.pending
            deleted.held += counts.held
    except Problem as problem:
        problem.changed += deleted.count
        raise
    return deleted


def walk_until_empty(stores: Stores, where: Filter) -> Iterator[list[Memory]]:
    """Yield each match in one backend once, for a caller that deletes them. List again until nothing new shows."""
    seen: set[str] = set()
    while True:
        seen_before = len(seen)
        try:
            for page in stores.only_backend.walk(where):
                fresh = [memory for memory in page if memory.key not in seen]
                seen.update(memory.key for memory in fresh)
                yield from chunks(fresh, stores.chunk)
        except Unavailable as failure:
            if failure.code != "incomplete" or len(seen) == seen_before:  # Deleting may have brought it under the cap.
                raise
        if len(seen) == seen_before:
            return


def restore_memory(access: Access, handle: str) -> Memory:
    """Bring a memory back. If it was merged into another, that one gives back what it gained."""
    stores = Stores(access)
    row = get_trashed(stores, handle)
    merge_target = merges.find_merge_target(handle)
    memory = _unmerge(stores, row, merge_target) if merge_target else _restore(stores, row)
    hooks.run_follow_ups([memory.handle])
    return memory


def _unmerge(stores: Stores, row: Trashed, into: str) -> Memory:
    with stores.atomic_if_local([row.memory]):
        memory = _restore(stores, row)
        try:
            merges.undo_merge(stores, memory, former=row.handle, into=into)
        except Unavailable as failure:
            message = f"It is restored, but the memory that it was merged into may still have its details. {failure}"
            raise Unavailable(message, code=failure.code) from None
    return memory


def _restore(stores: Stores, row: Trashed) -> Memory:
    [outcome] = restore_rows(stores, Act(Action.MEMORY_RESTORED), [row])
    if outcome.status is not Status.DONE:
        raise Conflict("A memory with this id or text is already there, so this one stays in the trash.")
    return outcome.memory


def restore_rows(stores: Stores, act: Act, trashed: Iterable[Trashed]) -> list[Outcome]:
    memories = [row.memory for row in trashed]
    stores.require(Permission.DELETE, memories)
    return commit(stores, act, [Add(memory) for memory in memories])


def purge_memory(access: Access, handle: str) -> None:
    """Delete a memory that is in the trash for good, with its revisions, notes and feedback."""
    stores = Stores(access)
    with locked(*stores.list_lock_paths([get_trashed(stores, handle)])):
        row = get_trashed(stores, handle)
        stores.masking_policy.require_unmasked(row.memory)
        legal_holds.require_no_hold([row.memory])
        if pending.find_pending_restores([handle]):
            raise Conflict("Its restore is pending at Mem0. Delete it for good once that has ended.", code="pending")
        purge_rows(stores, [row])


def purge_due() -> int:
    """Purge what has passed its undo window, and return how many memories that was."""
    hooks.drop_expired_writes()
    purged = 0
    last_pk = 0
    rows = Trashed.objects.filter(purge_at__lte=timezone.now()).order_by("pk")
    while due := list(rows.filter(pk__gt=last_pk)[: limits.CHUNK]):
        purged += purge_unless_locked(Stores(SYSTEM), due)
        last_pk = due[-1].pk
    return purged


def list_trashed(stores: Stores) -> QuerySet[Trashed]:
    return stores.hidden.narrow_rows(Trashed.objects.filter(in_scopes(stores.scopes)))


def get_trashed(stores: Stores, handle: str) -> Trashed:
    row = list_trashed(stores).filter(handle=handle).first()
    if row:
        return row
    raise NotFound("That memory is not in the trash. It has been restored, or deleted for good.")


def get_live_or_trashed(stores: Stores, handle: str) -> tuple[Memory, Trashed | None]:
    rows = list_trashed(stores)
    trashed = rows.filter(handle=handle).first() if handle.isprintable() else None
    if not trashed:
        live = stores.get_many([handle])
        if live:
            return live[0], None
        trashed = rows.filter(handle__in=stores.find_forwards([handle]).values()).first()
    if not trashed:
        raise NotFound(NO_SUCH_MEMORY)
    return trashed.memory, trashed


def purge_related_data(handles: Sequence[str]) -> None:
    """Drop all that any package keeps about these memories. Call it inside a transaction."""
    for source in data_registry.list_data_sources():
        if source.purge:
            source.purge(handles)


def purge_unless_locked(stores: Stores, trashed: list[Trashed]) -> int:
    """Purge for a periodic task, and return how many went. An app that is locked is left for the task's next run."""
    purged = 0
    for rows in group_by_app(trashed):
        with suppress(LockBusy):
            for chunk in chunks(rows, limits.PURGE_CHUNK):
                with locked_if_free(*stores.list_lock_paths(chunk), seconds=LONG_WAIT):
                    count = purge_rows(stores, chunk)
                purged += count
    return purged


def purge_rows(stores: Stores, trashed: list[Trashed]) -> int:
    stores.require(Permission.PURGE, (row.memory for row in trashed))
    with locked(*stores.list_lock_paths(trashed)):
        # Read again under the lock: one that was restored meanwhile must keep its revisions.
        memories = [row.memory for row in Trashed.objects.filter(pk__in=[row.pk for row in trashed])]
        restoring = pending.find_pending_restores([memory.handle for memory in memories])
        memories = legal_holds.exclude_held([memory for memory in memories if memory.handle not in restoring])
        if memories:
            handles = [memory.handle for memory in memories]
            # Mem0 gives a restored memory a new key, and a backup may still have it under the old one. Staff purge
            # one at a time. With several, one tenant's chain would name another's handles.
            former = HandleRedirect.objects.filter(handle__in=handles).values_list("former", flat=True)
            formerly = sorted(former) if len(handles) == 1 else []
            purge_related_data(handles)
            people_index.remove_details(stores, memories)
            audit_events.record(stores, Action.MEMORY_PURGED, memories, formerly=formerly)
    return len(memories)
