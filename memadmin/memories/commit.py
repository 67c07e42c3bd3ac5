"""The one path by which a memory changes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice

from django.db import transaction

from memadmin.backends.contract import Add, Backend, Change, Outcome, Remove, Replace, Status, check_changes
from memadmin.backends.local import writing
from memadmin.backends.memory import Memory
from memadmin.core.errors import Conflict, Unavailable
from memadmin.core.group_commit import GroupCommit
from memadmin.core.unicode import standardize
from memadmin.memories import checks, guards, repeats
from memadmin.memories.ledger import IN_TRASH, Act, hand_over, remember
from memadmin.memories.models import Trashed
from memadmin.memories.remote import commit_remotely
from memadmin.memories.stores import Stores
from memadmin.people import aliases, markers
from memadmin.trail.actions import Action

Then = Callable[[list[Outcome]], None]

_RENEWAL_TRIES = 5
_SMALL_ADD = 20  # Larger ones gain nothing by sharing a transaction, and would make it long.


@dataclass(frozen=True, repr=False)
class _Write:
    """One caller's changes to the local store, with the slow work done."""

    stores: Stores
    act: Act
    changes: list[Change]
    staged: writing.Staged
    then: Then


def commit(stores: Stores, act: Act, changes: Sequence[Change], *, then: Then | None = None) -> list[Outcome]:
    """Apply changes that the caller has authorised. Returns their outcomes, in order.

    On the local store, the write, its revision, the trash, the audit event and what `then` stores are one transaction.
    """
    for change in changes:
        stores.require_not_shut(change.memory.app_id)
    changes = checks.passed(stores, act, _under_main_ids(act, changes))
    aside = checks.withheld(stores, act, changes)
    outcomes = {place: Outcome(Status.WITHHELD, changes[place].memory) for place in aside}
    parts: dict[Backend, dict[int, Change]] = defaultdict(dict)
    for place, change in enumerate(changes):
        if place not in aside:
            parts[stores.backend_of(change.memory.project_id)][place] = change
    local: dict[int, Change] = {}
    for backend, part in parts.items():
        if backend.capabilities.remote:
            outcomes.update(zip(part, commit_remotely(stores, act, backend, [*part.values()]), strict=True))
        else:
            check_changes(backend.scopes, [*(local := part).values()])

    doomed: dict[int, Memory] = {}

    def conclude() -> None:
        outcomes.update(_renew(stores, changes, [outcomes[place] for place in range(len(changes))]))
        if then:
            then([outcomes[place] for place in range(len(changes))])

    def finish(written: list[Outcome]) -> None:
        nonlocal doomed
        outcomes.update(zip(local, written, strict=True))
        doomed = _doomed_twins(stores, act, changes, outcomes)
        if not doomed:
            conclude()

    if local:
        _commit_locally(stores, act, [*local.values()], finish)
    else:
        finish([])
    if doomed:
        _trash_twins(stores, doomed.values())
        outcomes.update(zip(doomed, commit(stores, act, [changes[place] for place in doomed]), strict=True))
        conclude()
    return [outcomes[place] for place in range(len(changes))]


def _renew(stores: Stores, changes: list[Change], outcomes: list[Outcome]) -> dict[int, Outcome]:
    """Give each memory whose text was added again what is new in the add. Return those adds' outcomes, by place."""
    adds = [change for change in changes if isinstance(change, Add)]
    if len(adds) < len(changes) or not any(map(repeats.is_repeat, adds, outcomes)):
        return {}
    # Locally, an earlier add in this transaction may have changed a memory since it was found.
    is_fresh = stores.home_of(adds[0].memory).remote is not None
    renewed: set[str] = set()
    for _ in range(_RENEWAL_TRIES):
        renewals = repeats.plan(stores, adds, outcomes if is_fresh else _read_again(stores, adds, outcomes))
        replacements: dict[str, Replace] = {}
        for renewal in renewals.values():
            if renewal.changes:
                first = replacements.get(renewal.stored.handle)
                replacements[renewal.stored.handle] = Replace(first.memory if first else renewal.stored, renewal.after)
        results = commit(stores, Act(Action.MEMORY_UPDATED), [*replacements.values()])
        written = {result.memory.handle: result.memory for result in results if result.status is Status.DONE}
        if len(written) == len(results):
            break
        renewed.update(written)
        is_fresh = False
    else:
        raise Conflict("Others keep changing this memory at the same moment. Try again.")
    return {
        place: Outcome(
            Status.RENEWED if renewal.changes or renewal.stored.handle in renewed else Status.EXISTS,
            written.get(renewal.stored.handle, renewal.stored),
            unapplied=renewal.unapplied,
        )
        for place, renewal in renewals.items()
    }


