"""Records how a change at Mem0 ended, whether its own call said so or a later read did."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from django.db import transaction
from django.utils import timezone

from memadmin.backends.contract import Add, Change, Outcome, Remove, Status
from memadmin.backends.memory import Memory
from memadmin.core.errors import Unavailable
from memadmin.memories import audit_events
from memadmin.memories.models import Forward, Pending, Trashed
from memadmin.memories.remote import intents, pending
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import Act, hand_over, remember
from memadmin.tenants import suspension
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

State = Pending.State


def record(stores: Stores, act: Act, written: Sequence[tuple[Change, Outcome]]) -> tuple[list[Outcome], list[Memory]]:
    """Write the revisions, the trash and the audit events. Call it inside a transaction.

    Return the outcomes as they now stand, and the orphans: what adds put in a tenant that has been closed since.
    """
    closed = suspension.closed(stores.home_of(change.memory) for change, _ in written)
    ended, in_closed, outcomes = [], [], []
    for change, outcome in written:
        if stores.home_of(change.memory) in closed:
            in_closed.append((change, outcome))
        else:
            outcome = _adopt(stores, act, change, outcome)
            ended.append((change, outcome))
        outcomes.append(outcome)
    done = [outcome for _, outcome in ended if outcome.status is Status.DONE]
    if act.action is Action.MEMORY_DELETED:
        remember(stores, act, pending.confirm(done))
    else:
        remember(stores, act, done)
    if act.action not in (Action.MEMORY_DELETED, Action.MEMORY_REDACTED):
        _end_repeats([outcome.memory for outcome in done])
    for status in (Status.EXISTS, Status.STALE):
        if left := [change for change, outcome in ended if outcome.status is status]:
            audit(stores, act, left, Event.Outcome.FAILED, code=status.value)
    orphans = [outcome for change, outcome in in_closed if isinstance(change, Add)]
    if in_closed:  # Its erasure may be over, so no revision, trash or person is stored.
        how = Event.Outcome.FAILED if orphans else Event.Outcome.DONE
        audit(stores, act, [change for change, _ in in_closed], how, code="closed")
    return outcomes, [outcome.memory for outcome in orphans if outcome.status is Status.DONE]


@transaction.atomic
def record_late(stores: Stores, row: Pending, outcome: Outcome, partner: Memory | None = None) -> list[Memory]:
    """Record a change that a later read has found, as of when it was sent. Return the orphans, as `record` does."""
    if not (fresh := Pending.objects.filter(pk=row.pk, state=State.PENDING).first()):
        return []
    act, change = intents.load_act(fresh, partner), intents.load_change(fresh)
    if fresh.kind == Pending.Kind.ADD and intents.find_recorded([outcome.memory]):  # Another add made it.
        outcome = replace(outcome, status=Status.EXISTS)
    is_news = fresh.was_in_doubt and outcome.status is Status.DONE
    handle, notice_at = outcome.memory.handle, timezone.now() if is_news else None
    intents.end(row, State.SUCCEEDED, handle=handle, added=[handle], notice_at=notice_at)
    _, orphans = record(stores, act, [(change, outcome)])
    return orphans


def catch_up(memories: Sequence[Memory]) -> None:
    """Record the open changes that these memories, just read from Mem0, are the outcome of. It calls nothing."""
    for row in intents.find_open(memories):
        # These have more to finish at Mem0, which is the worker's job.
        if row.partner or row.action in (Action.MEMORY_RESTORED, Action.MEMORY_REDACTED):
            continue
        for memory in memories:
            if outcome := intents.recognise(row, memory):
                record_late(intents.open_stores(row), row, outcome)
                break


def remove_orphans(stores: Stores, orphans: Collection[Memory]) -> None:
    with suppress(Unavailable):  # A tenant's deletion and an erasure both read Mem0 again later.
        pending.remove_unrecorded(stores, orphans)


def audit(stores: Stores, act: Act, changes: Sequence[Change], outcome: Event.Outcome, code: str = "") -> None:
    """Append an event for changes that have no revision: they are only intended, or have failed."""
    is_new = act.action is not Action.MEMORY_RESTORED
    memories = [
        replace(change.memory, key="") if is_new and isinstance(change, Add) else change.memory for change in changes
    ]
    batch = act.batch.pk if act.batch else None
    audit_events.record(stores, act.action, memories, (), outcome, code=code, reason=act.reason.code, batch=batch)


def former_handle(stores: Stores, memory: Memory) -> str:
    return stores.handle_for(memory.project_id, memory.app_id, memory.namespace, memory.id)


def _end_repeats(memories: list[Memory]) -> None:
    """End the open changes that asked for what has just been recorded, or each would be given a revision too."""
    for row in intents.find_open(memories):
        if same := [memory.handle for memory in memories if intents.recognise(row, memory)]:
            intents.end(row, State.SUCCEEDED, added=same)


def _adopt(stores: Stores, act: Act, change: Change, outcome: Outcome) -> Outcome:
    """Join a memory that Mem0 has given a new id to what is kept under its old one."""
    was, now = change.memory, outcome.memory
    if isinstance(change, Remove) and now.origin:  # An older forward lacks the id, and the trash would not keep it.
        former = former_handle(stores, replace(now, id=now.origin))
        Forward.objects.filter(former=former, handle=now.handle, former_id="").update(former_id=now.origin)
    if not isinstance(change, Add) or now.origin != was.id:
        return outcome
    if outcome.status is Status.EXISTS and intents.find_recorded([now]):
        return outcome
    formers = {former_handle(stores, was)}
    if act.action is Action.MEMORY_RESTORED:
        Trashed.objects.filter(handle=was.handle).delete()
        hand_over(was.handle, now.handle)
        formers.add(was.handle)
    for former in formers:
        fields = {"project_id": now.project_id, "handle": now.handle, "former_id": was.id}
        Forward.objects.update_or_create(former=former, app_id=now.app_id or "", defaults=fields)
    # If it was already there with no revision, an earlier try added it and was cut off before it could say so.
    return replace(outcome, status=Status.DONE)
