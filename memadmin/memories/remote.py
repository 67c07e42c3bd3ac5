"""Changes memories at Mem0, where no transaction reaches: the intent is recorded first, and the outcome after."""

from contextlib import suppress
from dataclasses import dataclass, replace

from django.db import transaction
from django.utils import timezone

from memadmin.backends.contract import Add, Backend, Change, Outcome, Remove, Status
from memadmin.backends.memory import Memory
from memadmin.backends.rows import to_row
from memadmin.core import limits
from memadmin.core.chunks import chunks
from memadmin.core.errors import Conflict, Problem, Unavailable
from memadmin.memories import events, guards, in_flight, pending
from memadmin.memories.ledger import IN_TRASH, Act, about, hand_over, remember
from memadmin.memories.models import Forward, Pending, Revision, Trashed
from memadmin.memories.stores import Stores
from memadmin.tenants import closures
from memadmin.tenants.models import RemoteAdd
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


@dataclass(frozen=True)
class _Intent:
    """What was stored before Mem0 was called."""

    deletes: dict[str, Pending]  # By handle.
    adds: list[RemoteAdd]


def commit_remotely(stores: Stores, act: Act, backend: Backend, changes: list[Change]) -> list[Outcome]:
    """One memory at a time, so those before a failure stay changed, and are on record."""
    # What is forbidden, or what Mem0 cannot hold, is refused before any of it is sent.
    guards.require_allowed(stores, act, changes)
    backend.stage(changes)
    return [outcome for some in chunks(changes, limits.REMOTE_CHUNK) for outcome in _commit(stores, act, backend, some)]


def _commit(stores: Stores, act: Act, backend: Backend, changes: list[Change]) -> list[Outcome]:
    known = [_already_there(stores, act, change) for change in changes]
    changes = [change for change, outcome in zip(changes, known, strict=True) if not outcome]
    if not changes:
        return list(filter(None, known))
    write, outcomes = backend.stage(changes), []
    intent, problem = _intend(stores, act, changes), None
    try:
        for outcome in write():
            outcomes.append(outcome)
    except Problem as failure:
        problem = failure
    outcomes, orphans = _conclude(stores, act, changes, outcomes, intent, problem)
    if orphans:
        _take_back(stores, backend, orphans)
    if problem:
        raise problem
    fresh = iter(outcomes)
    return [outcome or next(fresh) for outcome in known]


def _take_back(stores: Stores, backend: Backend, orphans: list[Outcome]) -> None:
    """Remove what landed in a tenant whose deletion began meanwhile, and refuse the write."""
    with suppress(Unavailable):  # The deletion saw these in flight, so it reads Mem0 again anyway.
        list(backend.stage([Remove(outcome.memory) for outcome in orphans if outcome.status is Status.DONE])())
    stores.require_writable(outcome.memory for outcome in orphans)


def _already_there(stores: Stores, act: Act, change: Change) -> Outcome | None:
    """An id that was brought in before leads to its memory, even one that has been corrected or restored since."""
    memory = change.memory
    if not isinstance(change, Add) or (change.once and not memory.namespace) or act.action is Action.MEMORY_RESTORED:
        return None
    [handle] = stores.places([memory])
    if Trashed.objects.filter(handle=handle, app_id=memory.app_id or "").exists():
        raise Conflict(IN_TRASH, code="in_trash")
    found = stores.get_many([handle]) if handle != _former(stores, memory) else []
    return Outcome(Status.EXISTS, found[0]) if found else None


@transaction.atomic
def _intend(stores: Stores, act: Act, changes: list[Change]) -> _Intent:
    """A delete's snapshot is safe here before Mem0 is asked, so no crash can lose what undo needs."""
    guards.require_allowed(stores, act, changes)
    _record(stores, act, changes, Event.Outcome.INTENDED)
    rows = Pending.objects.bulk_create(
        Pending(
            **about(stores, change.memory),
            action=act.action,
            snapshot=to_row(change.memory),
            reason=act.reason.code,
            ticket=act.reason.ticket,
            retract=act.reason.retract,
            forgets=act.forgets,
            partner=act.partner.handle if act.partner else "",
            batch=act.batch,
            check_at=timezone.now() + pending.DOUBT,
        )
        for change in changes
        if isinstance(change, Remove)
    )
    adds = in_flight.begin(change.memory for change in changes if isinstance(change, Add))
    return _Intent({row.handle: row for row in rows}, adds)


