"""The one path by which a memory changes: the write, its revision, the trash and the audit event, together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from memadmin.backends.contract import Change, Outcome, Status
from memadmin.backends.matching import canonical
from memadmin.backends.memory import EDITABLE, Memory
from memadmin.backends.rows import to_row
from memadmin.core.errors import Conflict
from memadmin.memories import events
from memadmin.memories.models import Batch, Revision, Trashed
from memadmin.memories.reasons import NO_REASON, Reason
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.trail.actions import Action


@dataclass(frozen=True)
class Act:
    action: Action
    reason: Reason = NO_REASON
    batch: Batch | None = None


def commit(stores: Stores, act: Act, changes: Sequence[Change]) -> list[Outcome]:
    """Apply changes that the caller has authorised. Returns their outcomes, in order."""
    places = defaultdict(list)
    for place, change in enumerate(changes):
        places[change.memory.project_id].append(place)
    outcomes: dict[int, Outcome] = {}
    for project_id, some in places.items():
        write = stores.backend_of(project_id).stage([changes[place] for place in some])
        with transaction.atomic():
            results = list(write())
            _remember(stores, act, [outcome for outcome in results if outcome.status is Status.DONE])
        outcomes.update(zip(some, results, strict=True))
    return [outcomes[place] for place in range(len(changes))]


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


def _remember(stores: Stores, act: Act, done: list[Outcome]) -> None:
    if not done:
        return
    memories = [outcome.memory for outcome in done]
    revisions = Revision.objects.bulk_create(_revision(stores, act, outcome) for outcome in done)
    if act.action is Action.MEMORY_DELETED:
        Trashed.objects.bulk_create(_trashed(stores, act, memory) for memory in memories)
    else:
        directory.notice(stores, memories)
        _settle_trash(act, [outcome.memory for outcome in done if outcome.before is None])
    if act.batch:
        Batch.objects.filter(pk=act.batch.pk).update(changed=F("changed") + len(done))
    events.record(
        stores,
        act.action,
        memories,
        fields=sorted({name for revision in revisions for name in revision.after}),
        reason=act.reason.code,
        ticket=act.reason.ticket,
        batch=act.batch.pk if act.batch else None,
    )


def _settle_trash(act: Act, arrived: list[Memory]) -> None:
    """No handle is both live and in the trash: the two would share revisions, and purging one would take both's."""
    trashed = Trashed.objects.filter(handle__in=[memory.handle for memory in arrived])
    if act.action is Action.MEMORY_RESTORED:
        snapshots = {row.handle: row.memory for row in trashed.select_for_update()}
        if snapshots != {memory.handle: memory for memory in arrived}:
            raise Conflict("Someone has just changed it, or deleted it for good, so it was not restored.")
        trashed.delete()
    elif trashed.exists():
        raise Conflict("A memory with this id is in the trash. Restore it, or delete it for good.", code="in_trash")


def _revision(stores: Stores, act: Act, outcome: Outcome) -> Revision:
    before, after = differences(outcome.before, outcome.memory) if outcome.before else ({}, {})
    return Revision(
        **about(stores, outcome.memory),
        action=act.action,
        before=before,
        after=after,
        reason=act.reason.code,
        ticket=act.reason.ticket,
        note=act.reason.note,
        batch=act.batch,
    )


def _trashed(stores: Stores, act: Act, memory: Memory) -> Trashed:
    purge_at = timezone.now() + stores.home_of(memory).undo_window
    return Trashed(
        **about(stores, memory), public_id=memory.id, snapshot=to_row(memory), purge_at=purge_at, batch=act.batch
    )
