"""Records how a change at Mem0 ended, whether its own call said so or a later read did."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from django.utils import timezone

from memadmin.backends.contract import Add, Change, Outcome, Remove, Status
from memadmin.backends.memory import Memory
from memadmin.core.db.locking import locked
from memadmin.core.errors import Unavailable
from memadmin.memories import audit_events
from memadmin.memories.models import HandleRedirect, PendingChange, Trashed
from memadmin.memories.remote import intents, pending
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import Act, move_related_data, record_changes
from memadmin.tenants import suspension
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

State = PendingChange.State


def record_outcomes(
    stores: Stores, act: Act, written: Sequence[tuple[Change, Outcome]]
) -> tuple[list[Outcome], list[Memory]]:
    """Write the revisions, the trash and the audit events. Call it inside a transaction.

    Return the outcomes as they now stand, and the orphans: what adds put in a tenant that is now inactive.
    """
    inactive = suspension.find_deleted_tenants(stores.get_tenant_of(change.memory) for change, _ in written)
    ended = []
    in_inactive = []
    outcomes = []
    for change, outcome in written:
        if stores.get_tenant_of(change.memory) in inactive:
            in_inactive.append((change, outcome))
        else:
            outcome = _link_new_id(stores, act, change, outcome)
            ended.append((change, outcome))
        outcomes.append(outcome)
    done = [outcome for _, outcome in ended if outcome.status is Status.DONE]
    record_changes(stores, act, pending.confirm_deletes(done) if act.action is Action.MEMORY_DELETED else done)
    if act.action not in (Action.MEMORY_DELETED, Action.MEMORY_REDACTED):
        _end_repeats([outcome.memory for outcome in done])
    for status in (Status.EXISTS, Status.STALE):
        unchanged = [change for change, outcome in ended if outcome.status is status]
        if unchanged:
            audit_unapplied(stores, act, unchanged, Event.Outcome.FAILED, code=status.value)
    orphans = [outcome for change, outcome in in_inactive if isinstance(change, Add)]
    if in_inactive:  # Its erasure may be over, so no revision, trash or person is stored.
        event_outcome = Event.Outcome.FAILED if orphans else Event.Outcome.DONE
        audit_unapplied(stores, act, [change for change, _ in in_inactive], event_outcome, code="closed")
    return outcomes, [outcome.memory for outcome in orphans if outcome.status is Status.DONE]


def record_late(stores: Stores, row: PendingChange, outcome: Outcome, partner: Memory | None = None) -> list[Memory]:
    """Record a change that a later read has found, as of when it was sent. Return any orphans."""
    with locked(*stores.list_lock_paths([row, outcome.memory])):
        current = PendingChange.objects.filter(pk=row.pk, state=State.PENDING).first()
        if not current:
            return []
        act = intents.load_act(current, partner)
        change = intents.load_change(current)
        if current.kind == PendingChange.Kind.ADD and intents.find_recorded([outcome.memory]):  # Another add made it.
            outcome = replace(outcome, status=Status.EXISTS)
        notice_at = timezone.now() if current.was_in_doubt and outcome.status is Status.DONE else None
        handle = outcome.memory.handle
        intents.end_intent(row, State.SUCCEEDED, handle=handle, added=[handle], notice_at=notice_at)
        _, orphans = record_outcomes(stores, act, [(change, outcome)])
        return orphans


def record_landed_changes(memories: Sequence[Memory]) -> None:
    """Record the open changes that these memories, just read from Mem0, are the outcome of. It calls nothing."""
    for row in intents.find_open(memories):
        # These have more to finish at Mem0, which is the worker's job.
        if row.partner or row.action in (Action.MEMORY_RESTORED, Action.MEMORY_REDACTED):
            continue
        for memory in memories:
            outcome = intents.match_outcome(row, memory)
            if outcome and row.app_id == (memory.app_id or ""):  # The caller may have locked only this app.
                record_late(intents.open_stores(row), row, outcome)
                break


def remove_orphans(stores: Stores, orphans: Collection[Memory]) -> None:
    with suppress(Unavailable):  # A tenant's deletion and an erasure both read Mem0 again later.
        pending.remove_unrecorded(stores, orphans)


def audit_unapplied(stores: Stores, act: Act, changes: list[Change], outcome: Event.Outcome, code: str = "") -> None:
    """Append an event for changes that have no revision: they are only intended, or have failed."""
    is_new = act.action is not Action.MEMORY_RESTORED
    memories = [
        replace(change.memory, key="") if is_new and isinstance(change, Add) else change.memory for change in changes
    ]
    batch = act.batch.pk if act.batch else None
    audit_events.record(stores, act.action, memories, (), outcome, code=code, reason=act.reason.code, batch=batch)


def _end_repeats(memories: list[Memory]) -> None:
    """End the open changes that asked for what has just been recorded, or each would be given a revision too."""
    for row in intents.find_open(memories):
        same = [memory.handle for memory in memories if intents.match_outcome(row, memory)]
        if same:
            intents.end_intent(row, State.SUCCEEDED, added=same)


def _link_new_id(stores: Stores, act: Act, change: Change, outcome: Outcome) -> Outcome:
    """Join a memory that Mem0 has given a new id to what is kept under its old one."""
    sent, stored = change.memory, outcome.memory
    if isinstance(change, Remove) and stored.origin:  # An old redirect lacks the id, and the trash would not keep it.
        former = stores.build_own_handle(replace(stored, id=stored.origin))
        HandleRedirect.objects.filter(former=former, handle=stored.handle, former_id="").update(former_id=stored.origin)
    if not isinstance(change, Add) or stored.origin != sent.id:
        return outcome
    if outcome.status is Status.EXISTS and intents.find_recorded([stored]):
        return outcome
    former_handles = {stores.build_own_handle(sent)}
    if act.action is Action.MEMORY_RESTORED:
        Trashed.objects.filter(handle=sent.handle).delete()
        move_related_data(sent.handle, stored.handle)
        former_handles.add(sent.handle)
    for former in former_handles:
        fields = {"project_id": stored.project_id, "handle": stored.handle, "former_id": sent.id}
        HandleRedirect.objects.update_or_create(former=former, app_id=stored.app_id or "", defaults=fields)
    # If it was already there with no revision, an earlier try added it and was cut off before it could say so.
    return replace(outcome, status=Status.DONE)
