"""The one path by which a memory changes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import QuerySet

from memadmin.backends.contract import Add, Backend, Change, Outcome, Remove, Status
from memadmin.backends.memory import Memory
from memadmin.core.errors import Conflict
from memadmin.core.prepared import prepared
from memadmin.memories import checks, locks
from memadmin.memories.ledger import IN_TRASH, Act, hand_over, remember
from memadmin.memories.models import Trashed
from memadmin.memories.remote import commit_remotely
from memadmin.memories.stores import Stores
from memadmin.people import aliases, holds, markers
from memadmin.trail.actions import Action


def commit(stores: Stores, act: Act, changes: Sequence[Change]) -> list[Outcome]:
    """Apply changes that the caller has authorised. Returns their outcomes, in order."""
    changes = checks.passed(stores, act, _under_main_ids(act, changes))
    aside = checks.withheld(stores, act, changes)
    outcomes = {place: Outcome(Status.WITHHELD, changes[place].memory) for place in aside}
    places = defaultdict(list)
    for place, change in enumerate(changes):
        if place not in aside:
            places[change.memory.project_id].append(place)
    for project_id, some in places.items():
        backend = stores.backend_of(project_id)
        apply = _commit_remotely if backend.capabilities.remote else _commit_locally
        outcomes.update(zip(some, apply(stores, act, backend, [changes[place] for place in some]), strict=True))
    return [outcomes[place] for place in range(len(changes))]


def _under_main_ids(act: Act, changes: Sequence[Change]) -> list[Change]:
    """Only what is new. An import or a restore keeps every field."""
    if act.action is not Action.MEMORY_ADDED:
        return list(changes)
    memories = aliases.resolved([change.memory for change in changes])
    return [replace(c, memory=memory) if isinstance(c, Add) else c for c, memory in zip(changes, memories, strict=True)]


def _respect_people(stores: Stores, changes: list[Change]) -> None:
    """An agent's delete passes a legal hold, since it only hides: the trash keeps the memory while the hold stands."""
    markers.require_storable([change.memory for change in changes if isinstance(change, Add)])
    if not stores.access.actor.is_agent and (going := [c.memory for c in changes if isinstance(c, Remove)]):
        holds.require_free(going)


def _commit_remotely(stores: Stores, act: Act, backend: Backend, changes: list[Change]) -> list[Outcome]:
    _respect_people(stores, changes)
    locks.require_unlocked(stores, act, changes)
    return commit_remotely(stores, act, backend, changes)


def _commit_locally(stores: Stores, act: Act, backend: Backend, changes: list[Change]) -> list[Outcome]:
    """The write, its revision, the trash and the audit event are one transaction."""
    write = backend.stage(changes)
    with transaction.atomic():
        _respect_people(stores, changes)  # Under the lock, so that no write slips in behind an erasure.
        locks.require_unlocked(stores, act, changes)
        outcomes = list(write())
        done = [
            (change, outcome)
            for change, outcome in zip(changes, outcomes, strict=True)
            if outcome.status is Status.DONE
        ]
        if arrived := [(change.memory, outcome.memory) for change, outcome in done if isinstance(change, Add)]:
            _settle_trash(act, arrived)
        remember(stores, act, [outcome for _, outcome in done])
    return outcomes


def _settle_trash(act: Act, arrived: list[tuple[Memory, Memory]]) -> None:
    """No handle is both live and in the trash: the two would share revisions, and purging one would take both's."""
    if act.action is Action.MEMORY_RESTORED:
        trashed = Trashed.objects.filter(handle__in=[was.handle for was, _ in arrived])
        if {row.handle: row.memory for row in trashed.select_for_update()} != {was.handle: was for was, _ in arrived}:
            raise Conflict("Someone has just changed it, or deleted it for good, so it was not restored.")
        trashed.delete()
        for was, now in arrived:
            hand_over(was.handle, now.handle)  # They differ if it was deleted while the project was at Mem0.
    elif _in_trash([now.handle for _, now in arrived]):
        raise Conflict(IN_TRASH, code="in_trash")


@prepared
def _in_trash(handles: list[str]) -> QuerySet[Trashed, str]:
    return Trashed.objects.filter(handle__in=handles).values_list("handle", flat=True)
