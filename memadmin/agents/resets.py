"""Tells a client's `reset()` from the delete of one user, which needs no `allow_wipe`.

A reset, or a delete whose id is blank, lists the entities and then deletes each in turn until one fails. Agents and
apps are listed first, so it is usually refused at once. Where there are only users, it is refused at the second.
"""

from datetime import datetime, timedelta

from memadmin.agents.models import Call, Key
from memadmin.core.errors import Forbidden

IN_A_ROW = timedelta(seconds=5)


def note_listing(key: Key, at: datetime) -> None:
    if not (key.agent.read_only or key.agent.allow_wipe):
        Key.objects.filter(pk=key.pk).update(listed_entities_at=at)


def require_no_reset(key: Key, at: datetime) -> None:
    """Refuse a delete that comes straight after a listing and another entity's delete."""
    if key.agent.allow_wipe or not key.listed_entities_at:
        return
    tenant = key.agent.tenant
    previous = Call.objects.filter(
        project=tenant.project,
        kind=Call.Kind.DELETE_USER,
        started_at__range=(key.listed_entities_at, key.listed_entities_at + IN_A_ROW),
        completed_at__gte=at - IN_A_ROW,
    )
    if (previous.filter(app_id=tenant.app_id) if tenant.app_id else previous).exists():
        raise Forbidden(
            "This key listed the entities and is deleting one after another, as a client's reset() does. The user that "
            "it has just deleted is in the trash, from where staff can restore their memories.",
            code="needs_wipe",
        )
