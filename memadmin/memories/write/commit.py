"""The one path by which a memory changes.

A change's index is its position in the caller's list, which is also the position of its outcome.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from memadmin.backends.contract import Add, Backend, Change, Outcome, Remove, Replace, Status, check_changes
from memadmin.backends.local import writes as local_writes
from memadmin.backends.memory import Memory
from memadmin.core.db.group_commit import GroupCommit
from memadmin.core.db.locking import locked
from memadmin.core.db.pipelining import Statement, fetch
from memadmin.core.db.sql import select_ids
from memadmin.core.errors import Conflict, Unavailable
from memadmin.core.unicode import standardize
from memadmin.memories.models import Trashed
from memadmin.memories.remote.writes import commit_remotely
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks, guards, repeats
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import IN_TRASH, Act, move_related_data, record_changes
from memadmin.people import aliases, directory, suppression
from memadmin.tenants import suspension
from memadmin.trail.actions import Action

Then = Callable[[list[Outcome]], None]

_RENEWAL_TRIES = 5
_SMALL_ADD = 20  # Larger ones gain nothing by sharing a transaction, and would make it long.


def commit(stores: Stores, act: Act, changes: Sequence[Change], *, then: Then | None = None) -> list[Outcome]:
    """Apply changes that the caller has authorised, and return their outcomes in order.

    On the local store, the write, its revision, the trash, the audit event and what `then` stores are one transaction.
    """
    for change in changes:
        stores.require_active_app(change.memory.app_id)
    stores.hidden.require_changeable(change.memory for change in changes)
    if act.action is Action.MEMORY_ADDED:  # An import or a restore keeps every field as it is.
        changes = _normalize_ids(changes)
    checked = checks.run_checks(stores, act, list(changes))
    return _Commit(stores, act, checked, then).run()


def _normalize_ids(changes: Sequence[Change]) -> list[Change]:
    """Return the changes with each add under its person's main id, and its agent's and run's standard spelling."""
    memories = aliases.use_main_ids([_standardize_ids(change.memory) for change in changes])
    pairs = zip(changes, memories, strict=True)
    return [replace(change, memory=memory) if isinstance(change, Add) else change for change, memory in pairs]


def _standardize_ids(memory: Memory) -> Memory:
    """Spell the agent and the run so that any spelling finds them. Unlike people, they have no list of spellings."""
    agent_id = memory.agent_id and standardize(memory.agent_id)
    run_id = memory.run_id and standardize(memory.run_id)
    return replace(memory, agent_id=agent_id, run_id=run_id)


