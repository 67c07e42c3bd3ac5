"""Tells which edits and deletes of other memories were a run's. No such call names its run, so the adds around it do.

A change is the run's when its key was adding to that run for the same person then, and to no other run of theirs.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from memadmin.backends.querysets import in_scopes
from memadmin.core.db.chunks import chunks
from memadmin.insights.undo.models import Rollback
from memadmin.insights.undo.plans import match_keys
from memadmin.memories.models import Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.trail.actions import Action

PAUSE = timedelta(minutes=10)  # A run that has added nothing for this long is taken to have ended.

Conversation = tuple[str, str]  # A key, and the digest of a person's main id.


@dataclass
class Attribution:
    """The changes to one memory that does not carry the run's id."""

    revisions: list[int] = field(default_factory=list)  # Those that were the run's.
    doubtful: bool = False  # Its keys made others too, which may or may not have been.


def attribute_changes(stores: Stores, rollback: Rollback, in_run: Collection[str]) -> dict[str, Attribution]:
    """Return, by handle, what the run's keys did in the rollback's time to memories that are not `in_run`."""
    revisions = Revision.objects.filter(in_scopes(stores.scopes), match_keys(rollback)).order_by("pk")
    adds = revisions.filter(action=Action.MEMORY_ADDED)
    own = [row for handles in chunks(in_run) for row in _read_rows(adds.filter(handle__in=handles))]
    if not own:
        return {}
    mains = _get_main_digests({person for _, _, _, person, _ in own if person})
    own_times: dict[Conversation, list[datetime]] = defaultdict(list)
    for _, _, actor, person, at in sorted(own):
        own_times[actor, mains.get(person, "")].append(at)
    start, end = min(map(min, own_times.values())) - PAUSE, max(map(max, own_times.values())) + PAUSE
    by_keys = Q(actor__in={actor for actor, _ in own_times})
    rivals = _find_other_runs(stores, adds.filter(by_keys, at__range=(start, end + PAUSE)), mains, in_run)

    found: dict[str, Attribution] = defaultdict(Attribution)
    changes = revisions.filter(by_keys, at__gte=rollback.since, at__lt=rollback.before)
    for pk, handle, actor, person, at in _read_rows(changes.exclude(action=Action.MEMORY_ADDED)):
        if handle in in_run:
            continue
        conversation = actor, mains.get(person, "")
        if person in mains and _belongs_to_run(at, own_times.get(conversation, []), rivals[conversation].values()):
            found[handle].revisions.append(pk)
        elif person in mains or start <= at <= end:
            found[handle].doubtful = True
    return found


def _read_rows(revisions: QuerySet[Revision]) -> Iterable[tuple[int, str, str, str, datetime]]:
    return revisions.values_list("pk", "handle", "actor", "person", "at").iterator()


def _get_main_digests(digests: Collection[str]) -> dict[str, str]:
    """Return the digest of the main id, for every id that these people have."""
    mains = {digest: digest for digest in digests}
    for part in chunks(digests):
        people = [person.main for person in Person.objects.filter(digest__in=part).select_related("alias_of")]
        by_key = {person.pk: person.digest for person in people}
        mains |= {person.digest: by_key[person.alias_of_id or person.pk] for person in directory.with_aliases(people)}
    return mains


def _find_other_runs(
    stores: Stores, adds: QuerySet[Revision], mains: dict[str, str], in_run: Collection[str]
) -> dict[Conversation, dict[str, list[datetime]]]:
    """Return when each other run of these people added a memory."""
    rows = [row for row in _read_rows(adds) if row[3] in mains and row[1] not in in_run]
    times: dict[Conversation, dict[str, list[datetime]]] = defaultdict(lambda: defaultdict(list))
    for part in chunks(rows):
        handles = [handle for _, handle, _, _, _ in part]
        runs = {row.handle: row.memory.run_id for row in trash.in_trash(stores).filter(handle__in=handles)}
        runs |= {memory.handle: memory.run_id for memory in stores.get_many(set(handles) - set(runs))}
        for _, handle, actor, person, at in part:
            if run_id := runs.get(handle):
                times[actor, mains[person]][run_id].append(at)
    return times


def _belongs_to_run(at: datetime, own: list[datetime], rivals: Iterable[list[datetime]]) -> bool:
    """Return whether a change at this time was the run's. Each list has the times of a run's adds, in order."""
    earlier = bisect_right(own, at)
    if not earlier or at - own[earlier - 1] > PAUSE:
        return False
    # Another run may edit before its first add, unless this one is seen to go on first.
    until = min([at + PAUSE, *own[earlier : earlier + 1]])
    return not any(times[0] <= until and times[-1] >= own[0] for times in rivals)
