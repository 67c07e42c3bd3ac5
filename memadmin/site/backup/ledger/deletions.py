"""Applies deletes for good and one person's delete-alls again, and stops the waiting writes that would undo them.

Mem0 was not restored, so of its memories only the history and the trash can have come back.
"""

from collections.abc import Collection, Mapping
from datetime import datetime

from django.db.models import Min
from django.utils import timezone

from memadmin.agents.extraction import backlog
from memadmin.agents.extraction.models import Extraction
from memadmin.backends.memory import Memory
from memadmin.core.access import Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.insights.review.models import HAS_WRITE, ReviewItem
from memadmin.memories import people_index
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.stores import Stores
from memadmin.memories.write import hard_delete, trash
from memadmin.memories.write.revisions import Act, record_changes
from memadmin.people import directory, legal_holds
from memadmin.site.backup.ledger.decisions import DecisionKind
from memadmin.site.backup.ledger.replay import Replay, ReplayPeriod
from memadmin.trail.actions import Action


def purge_again(replay: Replay, period: ReplayPeriod) -> None:
    stores = Stores(replay.access, Permission.PRIVACY)
    purged = replay.get_decision_times(DecisionKind.PURGED)
    for handles in chunks(handle for handle, at in purged.items() if at in period):
        with locked(EVERYTHING):
            _purge_handles(replay, stores, _exclude_newer(handles, purged))


def trash_again(replay: Replay) -> None:
    """Trash what a delete-all removed, unless staff have restored it since. A hold allows this, as it did then."""
    stores = Stores(replay.access, Permission.PRIVACY)
    deleted = replay.get_decision_times(DecisionKind.FORGOTTEN)
    restored = {name: at for (kind, name), at in replay.latest.items() if kind == DecisionKind.RESTORED}
    unrestored = (handle for handle, at in deleted.items() if restored.get(handle, at) <= at)
    for handles in chunks(unrestored):
        with locked(EVERYTHING):
            outcomes = hard_delete.remove_locally(stores, _get_local(stores, _exclude_newer(handles, deleted)))
            record_changes(stores, Act(Action.MEMORY_DELETED, wholesale=True, forgets=True), outcomes)
        replay.counts["forgotten"] += len(outcomes)


@locked(EVERYTHING)
def drop_writes(replay: Replay) -> None:
    """Drop the backup's withheld writes that a delete-all or staff have dropped since."""
    if "waiting_writes" not in replay.ledger:
        return
    stores = Stores(replay.access, Permission.PRIVACY)
    waiting = set(replay.ledger["waiting_writes"])
    writes = ReviewItem.objects.filter(HAS_WRITE, dismissed=False, at__lte=replay.ledger["made_at"]).defer("snapshot")
    for item in [item for item in writes if item.key not in waiting]:
        if legal_holds.find_held_digests([item.person]):
            # It leaves the queue now, and a periodic task drops it after the release.
            ReviewItem.objects.filter(pk=item.pk).update(dismissed=True, recheck=False)
        else:
            item.delete()
        replay.record(stores.home(item.project_id, item.app_id).chain, "write", filter(None, [item.person]))


@locked(EVERYTHING)
def stop_adds(replay: Replay) -> None:
    """Stop the adds that wait for the extractor in the backup, where finishing them would undo a delete."""
    if "resumable_adds" not in replay.ledger:
        return
    resumable = set(replay.ledger["resumable_adds"])
    unfinished = Extraction.objects.filter(backlog.UNFINISHED, created_at__lte=replay.ledger["made_at"])
    for job in unfinished.select_related("key__agent__tenant"):
        if job.pk not in resumable:
            backlog.cancel_extractions([job.pk])
            replay.record(job.key.agent.tenant.chain, "add")


def _purge_handles(replay: Replay, stores: Stores, handles: set[str]) -> None:
    stored = _get_local(stores, handles)
    memories = [*stored, *(row.memory for row in Trashed.objects.filter(handle__in=handles))]
    histories = Revision.objects.filter(handle__in=handles).values_list("handle", "project_id", "app_id", "person")
    owners = {handle: (project_id, app_id, person) for handle, project_id, app_id, person in histories}
    for memory in memories:
        owners[memory.handle] = (memory.project_id, memory.app_id or "", directory.get_subject_digest(memory) or "")
    held_people = legal_holds.find_held_digests(filter(None, (person for _, _, person in owners.values())))
    held = {handle for handle, (_, _, person) in owners.items() if person in held_people}

    outcomes = hard_delete.remove_locally(stores, stored)
    # What a hold keeps waits in the trash, which is emptied of it as soon as the hold is released.
    held_outcomes = [outcome for outcome in outcomes if outcome.memory.handle in held]
    record_changes(stores, Act(Action.MEMORY_DELETED), held_outcomes)
    Trashed.objects.filter(handle__in=held).update(purge_at=timezone.now())
    replay.counts["held"] += len(held)

    trash.purge_related_data(sorted(handles - held))
    people_index.remove_details(stores, [memory for memory in memories if memory.handle not in held])
    for handle, (project_id, app_id, person) in owners.items():
        if handle not in held:
            replay.record(stores.home(project_id, app_id).chain, "purge", filter(None, [person]), memories=[handle])


def _exclude_newer(handles: Collection[str], deleted_at: Mapping[str, datetime]) -> set[str]:
    """Leave out the memories that were stored after the delete, under the same id and so the same handle."""
    first_revisions = Revision.objects.filter(handle__in=handles).values_list("handle").annotate(first=Min("at"))
    return set(handles) - {handle for handle, first in first_revisions if first > deleted_at[handle]}


def _get_local(stores: Stores, handles: set[str]) -> list[Memory]:
    return stores.narrow_to_local().get_many(sorted(handles))
