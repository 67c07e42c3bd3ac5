"""Records a change, whichever backend took it: its revision, its place in the trash, its message and its event."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F
from django.utils import timezone

from memadmin.backends.contract import Outcome
from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import EDITABLE_FIELDS, Memory
from memadmin.backends.serialization import to_row
from memadmin.core import outbox
from memadmin.core.db.sql import insert_later
from memadmin.core.models import OutboxMessage
from memadmin.memories import audit_events, hooks
from memadmin.memories.models import Batch, Feedback, HandleRedirect, Lock, Revision, Supersession, Trashed
from memadmin.memories.stores import Stores
from memadmin.memories.traces import erasure
from memadmin.memories.write.reasons import NO_REASON, Reason
from memadmin.people import directory, discovery
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

IN_TRASH = "A memory with this id is in the trash. Restore it, or delete it for good."


@dataclass(frozen=True)
class Act:
    action: Action
    reason: Reason = NO_REASON
    batch: Batch | None = None
    wholesale: bool = False  # It takes all that a filter matches, and singles out no memory.
    forgets: bool = False  # A person wants it forgotten, so a restore brings it back only into the trash.
    partner: Memory | None = None  # In a decision between two memories, it is the one that does not change.
    is_context: bool = False  # The text only goes to the extractor beside a person's words.
    unasked: bool = False  # A rule or a model decided it, so it yields to what staff decided.
    marks: tuple[tuple[int, str], ...] = ()  # The marks of a redaction's terms, so that the worker can finish it.
    with_copies: bool = False  # The redaction applies to the person's other memories too.
    at: datetime | None = None  # When it was sent to Mem0, if it is recorded only later.


ChangeListener = Callable[[Stores, Act, list[Outcome]], None]
_LISTENERS: list[ChangeListener] = []


def register_listener(function: ChangeListener) -> ChangeListener:
    """Register a function that is told what was done, in the transaction that stores the revisions.

    Its module must be imported by its app's `AppConfig.ready`.
    """
    _LISTENERS.append(function)
    return function


def build_row_fields(stores: Stores, memory: Memory) -> dict[str, Any]:
    """Return the fields of an `AboutMemory` row."""
    return {
        "handle": memory.handle,
        "project_id": memory.project_id,
        "app_id": memory.app_id or "",
        "person": directory.get_subject_digest(memory) or "",
        "actor": stores.access.actor.ref,
        "actor_label": stores.access.actor.label,
    }


def diff_fields(
    before: Memory, after: Memory, attributes: Sequence[str] = EDITABLE_FIELDS
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the editable fields that differ: first as they were, then as they are."""
    old = to_row(before, attributes)
    new = to_row(after, attributes)
    names = [name for name in old if to_canonical_json(old[name]) != to_canonical_json(new[name])]
    return {name: old[name] for name in names}, {name: new[name] for name in names}


def record_changes(stores: Stores, act: Act, *calls: list[Outcome]) -> None:
    """Record finished changes, with an event for each call. Call it inside a transaction: locally, the write's own."""
    done = [outcome for call in calls for outcome in call]
    if not done:
        return
    memories = [outcome.memory for outcome in done]
    revisions = [_build_revision(stores, act, outcome) for outcome in done]
    insert_later(revisions)
    insert_later(_build_messages(stores, act, memories))
    if act.action is Action.MEMORY_DELETED:
        Trashed.objects.bulk_create(_build_trashed(stores, act, memory) for memory in memories)
        hooks.adjust_counts(stores, left=memories, arrived=[])
    else:
        replaced = [outcome.before for outcome in done if outcome.before]
        hooks.adjust_counts(stores, left=replaced, arrived=memories)
        discovery.discover_people(stores, memories, just_written=not stores.remotes)
    if act.batch:
        Batch.objects.filter(pk=act.batch.pk).update(changed=F("changed") + len(done))
    details: dict[str, chains.Detail] = {
        "fields": sorted({name for revision in revisions for name in revision.after}),
        "reason": act.reason.code,
        "ticket": act.reason.ticket,
        "retract": act.reason.retract or None,
        "forgets": act.forgets or None,
        "replaced_by": act.partner.handle if act.partner and act.action is Action.MEMORY_SUPERSEDED else None,
        "batch": act.batch.pk if act.batch else None,
    }
    events: list[Event] = []
    for call in calls:
        events += audit_events.build_events(stores, act.action, (outcome.memory for outcome in call), **details)
    chains.append_drafts(events)
    for listener in _LISTENERS:
        listener(stores, act, done)


def move_related_data(former: str, handle: str) -> None:
    """Give a restored memory all that was kept under its old handle."""
    if former != handle:
        erasure.replace_handle(former, handle)
        hooks.move_to_handle(former, handle)
        for model in (Revision, Feedback, HandleRedirect, Lock, Supersession):
            model.objects.filter(handle=former).update(handle=handle)
        Supersession.objects.filter(replacement=former).update(replacement=handle)


def _build_revision(stores: Stores, act: Act, outcome: Outcome) -> Revision:
    keeps_old = act.action is not Action.MEMORY_REDACTED
    before, after = diff_fields(outcome.before, outcome.memory) if outcome.before and keeps_old else ({}, {})
    return Revision(
        **build_row_fields(stores, outcome.memory),
        at=act.at or timezone.now(),
        action=act.action,
        before=before,
        after=after,
        reason=act.reason.code,
        ticket=act.reason.ticket,
        note=act.reason.note,
        partner=act.partner.handle if act.partner else "",
        batch=act.batch,
    )


def _build_messages(stores: Stores, act: Act, memories: list[Memory]) -> list[OutboxMessage]:
    handles_by_tenant = defaultdict(list)
    for memory in memories:
        handles_by_tenant[stores.get_tenant_of(memory).pk].append(memory.handle)
    messages = []
    for tenant_id, handles in handles_by_tenant.items():
        messages += outbox.build_messages(act.action, tenant_id, handles)
    return messages


def _build_trashed(stores: Stores, act: Act, memory: Memory) -> Trashed:
    purge_at = timezone.now() + stores.get_tenant_of(memory).undo_window
    fields = build_row_fields(stores, memory)
    ids = {"public_id": memory.id, "run_id": memory.run_id or ""}
    return Trashed(**fields, **ids, snapshot=to_row(memory), purge_at=purge_at, batch=act.batch)
