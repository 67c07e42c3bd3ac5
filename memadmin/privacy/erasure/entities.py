"""Deletes an erased person's entity at Mem0 Platform, which outlives their memories and is named by their id.

That delete takes every memory with the id in the whole account, and runs a little later. So it is sent only when the
id is in use nowhere there, and writes under the id are kept out until Mem0 has confirmed it.
"""

from collections.abc import Collection, Iterator
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from memadmin.core.unicode import compose
from memadmin.memories.models import Pending
from memadmin.memories.write import hard_delete
from memadmin.memories.write.hard_delete import EntityOutcome
from memadmin.people import suppression
from memadmin.people.data_registry import Subject
from memadmin.people.models import Person, fold, person_digest
from memadmin.privacy.erasure.models import CLEAN, ENTITIES, Erasure
from memadmin.tenants.models import Connection, Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

# Why one stays. Each is a code in the receipt's `not_reached`.
IN_USE, DIRECT, UNCONFIRMED = "mem0_entity_in_use", "mem0_entity_direct", "mem0_entity_unconfirmed"
_CALLS_OF_A_WRITE = 4


def left_by(erasure: Erasure) -> dict[str, str]:
    """Return why each entity that is still there stays, by a keyed hash."""
    return erasure.findings.get(ENTITIES, {}).get("left", {})


def delete(
    erasure: Erasure, who: Subject, project: Tenant, user_ids: Collection[str], *, rewritten: Collection[str]
) -> Iterator[None]:
    """Delete the entities with these ids that are not known to be gone. A late write has `rewritten` some."""
    if not (project.remote and project.remote.capabilities.keeps_entities):
        return
    is_first = not erasure.rounds or ENTITIES not in erasure.findings
    sharing = list(Connection.objects.filter(account=project.remote.account))
    for user_id in sorted(user_ids):
        name = suppression.fence_digest(project.pk, user_id)
        if not (is_first or name in left_by(erasure) or user_id in rewritten):
            continue
        if any(connection.direct for connection in sharing):
            why = DIRECT
        else:
            why = _delete(erasure, who, project.remote, [connection.project_id for connection in sharing], user_id)
        left = {other: reason for other, reason in (left_by(erasure) | {name: why}).items() if reason}
        erasure.keep(findings=erasure.findings | {ENTITIES: {"status": CLEAN, "left": left}})
        # Mem0 confirms the delete of an entity that it never had, too.
        stands_for_all = user_id == compose(user_id) and user_id not in map(compose, rewritten)  # Of its spellings.
        if not why and (user_id in rewritten or (stands_for_all and not erasure.unknown)):
            erasure.count(ENTITIES, 1)
        yield


def _delete(erasure: Erasure, who: Subject, connection: Connection, project_ids: list[int], user_id: str) -> str:
    """Return why the entity stays, or nothing if it has gone."""
    with transaction.atomic():
        if why := _known_use(erasure, who, project_ids, user_id):
            return why
        suppression.raise_fence(project_ids, user_id)
    outcome = hard_delete.delete_entity(connection, user_id)
    if outcome is not EntityOutcome.IN_DOUBT:  # While the delete may yet run, the fence stays.
        suppression.lower_fence(project_ids, user_id)
    if outcome is EntityOutcome.DELETED:
        return ""
    return IN_USE if outcome is EntityOutcome.HAS_MEMORIES and _was_cleared(erasure) else UNCONFIRMED


def _known_use(erasure: Erasure, who: Subject, project_ids: list[int], user_id: str) -> str:
    """Return why the entity must stay, as far as memadmin's own records tell."""
    people = Person.objects.filter(project__in=project_ids, folded_id=fold(user_id), user_id=user_id)
    # After the first round, whoever is listed under an erased id has come back.
    erased = Person.objects.none() if erasure.rounds else who.rows(Person, "digest")
    if people.exclude(pk__in=erased.values("pk")).exists():
        return IN_USE
    homes = Tenant.objects.filter(Q(pk__in=project_ids) | Q(parent__in=project_ids))
    digests = {person_digest(home.project.pk, home.app_id, user_id) for home in homes}
    digests.update(people.values_list("digest", flat=True))
    adds = Pending.objects.filter(person__in=digests, action=Action.MEMORY_ADDED)
    if adds.exclude(state=Pending.State.SUCCEEDED).exists():
        return UNCONFIRMED
    # A write that passed its guard before the fence went up may not have reached Mem0 yet.
    lately = timezone.now() - timedelta(seconds=_CALLS_OF_A_WRITE * settings.OUTBOUND_SECONDS)
    intents = Event.objects.filter(outcome=Event.Outcome.INTENDED, at__gte=lately)
    intents = intents.exclude(action=Action.MEMORY_ERASED).filter(mentions__ref__in=digests)
    own = {*who.digests, *erased.values_list("digest", flat=True)}
    for at, people_named in intents.values_list("at", "people"):
        if at >= erasure.created_at or own.isdisjoint(people_named):
            return UNCONFIRMED
    return ""


def _was_cleared(erasure: Erasure) -> bool:
    return all(found["status"] == CLEAN for name, found in erasure.findings.items() if name.endswith(".mem0"))