@dataclass(repr=False)
class _Commit:
    """Takes one caller's checked changes to their backends, and collects the outcomes."""

    stores: Stores
    act: Act
    changes: list[Change]
    then: Then | None
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    blockers: dict[int, Memory] = field(default_factory=dict)  # See `_find_blockers`.

    def run(self) -> list[Outcome]:
        for index in checks.find_withheld(self.stores, self.act, self.changes):
            self.outcomes[index] = Outcome(Status.WITHHELD, self.changes[index].memory)

        local_indexes: list[int] = []
        for backend, indexes in self._group_by_backend().items():
            changes = self._get_changes(indexes)
            if backend.capabilities.remote:
                self._set_outcomes(indexes, commit_remotely(self.stores, self.act, backend, changes))
            else:
                check_changes(backend.scopes, changes)
                local_indexes = indexes

        # The local store goes last, so that its transaction can also include what follows the write.
        after_write = partial(self._after_write, local_indexes)
        if local_indexes:
            _commit_locally(self.stores, self.act, self._get_changes(local_indexes), after_write)
        else:
            after_write([])

        if self.blockers:
            self._retry_blocked_adds()
            self._finish()
        return self._list_outcomes()

    def _group_by_backend(self) -> dict[Backend, list[int]]:
        """Return the indexes of the changes that have no outcome yet, for each backend."""
        groups = defaultdict(list)
        for index, change in enumerate(self.changes):
            if index not in self.outcomes:
                groups[self.stores.get_backend(change.memory.project_id)].append(index)
        return groups

    def _after_write(self, indexes: list[int], outcomes: list[Outcome]) -> None:
        """Take the local store's outcomes, and finish unless an add was blocked. A rollback may make it run again."""
        self._set_outcomes(indexes, outcomes)
        self.blockers = self._find_blockers()
        if not self.blockers:
            self._finish()

    def _find_blockers(self) -> dict[int, Memory]:
        """Return, by the index of an add, the memory that has its text but that an erasure will remove.

        That happens while an erasure waits for a legal hold. The add is new, and must outlive the erasure.
        """
        if self.act.action is not Action.MEMORY_ADDED:
            return {}
        duplicates = {
            index: outcome.memory
            for index, outcome in self.outcomes.items()
            if outcome.status is Status.EXISTS and outcome.memory.id != self.changes[index].memory.id
        }
        to_be_erased = suppression.find_erased_handles(list(duplicates.values()))
        to_be_erased.update(memory.handle for memory in duplicates.values() if self.stores.hidden.includes(memory))
        return {index: memory for index, memory in duplicates.items() if memory.handle in to_be_erased}

    def _retry_blocked_adds(self) -> None:
        """Add again: in place of the blockers for an agent, and beside them for staff, whom a hold lets delete none."""
        indexes = list(self.blockers)
        adds = [change for change in self._get_changes(indexes) if isinstance(change, Add)]
        if self.stores.access.actor.is_agent:
            self._trash_blockers()
        elif all(add.once for add in adds):
            adds = [replace(add, once=False) for add in adds]
        else:  # Mem0 Platform keeps a text only once.
            raise Conflict("This cannot be stored until the person's erasure has ended.", code=suppression.ERASED)
        self._set_outcomes(indexes, commit(self.stores, self.act, adds))

    def _trash_blockers(self) -> None:
        """Make room for their texts. The hold keeps them in the trash."""
        removals = {memory.handle: Remove(memory) for memory in self.blockers.values()}
        removed = commit(self.stores, Act(Action.MEMORY_DELETED), list(removals.values()))
        if any(outcome.status is not Status.DONE for outcome in removed):
            message = "An older copy of this text is still being removed. Try again shortly."
            raise Unavailable(message, code="erasing", status=503, retry_after=5)

    def _finish(self) -> None:
        """Renew the memories whose text was added again, and pass the final outcomes to `then`."""
        for index, change in enumerate(self.changes):
            if isinstance(change, Add) and repeats.revives(change, self.outcomes[index]):
                self.outcomes[index] = _reinstate(self.stores, self.outcomes[index])
        self.outcomes.update(_renew_repeats(self.stores, self.changes, self._list_outcomes()))
        if self.then:
            self.then(self._list_outcomes())

    def _get_changes(self, indexes: list[int]) -> list[Change]:
        return [self.changes[index] for index in indexes]

    def _set_outcomes(self, indexes: list[int], outcomes: list[Outcome]) -> None:
        self.outcomes.update(zip(indexes, outcomes, strict=True))

    def _list_outcomes(self) -> list[Outcome]:
        return [self.outcomes[index] for index in range(len(self.changes))]


def _reinstate(stores: Stores, repeat: Outcome) -> Outcome:
    change = Replace(repeat.memory, replace(repeat.memory, lifecycle_state=None, replaced_by=None))
    [reinstated] = commit(stores, Act(Action.MEMORY_REINSTATED, Reason(ReasonCode.OTHER)), [change])
    return replace(repeat, memory=reinstated.memory)


def _renew_repeats(stores: Stores, changes: list[Change], outcomes: list[Outcome]) -> dict[int, Outcome]:
    """Give each memory whose text was added again what is new in the add. Return those adds' outcomes, by index."""
    adds = [change for change in changes if isinstance(change, Add)]
    if len(adds) < len(changes) or not any(map(repeats.is_repeat, adds, outcomes)):
        return {}
    # Locally, an earlier add in this transaction may have changed a memory since it was found.
    may_be_stale = stores.get_tenant_of(adds[0].memory).remote is None
    renewed_earlier: set[str] = set()
    for _ in range(_RENEWAL_TRIES):
        current = _reload_repeats(stores, adds, outcomes) if may_be_stale else outcomes
        renewals = repeats.plan_renewals(stores, adds, current)
        replacements = _merge_renewals(renewals.values())
        results = commit(stores, Act(Action.MEMORY_UPDATED), replacements)
        written = {result.memory.handle: result.memory for result in results if result.status is Status.DONE}
        if len(written) == len(replacements):
            return {index: _to_outcome(renewal, written, renewed_earlier) for index, renewal in renewals.items()}
        renewed_earlier.update(written)
        may_be_stale = True
    raise Conflict("Others keep changing this memory at the same moment. Try again.")


def _reload_repeats(stores: Stores, adds: list[Add], outcomes: list[Outcome]) -> list[Outcome]:
    """Return the outcomes with each repeated memory as it stands now."""
    pairs = zip(adds, outcomes, strict=True)
    handles = {outcome.memory.handle for add, outcome in pairs if repeats.is_repeat(add, outcome)}
    current = {memory.handle: memory for memory in stores.get_many(handles)}
    if current.keys() != handles:
        raise Conflict("The memory with this text was deleted at the same moment. Send the add again.")
    return [replace(outcome, memory=current.get(outcome.memory.handle, outcome.memory)) for outcome in outcomes]


