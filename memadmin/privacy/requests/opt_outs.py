"""Stops remembering people, and lifts that. It works on suppressions, since an erased person has nothing else."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.querysets import in_scopes
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid
from memadmin.people import directory, lookup
from memadmin.people.models import Person, Suppression, person_digests
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail import chains
from memadmin.trail.actions import Action

_NO_STOP = "Nobody with this id or email address has asked not to be remembered there."


@dataclass(frozen=True)
class OptOut:
    """One person's wish not to be remembered."""

    digests: list[str]
    home: Tenant
    person: Person | None  # None if they were erased, or never stored.


class OptOutNotChosen(Invalid):
    """What was typed leads to several stops, or only near to some. The page offers them."""

    def __init__(self, message: str, stops: list[OptOut]) -> None:
        super().__init__(message, code="choice_needed")
        self.stops = stops


def find_stopped(digests: Iterable[str]) -> QuerySet[Suppression]:
    return Suppression.objects.filter(digest__in=digests, stopped_at__isnull=False)


def set_stopped(access: Access, digests: Iterable[str], *, stop: bool) -> int:
    """Set or lift the stop on those of these suppressions that are accessible, and return how many changed."""
    accessible = AccessibleTenants(access, Permission.PRIVACY)
    found = list(Suppression.objects.filter(in_scopes(accessible.scopes), digest__in=digests))
    suppressions = Suppression.objects.filter(digest__in=[row.digest for row in found], stopped_at__isnull=stop)
    with locked(*accessible.list_lock_paths(found)):
        digests_by_chain: dict[str, list[str]] = {}
        for suppression in suppressions:
            home = accessible.home(suppression.project_id, suppression.app_id)
            digests_by_chain.setdefault(home.chain, []).append(suppression.digest)
        action = Action.PERSON_STOPPED if stop else Action.PERSON_RESUMED
        for chain, people in sorted(digests_by_chain.items()):
            chains.append_event(chain, access.actor, action, people=people)
        return suppressions.update(stopped_at=timezone.now() if stop else None)


def lift_by_id(access: Access, tenant: Tenant, user_id: str, *, ticked: Collection[str] = ()) -> None:
    """Allow new memories of the person with this id or address. Data from before an erasure is still refused."""
    access.require(Permission.PRIVACY, tenant.parts)
    access = access.within(tenant.parts)
    accessible = AccessibleTenants(access, Permission.PRIVACY)
    with locked(tenant.lock_path):
        found = lookup.find_candidates(accessible, user_id)
        matches = [*_find_for_people(accessible, found.matches), *_find_for_id(accessible, found.text)]
        offered = matches or _find_for_people(
            accessible, found.similar or lookup.find_similar_people(accessible, found.text)
        )
        chosen = [stop for stop in offered if stop.digests[0] in ticked]
        if not offered:
            raise Invalid(_NO_STOP, field="user_id")
        if not chosen and (ticked or len(matches) != 1):
            raise OptOutNotChosen(lookup.SEVERAL if len(matches) > 1 else _NO_STOP, offered)
        set_stopped(access, [digest for stop in chosen or matches for digest in stop.digests], stop=False)


def lift_person(access: Access, digest: str) -> None:
    accessible = AccessibleTenants(access, Permission.PRIVACY)
    person = directory.get_person(accessible, digest)
    with locked(*accessible.list_lock_paths([person])):
        person = directory.get_person(accessible, digest)
        if not set_stopped(access, [member.digest for member in directory.include_aliases([person])], stop=False):
            raise Invalid("New memories of this person are allowed already.")


def _find_for_people(accessible: AccessibleTenants, people: list[Person]) -> list[OptOut]:
    stops = []
    for person in people:
        digests = [member.digest for member in directory.include_aliases([person])]
        if find_stopped(digests).exists():
            stops.append(OptOut(digests, accessible.home(person.project_id, person.app_id), person))
    return stops


def _find_for_id(accessible: AccessibleTenants, user_id: str) -> list[OptOut]:
    """Return the stops on an id where nobody is listed under it. Those that one act made count as one."""
    places = Suppression.objects.filter(in_scopes(accessible.scopes)).values_list("project_id", "app_id").distinct()
    digests = [digest for project_id, app_id in places for digest in person_digests(project_id, app_id, user_id)]
    listed = Person.objects.filter(digest__in=digests).values("digest")
    stops: dict[datetime | None, OptOut] = {}
    times: dict[tuple[int, str], datetime | None] = {}  # By place, where each spelling may have a stop of its own.
    for suppression in find_stopped(digests).exclude(digest__in=listed).order_by("project_id", "app_id", "stopped_at"):
        stopped_at = times.setdefault((suppression.project_id, suppression.app_id), suppression.stopped_at)
        home = accessible.home(suppression.project_id, suppression.app_id)
        stops.setdefault(stopped_at, OptOut([], home, None)).digests.append(suppression.digest)
    return list(stops.values())
