"""A legal hold that is placed after an erasure began makes it wait, and meanwhile its people's writes are taken."""

from datetime import datetime

from django.db import transaction

from memadmin.people import holds
from memadmin.people.models import Hold, Marker, id_digest
from memadmin.privacy.erasure.models import Erasure


def is_held(erasure: Erasure) -> bool:
    """Return whether a hold stands on one of its people. They are listed until its first round ends."""
    return bool(holds.held(erasure.people))


def reopened_at(erasure: Erasure) -> datetime | None:
    """Return when a hold first let its people's writes in again, even one that has been released since."""
    later = list(Hold.objects.filter(placed_at__gte=erasure.created_at).order_by("placed_at"))
    if not later:
        return None
    names = {*erasure.people, *(id_digest(user_id) for ids in erasure.secrets.ids for user_id in ids)}
    return next((hold.placed_at for hold in later if not names.isdisjoint([hold.digest, *hold.people])), None)


def close_writes(erasure: Erasure) -> None:
    Marker.objects.filter(digest__in=erasure.people).update(erasing=True)


@transaction.atomic
def open_writes(erasure: Erasure) -> None:
    """Take its people's writes again, but for those whom another erasure is still removing."""
    others = Erasure.objects.filter(rounds=0).exclude(pk=erasure.pk).exclude(state=Erasure.State.DONE)
    busy = {digest for other in others if not other.waiting for digest in other.people}
    Marker.objects.filter(digest__in=set(erasure.people) - busy).update(erasing=False)
