"""Unmasks a person for a while, for a reason that the audit log keeps."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.core.access import Access
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.validation import REFERENCE
from memadmin.memories import audit_events
from memadmin.memories.masking.models import Unmasking
from memadmin.memories.masking.policy import get_unmask_target
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.trail.actions import Action

MINUTES = 30


class UnmaskReason(models.TextChoices):
    ASKED = "person_asked", "The person asked for help"
    COMPLAINT = "complaint", "A complaint about an answer"
    FAULT = "fault", "Looking into a fault"
    SAFETY = "safety", "Abuse or safety"
    PRIVACY = "privacy_request", "A privacy request"


def unmask_person(access: Access, digest: str, *, reason: str, ticket: str) -> None:
    """Unmask a person with the aliases that they have now. An id that is linked later stays masked."""
    stores = Stores(access)
    _unmask(stores, [], directory.include_aliases([directory.get_person(stores, digest)]), reason, ticket)


def unmask_memory(access: Access, handle: str, *, reason: str, ticket: str) -> None:
    """Unmask the memory's person or, if it is nobody's, the memory alone."""
    stores = Stores(access)
    memory, _ = trash.get_live_or_trashed(stores, handle)
    person = stores.show([memory])[0].person
    _unmask(stores, [] if person else [memory], directory.include_aliases([person]) if person else [], reason, ticket)


def mask_person(access: Access, digest: str) -> None:
    stores = Stores(access)
    with directory.lock_person(stores, digest) as person:
        family = directory.include_aliases([person])
        digests = [member.digest for member in family]
        deleted, _ = Unmasking.objects.filter(actor=access.actor.ref, target__in=digests).delete()
        if deleted:
            audit_events.record(stores, Action.PERSON_MASKED, (), family)


def delete_expired_unmaskings() -> None:
    delete_unlocked(Unmasking.objects.filter(lapses_at__lte=timezone.now()))


def _unmask(stores: Stores, memories: list[Memory], people: list[Person], reason: str, ticket: str) -> None:
    items: list[Memory | Person] = [*memories, *people]
    if reason not in UnmaskReason.values:
        raise Invalid("Choose a reason.", field="reason")
    if not REFERENCE.fullmatch(ticket):
        raise Invalid("A ticket is a reference with a number and no spaces, such as SUP-1042.", field="ticket")
    if not any(map(stores.masking_policy.applies_to, items)):
        raise Conflict("Nothing here is masked from you.")
    until = {"lapses_at": timezone.now() + timedelta(minutes=MINUTES)}
    with locked(*stores.list_lock_paths(items)):
        for target in map(get_unmask_target, items):
            Unmasking.objects.update_or_create(actor=stores.access.actor.ref, target=target, defaults=until)
        audit_events.record(
            stores, Action.PERSON_OPENED, memories, people, reason=reason, ticket=ticket, minutes=MINUTES
        )
