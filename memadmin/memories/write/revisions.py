"""What a change leaves behind here, whichever backend took it: its revision, the trash and the audit event."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F
from django.utils import timezone

from memadmin.backends.contract import Outcome
from memadmin.backends.filter_evaluation import canonical
from memadmin.backends.memory import EDITABLE, Memory
from memadmin.backends.serialization import to_row
from memadmin.memories import audit_events, hooks
from memadmin.memories.models import Batch, Feedback, Forward, Lock, Revision, Trashed
from memadmin.memories.stores import Stores
from memadmin.memories.traces import erasure
from memadmin.memories.write.reasons import NO_REASON, Reason
from memadmin.people import directory, discovery
from memadmin.trail import chains
from memadmin.trail.actions import Action

IN_TRASH = "A memory with this id is in the trash. Restore it, or delete it for good."


@dataclass(frozen=True)
class Act:
    action: Action
    reason: Reason = NO_REASON
    batch: Batch | None = None
    wholesale: bool = False  # It takes all that a filter matches, and singles out no memory.
    forgets: bool = False  # It is one person's delete-all, which a restore brings back only into the trash.
    partner: Memory | None = None  # Of a decision between two memories, the one that this act does not change.
    marks: tuple[tuple[int, str], ...] = ()  # Of a redaction: its terms' marks, with which the worker can finish it.
    with_copies: bool = False  # Of a redaction: it reaches the person's other memories too.
    at: datetime | None = None  # When it was sent to Mem0, if it is recorded only later.


Follower = Callable[[Stores, Act, list[Outcome]], None]
_FOLLOWERS: list[Follower] = []


def follower(function: Follower) -> Follower:
    """Register a function that is told what was done, in the transaction that holds the revisions.

    Its module must be imported by its app's `AppConfig.ready`.
    """
    _FOLLOWERS.append(function)
    return function


def about(stores: Stores, memory: Memory) -> dict[str, Any]:
    """The fields of an `AboutMemory` row."""
    return {
        "handle": memory.handle,
        "project_id": memory.project_id,
        "app_id": memory.app_id or "",
        "person": directory.digest_of(memory) or "",
        "actor": stores.access.actor.ref,
        "actor_label": stores.access.actor.label,
    }


def differences(before: Memory, after: Memory) -> tuple[dict[str, Any], dict[str, Any]]:
    """The editable fields that differ: as they were, and as they are."""
    old, new = to_row(before, EDITABLE), to_row(after, EDITABLE)
    names = [name for name in old if canonical(old[name]) != canonical(new[name])]
    return {name: old[name] for name in names}, {name: new[name] for name in names}


def remember(stores: Stores, act: Act, *calls: list[Outcome]) -> None:
    """Call it inside a transaction: on the local store, the write's own. Each call's changes get their own event."""
    if not (done := [outcome for call in calls for outcome in call]):
        return
    memories = [outcome.memory for outcome in done]
    revisions = Revision.objects.bulk_create(_revision(stores, act, outcome) for outcome in done)
    if act.action is Action.MEMORY_DELETED:
        Trashed.objects.bulk_create(_trashed(stores, act, memory) for memory in memories)
        hooks.adjust_counts(stores, left=memories, arrived=[])
    else:
        replaced = [outcome.before for outcome in done if outcome.before]
        hooks.adjust_counts(stores, left=replaced, arrived=memories)
        discovery.notice(stores, memories, just_written=not stores.remotes)
    for follow in _FOLLOWERS:
        follow(stores, act, done)
    if act.batch:
        Batch.objects.filter(pk=act.batch.pk).update(changed=F("changed") + len(done))
    details: dict[str, chains.Detail] = {
        "fields": sorted({name for revision in revisions for name in revision.after}),
        "reason": act.reason.code,
        "ticket": act.reason.ticket,
        "retract": act.reason.retract or None,
        "forgets": act.forgets or None,
        "batch": act.batch.pk if act.batch else None,
    }
    drafts = (audit_events.drafts(stores, act.action, (each.memory for each in call), **details) for call in calls)
    chains.extend([event for some in drafts for event in some])


def hand_over(former: str, handle: str) -> None:
    """Give a restored memory all that was kept under its old handle."""
    if former != handle:
        erasure.hand_over(former, handle)
        hooks.move(former, handle)
        for model in (Revision, Feedback, Forward, Lock):
            model.objects.filter(handle=former).update(handle=handle)


def _revision(stores: Stores, act: Act, outcome: Outcome) -> Revision:
    keeps_old = act.action is not Action.MEMORY_REDACTED
    before, after = differences(outcome.before, outcome.memory) if outcome.before and keeps_old else ({}, {})
    return Revision(
        **about(stores, outcome.memory),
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


def _trashed(stores: Stores, act: Act, memory: Memory) -> Trashed:
    purge_at = timezone.now() + stores.home_of(memory).undo_window
    return Trashed(
        **about(stores, memory), public_id=memory.id, snapshot=to_row(memory), purge_at=purge_at, batch=act.batch
    )
