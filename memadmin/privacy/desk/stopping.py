"""Stops remembering people, and lifts that. It works on markers, since one who was erased has nothing else."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.local.sql import in_scopes
from memadmin.core import values
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.people import directory
from memadmin.people.models import Marker, person_digest
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import Reach
from memadmin.trail import chains
from memadmin.trail.actions import Action


def stopped(digests: Iterable[str]) -> QuerySet[Marker]:
    return Marker.objects.filter(digest__in=digests, stopped_at__isnull=False)


@transaction.atomic
def switch(access: Access, digests: Iterable[str], *, stop: bool) -> int:
    """Set or lift the stop on those of these markers that are in reach, and say how many changed."""
    reach = Reach(access, Permission.PRIVACY)
    markers = Marker.objects.filter(in_scopes(reach.scopes), digest__in=digests, stopped_at__isnull=stop)
    homes: dict[str, list[str]] = {}
    for marker in markers:
        homes.setdefault(reach.home(marker.project_id, marker.app_id).chain, []).append(marker.digest)
    for chain, people in sorted(homes.items()):
        chains.append(chain, access.actor, Action.PERSON_STOPPED if stop else Action.PERSON_RESUMED, people=people)
    return markers.update(stopped_at=timezone.now() if stop else None)


def lift(access: Access, tenant: Tenant, user_id: str) -> None:
    """Allow new memories of whoever has this id in the tenant. Data from before an erasure is still refused."""
    access.require(Permission.PRIVACY, tenant.parts)
    access, user_id = access.within(tenant.parts), values.clean_id(user_id, "user_id")
    reach = Reach(access, Permission.PRIVACY)
    places = Marker.objects.filter(in_scopes(reach.scopes)).values_list("project_id", "app_id").distinct()
    digests = [person_digest(project_id, app_id, user_id) for project_id, app_id in places]
    family = directory.with_aliases(directory.with_id(reach, user_id))
    if not switch(access, [*digests, *(person.digest for person in family)], stop=False):
        raise Invalid("Nobody with this id has asked not to be remembered there.", field="user_id")