def _read_again(stores: Stores, adds: list[Add], outcomes: list[Outcome]) -> list[Outcome]:
    """Return the outcomes with each repeated memory as it stands now."""
    handles = {outcome.memory.handle for outcome in compress(outcomes, map(repeats.is_repeat, adds, outcomes))}
    current = {memory.handle: memory for memory in stores.get_many(handles)}
    if current.keys() != handles:
        raise Conflict("The memory with this text was deleted at the same moment. Send the add again.")
    return [replace(outcome, memory=current.get(outcome.memory.handle, outcome.memory)) for outcome in outcomes]


def _doomed_twins(stores: Stores, act: Act, changes: list[Change], outcomes: dict[int, Outcome]) -> dict[int, Memory]:
    """Return, by the place of each agent's add, the memory that has its text but that an erasure will remove.

    That happens while an erasure waits for a legal hold. The add is new, and must outlive the erasure.
    """
    if act.action is not Action.MEMORY_ADDED or not stores.access.actor.is_agent:
        return {}
    twins = {
        place: outcome.memory
        for place, outcome in outcomes.items()
        if outcome.status is Status.EXISTS and outcome.memory.id != changes[place].memory.id
    }
    doomed = markers.predating_erasure([*twins.values()])
    return {place: twin for place, twin in twins.items() if twin.handle in doomed}


def _trash_twins(stores: Stores, twins: Iterable[Memory]) -> None:
    """Make way for the adds, since a store keeps a text only once. In the trash, the hold keeps these whole."""
    removals = {twin.handle: Remove(twin) for twin in twins}
    outcomes = commit(stores, Act(Action.MEMORY_DELETED), [*removals.values()])
    if any(outcome.status is not Status.DONE for outcome in outcomes):
        message = "An older copy of this text is still being removed. Try again shortly."
        raise Unavailable(message, code="erasing", status=503, retry_after=5)


def _under_main_ids(act: Act, changes: Sequence[Change]) -> list[Change]:
    """Only what is new. An import or a restore keeps every field."""
    if act.action is not Action.MEMORY_ADDED:
        return list(changes)
    memories = aliases.resolved([_with_standard_ids(change.memory) for change in changes])
    return [replace(c, memory=memory) if isinstance(c, Add) else c for c, memory in zip(changes, memories, strict=True)]


def _with_standard_ids(memory: Memory) -> Memory:
    """Spell the agent and the run so that any spelling finds them. Unlike people, they have no list of spellings."""
    agent_id, run_id = (name and standardize(name) for name in (memory.agent_id, memory.run_id))
    return replace(memory, agent_id=agent_id, run_id=run_id)


def _commit_locally(stores: Stores, act: Act, changes: list[Change], then: Then) -> None:
    write = _Write(stores, act, changes, writing.stage(changes), then)
    if act.action is Action.MEMORY_ADDED and len(changes) <= _SMALL_ADD:
        _adds.submit((stores.access, act, *stores.tenants), write)
    else:
        with transaction.atomic():
            _apply([write])


def _apply(writes: list[_Write]) -> None:
    """Writes of one actor and act, as if one after another. Each gets its own audit event."""
    stores, act = writes[0].stores, writes[0].act
    changes = [change for write in writes for change in write.changes]
    guards.require_allowed(stores, act, changes)  # Under the lock, so that no write slips in behind an erasure.
    outcomes = writing.write([draft for write in writes for draft in write.staged])
    done = ((change, each) for change, each in zip(changes, outcomes, strict=True) if each.status is Status.DONE)
    if arrived := [(change.memory, each.memory) for change, each in done if isinstance(change, Add)]:
        _settle_trash(act, arrived)
    rest = iter(outcomes)
    theirs = [[*islice(rest, len(write.changes))] for write in writes]
    remember(stores, act, *([each for each in some if each.status is Status.DONE] for some in theirs))
    for write, some in zip(writes, theirs, strict=True):
        write.then(some)


_adds = GroupCommit(_apply)


def _settle_trash(act: Act, arrived: list[tuple[Memory, Memory]]) -> None:
    """No handle is both live and in the trash: the two would share revisions, and purging one would take both's."""
    if act.action is Action.MEMORY_RESTORED:
        trashed = Trashed.objects.filter(handle__in=[was.handle for was, _ in arrived])
        if {row.handle: row.memory for row in trashed.select_for_update()} != {was.handle: was for was, _ in arrived}:
            raise Conflict("Someone has just changed it, or deleted it for good, so it was not restored.")
        trashed.delete()
        for was, now in arrived:
            hand_over(was.handle, now.handle)  # They differ if it was deleted while the project was at Mem0.
    elif Trashed.objects.filter(handle__in=[now.handle for _, now in arrived]).exists():
        raise Conflict(IN_TRASH, code="in_trash")