@transaction.atomic
def _conclude(
    stores: Stores, act: Act, changes: list[Change], outcomes: list[Outcome], intent: _Intent, problem: Problem | None
) -> tuple[list[Outcome], list[Outcome]]:
    """Record how it went. Return all the outcomes, and then those of adds to a tenant that has been closed since."""
    in_flight.end(intent.adds, problem)
    closed = closures.closed(stores.home_of(change.memory) for change in changes)
    ended, in_closed, results = [], [], []
    for change, outcome in zip(changes, outcomes, strict=False):
        if stores.home_of(change.memory) in closed:
            in_closed.append((change, outcome))
        else:
            outcome = _adopted(stores, act, change, outcome)
            ended.append((change, outcome))
        results.append(outcome)
    unsure = [outcome.memory.handle for _, outcome in ended if outcome.status is Status.PENDING]
    if isinstance(problem, Unavailable) and problem.in_doubt:
        unsure.append(changes[len(outcomes)].memory.handle)
    rows = Pending.objects.filter(pk__in=[row.pk for row in intent.deletes.values()])
    rows.exclude(handle__in=unsure).delete()
    rows.update(check_at=timezone.now())
    done = [outcome for _, outcome in ended if outcome.status is Status.DONE]
    remember(stores, act, pending.confirm(done) if intent.deletes else done)
    for status in (Status.EXISTS, Status.STALE):
        if left := [change for change, outcome in ended if outcome.status is status]:
            _record(stores, act, left, Event.Outcome.FAILED, code=status.value)
    orphans = [outcome for change, outcome in in_closed if isinstance(change, Add)]
    if in_closed:  # Its erasure may be over, so no revision, trash or person is stored.
        how = Event.Outcome.FAILED if orphans else Event.Outcome.DONE
        _record(stores, act, [change for change, _ in in_closed], how, code="closed")
    if problem:
        _record(stores, act, changes[len(outcomes) :], Event.Outcome.FAILED, code=problem.code)
    return results, orphans


def _adopted(stores: Stores, act: Act, change: Change, outcome: Outcome) -> Outcome:
    """Join a memory that Mem0 has given a new id to what is kept under its old one."""
    was, now = change.memory, outcome.memory
    if not isinstance(change, Add) or now.origin != was.id:
        return outcome
    if outcome.status is Status.EXISTS and Revision.objects.filter(handle=now.handle).exists():
        return outcome
    if act.action is Action.MEMORY_RESTORED:
        Trashed.objects.filter(handle=was.handle).delete()
        hand_over(was.handle, now.handle)
    for former in {_former(stores, was), *([was.handle] if act.action is Action.MEMORY_RESTORED else [])}:
        fields = {"project_id": now.project_id, "handle": now.handle}
        Forward.objects.update_or_create(former=former, app_id=now.app_id or "", defaults=fields)
    # If it was already there with no revision, an earlier try added it and was cut off before it could say so.
    return replace(outcome, status=Status.DONE)


def _former(stores: Stores, memory: Memory) -> str:
    return stores.handle_for(memory.project_id, memory.app_id, memory.namespace, memory.id)


def _record(stores: Stores, act: Act, changes: list[Change], outcome: Event.Outcome, code: str = "") -> None:
    fresh = act.action is not Action.MEMORY_RESTORED
    memories = [replace(each.memory, key="") if fresh and isinstance(each, Add) else each.memory for each in changes]
    batch = act.batch.pk if act.batch else None
    events.record(stores, act.action, memories, (), outcome, code=code, reason=act.reason.code, batch=batch)