def _merge_renewals(renewals: Iterable[repeats.Renewal]) -> list[Replace]:
    """Return one replacement for each memory that changes, from before its first renewal to after its last."""
    before: dict[str, Memory] = {}
    after: dict[str, Memory] = {}
    for renewal in renewals:
        if renewal.changes:
            before.setdefault(renewal.stored.handle, renewal.stored)
            after[renewal.stored.handle] = renewal.after
    return [Replace(before[handle], after[handle]) for handle in before]


def _to_outcome(renewal: repeats.Renewal, written: dict[str, Memory], renewed_earlier: set[str]) -> Outcome:
    handle = renewal.stored.handle
    status = Status.RENEWED if renewal.changes or handle in renewed_earlier else Status.EXISTS
    return Outcome(status, written.get(handle, renewal.stored), unapplied=renewal.unapplied)


@dataclass(frozen=True, repr=False)
class _LocalWrite:
    """Stages one caller's changes to the local store, so that the transaction has no slow work to do."""

    stores: Stores
    act: Act
    changes: list[Change]
    staged: local_writes.StagedChanges
    then: Then


def _commit_locally(stores: Stores, act: Act, changes: list[Change], then: Then) -> None:
    write = _LocalWrite(stores, act, changes, local_writes.stage_changes(changes), then)
    if act.action is Action.MEMORY_ADDED and len(changes) <= _SMALL_ADD:
        places = frozenset((stores.get_tenant_of(change.memory), change.memory.app_id) for change in changes)
        _adds.submit(kind=(stores.access, act, places), item=write)
    else:
        _apply_writes([write])


def _apply_writes(writes: list[_LocalWrite]) -> None:
    """Apply the writes of one actor and act, as if one followed another. Each gets its own audit event."""
    stores, act = writes[0].stores, writes[0].act
    changes = [change for write in writes for change in write.changes]
    staged = [draft for write in writes for draft in write.staged]
    lock_paths = stores.list_lock_paths(change.memory for change in changes)
    with locked(*lock_paths, reads=_list_reads(stores, staged)):
        guards.require_allowed(stores, act, changes)  # Under the lock, so that no write slips in behind an erasure.
        outcomes = local_writes.write_staged(staged)
        _reconcile_trash(act, changes, outcomes)

        remaining = iter(outcomes)
        outcomes_by_write = [list(islice(remaining, len(write.changes))) for write in writes]
        record_changes(stores, act, *map(_keep_done, outcomes_by_write))
        for write, write_outcomes in zip(writes, outcomes_by_write, strict=True):
            write.then(write_outcomes)


_adds = GroupCommit(_apply_writes)


def _list_reads(stores: Stores, staged: local_writes.StagedChanges) -> Iterator[Statement]:
    """Yield what adds are going to read under their lock. A query that is missing here only costs a round trip."""
    added = [memory for change, memory, _ in staged if isinstance(change, Add)]
    if added:
        yield suspension.select_inactive(stores.list_destinations(added))
        yield from suppression.select_suppressions(added)
        yield from local_writes.select_stored(staged)
        yield _select_trashed(added)
        yield directory.select_subjects(added)


def _select_trashed(memories: Iterable[Memory]) -> Statement:
    return select_ids("memories_trashed", "handle", (memory.handle for memory in memories))


def _keep_done(outcomes: list[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.status is Status.DONE]


def _reconcile_trash(act: Act, changes: list[Change], outcomes: list[Outcome]) -> None:
    """Take restored memories out of the trash, and refuse any other add of a handle that is there.

    A live memory and a trashed one with the same handle would share revisions, and purging one would take both's.
    """
    adds = [(change, outcome) for change, outcome in zip(changes, outcomes, strict=True) if isinstance(change, Add)]
    added = [(add.memory, outcome.memory) for add, outcome in adds if outcome.status is Status.DONE]
    if not added:
        return
    if act.action is Action.MEMORY_RESTORED:
        _remove_from_trash([sent for sent, _ in added])
        for sent, stored in added:  # Their handles differ if it was deleted while the project was at Mem0.
            move_related_data(sent.handle, stored.handle)
    elif fetch(_select_trashed(stored for _, stored in added)):
        raise Conflict(IN_TRASH, code="in_trash")


def _remove_from_trash(memories: list[Memory]) -> None:
    """Delete the memories' snapshots, which must be as the caller read them."""
    expected = {memory.handle: memory for memory in memories}
    trashed = Trashed.objects.filter(handle__in=list(expected))
    found = {row.handle: row.memory for row in trashed.select_for_update()}
    if found != expected:
        raise Conflict("Someone has just changed it, or deleted it for good, so it was not restored.")
    trashed.delete()
