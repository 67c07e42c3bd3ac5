"""A legal hold that is placed after an erasure began makes it wait, and meanwhile its people's writes are taken."""

from datetime import datetime

from django.db import transaction

from memadmin.people import legal_holds
from memadmin.people.models import Hold, Marker, id_digest
from memadmin.privacy.erasure.models import Erasure
from memadmin.tenants.models import Tenant


def is_held(erasure: Erasure) -> bool:
    """Return whether a hold stands on one of its people. They are listed until its first round ends."""
    return bool(legal_holds.held(erasure.people))


def reopened_at(erasure: Erasure) -> datetime | None:
    """Return when a hold first let its people's writes in again, even one that has been released since."""
    if erasure.everyone:
        return None
    # After a restore, it may also have to wait for one that is older than itself.
    stood = Hold.objects.exclude(released_at__lte=erasure.created_at).select_related("tenant__parent__parent")
    for hold in stood.order_by("placed_at"):
        if _covers(hold, erasure):
            return max(hold.placed_at, erasure.created_at)
    return None


def close_writes(erasure: Erasure) -> None:
    Marker.objects.filter(digest__in=erasure.people).update(erasing=True)


@transaction.atomic
def open_writes(erasure: Erasure) -> None:
    """Take its people's writes again, but for those whom another erasure is still removing."""
    others = Erasure.objects.filter(rounds=0).exclude(pk=erasure.pk).exclude(state=Erasure.State.DONE)
    busy = {digest for other in others if not other.waiting for digest in other.people}
    Marker.objects.filter(digest__in=set(erasure.people) - busy).update(erasing=False)


def _covers(hold: Hold, erasure: Erasure) -> bool:
    if not {hold.digest, *hold.people}.isdisjoint(erasure.people):
        return True
    for (project_id, app_id), ids in zip(erasure.places, erasure.secrets.ids, strict=True):
        if hold.digest in map(id_digest, ids):
            place = (*Tenant.objects.get(pk=project_id).parts, app_id)
            if place[: len(hold.tenant.parts)] == hold.tenant.parts:
                return True
    return False
