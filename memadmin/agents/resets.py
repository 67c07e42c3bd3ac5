"""Tells a client's `reset()` from the delete of one user, which needs no `allow_wipe`.

A reset, or a delete whose id is blank, lists the entities and then deletes each in turn until one fails. Where there is
any entity but a user, one is listed first, so the reset is refused at once. Otherwise it is refused at the second user.
"""

from datetime import datetime, timedelta

from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.core.errors import Forbidden

AFTER_LISTING = timedelta(minutes=10)  # From the listing's start. At Mem0, a large project's takes minutes.
IN_A_ROW = timedelta(seconds=30)


def record_listing(key: Key, at: datetime, *, first_entity: str) -> None:
    if not (key.agent.read_only or key.agent.allow_wipe):
        Key.objects.filter(pk=key.pk).update(listed_entities_at=at, first_entity=first_entity)


def record_entity_delete(key: Key, at: datetime, *, entity: str) -> None:
    """Record the delete if its entity is the one that a reset would begin with."""
    listed = Key.objects.filter(pk=key.pk, first_entity=entity, listed_entities_at__gte=at - AFTER_LISTING)
    listed.update(deleted_first_at=timezone.now())


def require_no_reset(key: Key, at: datetime, *, entity: str) -> None:
    """Refuse to delete another entity straight after the first one of the key's latest listing."""
    if key.agent.allow_wipe or not (key.listed_entities_at and key.deleted_first_at) or entity == key.first_entity:
        return
    if key.deleted_first_at > max(key.listed_entities_at, at - IN_A_ROW):
        raise Forbidden(
            "This key listed the entities and is deleting one after another, as a client's reset() does. The user that "
            "it has just deleted is in the trash, from where staff can restore their memories. To delete users whom "
            "you have chosen, send a delete-all with each one's `user_id`.",
            code="needs_wipe",
        )
