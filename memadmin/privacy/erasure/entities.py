"""Deletes an erased person's entity at Mem0 Platform, which outlives their memories and is named by their id.

That delete takes every memory with the id in the whole account, and runs a little later. So it is sent only when the
id is in use nowhere there, and writes under the id are kept out until Mem0 has confirmed it.
"""

from collections.abc import Collection, Iterator
from datetime import timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from memadmin.core.db.locking import locked
from memadmin.core.unicode import compose
from memadmin.memories.models import PendingChange
from memadmin.memories.write import hard_delete
from memadmin.memories.write.hard_delete import EntityOutcome
from memadmin.people import suppression
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person, fold_text, person_digest
from memadmin.privacy.erasure.models import CLEAN, Erasure
from memadmin.tenants.models import Connection, Tenant
from memadmin.trail.actions import Action
from memadmin.trail.mentions import match_mentions
from memadmin.trail.models import Event

KEY = "entities"  # In an erasure's counts and findings.
# Why an entity stays. Each is a code in the receipt's `not_reached`.
IN_USE = "mem0_entity_in_use"
DIRECT = "mem0_entity_direct"
UNCONFIRMED = "mem0_entity_unconfirmed"
_CALLS_OF_A_WRITE = 4


def get_remaining(erasure: Erasure) -> dict[str, str]:
    """Return the reason why each remaining entity stays, by the keyed hash of its id."""
    return erasure.findings.get(KEY, {}).get("left", {})


def delete_entities(
    erasure: Erasure, subject: DataSubject, project: Tenant, user_ids: Collection[str], *, rewritten: Collection[str]
) -> Iterator[None]:
    """Delete the entities with these ids unless they are known to be gone. `rewritten` are ids with a late write."""
    if not (project.remote and project.remote.capabilities.keeps_entities):
        return
    is_first = not erasure.rounds or KEY not in erasure.findings
    connections = list(Connection.objects.filter(account=project.remote.account))
    is_direct = any(connection.direct for connection in connections)
    project_ids = [connection.project_id for connection in connections]
    for user_id in sorted(user_ids):
        digest = suppression.make_block_digest(project.pk, user_id)
        if not (is_first or digest in get_remaining(erasure) or user_id in rewritten):
            continue
        reason_to_keep = DIRECT if is_direct else _delete_entity(erasure, subject, project.remote, project_ids, user_id)
        reasons = get_remaining(erasure) | {digest: reason_to_keep}
        remaining = {other: reason for other, reason in reasons.items() if reason}
        erasure.save_finding(KEY, {"status": CLEAN, "left": remaining})
        # Mem0 confirms the delete of an entity that it never had, too.
        counts_for_all_spellings = user_id == compose(user_id) and user_id not in map(compose, rewritten)
        if not reason_to_keep and (user_id in rewritten or (counts_for_all_spellings and not erasure.unknown)):
            erasure.count(KEY, 1)
        yield


def _delete_entity(
    erasure: Erasure, subject: DataSubject, connection: Connection, project_ids: list[int], user_id: str
) -> str:
    """Return why the entity stays, or nothing if it has gone."""
    projects = Tenant.objects.filter(pk__in=project_ids)
    with locked(*(project.lock_path for project in projects)):  # The delete reaches every app of the Mem0 account.
        reason = _find_reason_to_keep(erasure, subject, project_ids, user_id)
        if reason:
            return reason
        suppression.block_writes(project_ids, user_id)
    outcome = hard_delete.delete_entity(connection, user_id)
    if outcome is not EntityOutcome.IN_DOUBT:  # While the delete may yet run, writes stay blocked.
        suppression.unblock_writes(project_ids, user_id)
    if outcome is EntityOutcome.DELETED:
        return ""
    is_clean = all(found["status"] == CLEAN for name, found in erasure.findings.items() if name.endswith(".mem0"))
    return IN_USE if outcome is EntityOutcome.HAS_MEMORIES and is_clean else UNCONFIRMED


def _find_reason_to_keep(erasure: Erasure, subject: DataSubject, project_ids: list[int], user_id: str) -> str:
    """Return why the entity must stay, as far as memadmin's own records tell."""
    people = Person.objects.filter(project__in=project_ids, folded_id=fold_text(user_id), user_id=user_id)
    # After the first round, whoever is listed under an erased id has come back.
    erased = Person.objects.none() if erasure.rounds else subject.rows(Person, "digest")
    if people.exclude(pk__in=erased.values("pk")).exists():
        return IN_USE
    homes = Tenant.objects.filter(Q(pk__in=project_ids) | Q(parent__in=project_ids))
    digests = {person_digest(home.project.pk, home.app_id, user_id) for home in homes}
    digests.update(people.values_list("digest", flat=True))
    adds = PendingChange.objects.filter(person__in=digests, action=Action.MEMORY_ADDED)
    if adds.exclude(state=PendingChange.State.SUCCEEDED).exists():
        return UNCONFIRMED
    # A write that passed its checks before the id was blocked may not have reached Mem0 yet.
    recent_from = timezone.now() - timedelta(seconds=_CALLS_OF_A_WRITE * settings.OUTBOUND_SECONDS)
    intents = Event.objects.filter(outcome=Event.Outcome.INTENDED, at__gte=recent_from)
    intents = intents.exclude(action=Action.MEMORY_ERASED).filter(match_mentions(digests))
    erased_digests = {*subject.digests, *erased.values_list("digest", flat=True)}
    for at, people_named in intents.values_list("at", "people"):
        if at >= erasure.created_at or erased_digests.isdisjoint(people_named):
            return UNCONFIRMED
    return ""
