"""Tells which edits and deletes of other memories were a run's. No such call names its run, so the adds around it do.

A change is the run's when its key was adding to that run for the same person then, and to no other run of theirs.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet

from memadmin.backends.querysets import in_scopes
from memadmin.core.db.chunks import chunks
from memadmin.insights.corrections.retractions import get_live_or_trashed
from memadmin.insights.undo.models import Rollback, RollbackEntry, UndoVerdict
from memadmin.insights.undo.plans import match_keys
from memadmin.memories.models import Revision
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.trail.actions import Action

PAUSE = timedelta(minutes=10)  # A run that has added nothing for this long is taken to have ended.

Conversation = tuple[str, str]  # A key, and the digest of a person's main id.


def attribute_changes(stores: Stores, rollback: Rollback, in_run: Collection[str]) -> list[RollbackEntry]:
    """Return an unsaved entry for each memory outside `in_run` that the run may have changed in the rollback's time."""
    revisions = Revision.objects.filter(in_scopes(stores.scopes), match_keys(rollback)).order_by("pk")
    adds = revisions.filter(action=Action.MEMORY_ADDED)
    own_adds = [row for handles in chunks(in_run) for row in _read_rows(adds.filter(handle__in=handles))]
    if not own_adds:
        return []
    mains = _get_main_digests({row.person for row in own_adds if row.person})
    own_times: dict[Conversation, list[datetime]] = defaultdict(list)
    for row in sorted(own_adds):
        own_times[row.actor, mains.get(row.person, "")].append(row.at)
    start = min(row.at for row in own_adds) - PAUSE
    end = max(row.at for row in own_adds) + PAUSE
    by_keys = Q(actor__in={row.actor for row in own_adds})
    other_runs = _find_other_runs(stores, adds.filter(by_keys, at__range=(start, end + PAUSE)), mains, in_run)

    entries: dict[str, RollbackEntry] = {}
    changes = revisions.filter(by_keys, at__gte=rollback.since, at__lt=rollback.before)
    for pk, handle, actor, person, at in _read_rows(changes.exclude(action=Action.MEMORY_ADDED)):
        if handle in in_run or not (person in mains or start <= at <= end):
            continue
        entry = entries.setdefault(handle, RollbackEntry(handle=handle, revisions=[], verdict=UndoVerdict.DOUBTFUL))
        conversation = actor, mains.get(person, "")
        if person in mains and _belongs_to_run(at, own_times.get(conversation, []), other_runs[conversation].values()):
            entry.revisions = [*(entry.revisions or []), pk]
            entry.verdict = ""  # It is judged by these revisions.
        else:
            entry.doubtful = True
    return list(entries.values())


def _read_rows(revisions: QuerySet[Revision]) -> Iterable[Any]:
    return revisions.values_list("pk", "handle", "actor", "person", "at", named=True).iterator()


def _get_main_digests(digests: Collection[str]) -> dict[str, str]:
    """Return the digest of the main id, for every id that these people have."""
    mains = {digest: digest for digest in digests}
    for chunk in chunks(digests):
        people = [person.main for person in Person.objects.filter(digest__in=chunk).select_related("alias_of")]
        by_key = {person.pk: person.digest for person in people}
        mains |= {
            person.digest: by_key[person.alias_of_id or person.pk] for person in directory.include_aliases(people)
        }
    return mains


def _find_other_runs(
    stores: Stores, adds: QuerySet[Revision], mains: dict[str, str], in_run: Collection[str]
) -> dict[Conversation, dict[str, list[datetime]]]:
    """Return when each other run of these people added a memory."""
    rows = [row for row in _read_rows(adds) if row.person in mains and row.handle not in in_run]
    times: dict[Conversation, dict[str, list[datetime]]] = defaultdict(lambda: defaultdict(list))
    for chunk in chunks(rows):
        memories = get_live_or_trashed(stores, list({row.handle for row in chunk}))
        runs = {memory.handle: memory.run_id for memory in memories}
        for row in chunk:
            run_id = runs.get(row.handle)
            if run_id:
                times[row.actor, mains[row.person]][run_id].append(row.at)
    return times


def _belongs_to_run(at: datetime, own: list[datetime], other_runs: Iterable[list[datetime]]) -> bool:
    """Return whether a change at this time was the run's. Each list has the times of a run's adds, in order."""
    earlier = bisect_right(own, at)
    if not earlier or at - own[earlier - 1] > PAUSE:
        return False
    # Another run may edit before its first add, unless this one is seen to go on first.
    until = min([at + PAUSE, *own[earlier : earlier + 1]])
    return not any(times[0] <= until and times[-1] >= own[0] for times in other_runs)
