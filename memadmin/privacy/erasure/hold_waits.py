"""A legal hold placed after an erasure began makes it wait. Meanwhile, writes for its people are accepted."""

from datetime import datetime

from memadmin.core.db.locking import LockPath, locked
from memadmin.people import legal_holds
from memadmin.people.models import Hold, Suppression, id_digest
from memadmin.privacy.erasure.models import Erasure
from memadmin.tenants.models import Tenant


def is_held(erasure: Erasure) -> bool:
    """Return whether one of the erasure's people is under a legal hold. They are listed until its first round ends."""
    return bool(legal_holds.find_held_digests(erasure.people))


def get_unblock_time(erasure: Erasure) -> datetime | None:
    """Return when a hold first unblocked writes for the erasure's people, even if it has been released since."""
    if erasure.everyone:
        return None
    # After a restore, an erasure may also have to wait for a hold that is older than itself.
    holds = Hold.objects.exclude(released_at__lte=erasure.created_at).select_related("tenant__parent__parent")
    for hold in holds.order_by("placed_at"):
        if _applies_to(hold, erasure):
            return max(hold.placed_at, erasure.created_at)
    return None


def list_lock_paths(erasure: Erasure) -> set[LockPath]:
    """Return what a transaction locks to act on all of an erasure's people."""
    if erasure.everyone:
        return {erasure.tenant.lock_path}
    projects = Tenant.objects.in_bulk({project_id for project_id, _ in erasure.places})
    return {projects[project_id].get_app_lock_path(app_id) for project_id, app_id in erasure.places}


def block_writes(erasure: Erasure) -> None:
    with locked(*list_lock_paths(erasure)):
        Suppression.objects.filter(digest__in=erasure.people).update(erasing=True)


def unblock_writes(erasure: Erasure) -> None:
    """Accept writes for the erasure's people again, except for those whom another erasure is still removing."""
    with locked(*list_lock_paths(erasure)):
        others = _list_other_unfinished(erasure)
        still_erasing = {digest for other in others if not other.waiting for digest in other.people}
        Suppression.objects.filter(digest__in=set(erasure.people) - still_erasing).update(erasing=False)


def keep_hidden(erasure: Erasure) -> None:
    """Go on hiding the older memories of the erasure's people once their writes are accepted again."""
    with locked(*list_lock_paths(erasure)):
        Suppression.objects.filter(digest__in=erasure.people).update(unserved=True)


def stop_hiding(erasure: Erasure) -> None:
    """Record that nothing old is left of the erasure's people, except of those for whom another erasure waits."""
    with locked(*list_lock_paths(erasure)):
        awaited = {digest for other in _list_other_unfinished(erasure) for digest in other.people}
        Suppression.objects.filter(digest__in=set(erasure.people) - awaited).update(unserved=False)


def _list_other_unfinished(erasure: Erasure) -> list[Erasure]:
    states = set(Erasure.State) - {Erasure.State.DONE}
    return list(Erasure.objects.filter(state__in=states, rounds=0).exclude(pk=erasure.pk))


def _applies_to(hold: Hold, erasure: Erasure) -> bool:
    if not {hold.digest, *hold.people}.isdisjoint(erasure.people):
        return True
    for (project_id, app_id), ids in zip(erasure.places, erasure.secrets.ids, strict=True):
        if hold.digest in map(id_digest, ids):
            place = (*Tenant.objects.get(pk=project_id).parts, app_id)
            if place[: len(hold.tenant.parts)] == hold.tenant.parts:
                return True
    return False
