"""Places and releases legal holds. While a hold is active, nothing of the person's is destroyed."""

from collections.abc import Collection, Iterable, Sequence

from django.db.models import Q, QuerySet
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked, require_locked
from memadmin.core.errors import Conflict, Forbidden, NotFound
from memadmin.core.unicode import compose, list_spellings
from memadmin.people import directory, lookup
from memadmin.people.models import Hold, Person, Suppression, id_digest, person_digest
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants, select_accessible_tenants
from memadmin.tenants.row_locks import lock_project_rows
from memadmin.trail import chains
from memadmin.trail.actions import Action

HELD = "This person is under a legal hold, so their data cannot be deleted. A privacy officer can release it."
ON_NOBODY = "Nobody is known here under that id, so the hold keeps nothing yet. It covers whoever gets the id later."
TOO_LATE = "Their erasure had already begun, so what it removed before the hold is gone."
FROM_ABOVE = "Someone with a higher role placed this hold, so only a role as high can release it."
DIRECT = "Agents here also call Mem0 directly. A hold cannot stop what they delete there."


def select_active_holds() -> QuerySet[Hold]:
    return Hold.objects.filter(released_at=None).select_related("tenant__parent__parent").order_by("pk")


def find_holds(people: Sequence[Person]) -> dict[str, list[Hold]]:
    """Return, by digest, the holds on each of these people who has any. A hold on one id covers all their ids."""
    if not (people and select_active_holds().exists()):  # Most often there is none, and this is far quicker to build.
        return {}
    projects = Tenant.objects.in_bulk({person.project_id for person in people})
    lineages = {tenant.pk for project in projects.values() for tenant in project.lineage}
    holds = list(select_active_holds().filter(Q(tenant__in=lineages) | Q(tenant__parent__in=list(projects))))
    mains = {person.alias_of_id or person.pk for person in people} - {None}
    relatives: dict[int, list[Person]] = {}
    for relative in Person.objects.filter(Q(pk__in=mains) | Q(alias_of__in=mains)):
        relatives.setdefault(relative.alias_of_id or relative.pk, []).append(relative)
    found: dict[str, list[Hold]] = {}
    for person in people:
        family = relatives.get(person.alias_of_id or person.pk) or [person, *directory.draft_spellings(person)]
        digests = {digest for member in family for digest in (member.digest, id_digest(member.user_id))}
        path = (*projects[person.project_id].parts, person.app_id)
        by_digest = [hold for hold in holds if hold.digest in digests]
        found[person.digest] = [hold for hold in by_digest if path[: len(hold.tenant.parts)] == hold.tenant.parts]
    return {digest: covering for digest, covering in found.items() if covering}


def find_held_digests(digests: Iterable[str]) -> set[str]:
    return set(find_holds(list(Person.objects.filter(digest__in=digests))))


def exclude_held(memories: Sequence[Memory]) -> list[Memory]:
    """Return those of the memories that no hold covers."""
    if not select_active_holds().exists():
        return list(memories)
    # Someone who has only ever reached Mem0 directly has no row yet.
    owners = {(memory.project_id, memory.app_id, memory.subject) for memory in memories if memory.subject}
    drafts = [directory.draft_person(*owner) for owner in owners]
    known = directory.find_subjects(memories)
    holds = find_holds([known.get(draft.digest, draft) for draft in drafts])
    return [memory for memory in memories if directory.get_subject_digest(memory) not in holds]


def require_no_hold(memories: Sequence[Memory]) -> None:
    """Guard an act that destroys these memories. No hold can then be placed on them until its transaction ends."""
    projects = Tenant.objects.in_bulk({memory.project_id for memory in memories})
    require_locked(*(projects[memory.project_id].get_app_lock_path(memory.app_id) for memory in memories))
    refuse_if_held(memories)


def refuse_if_held(memories: Sequence[Memory]) -> None:
    """Refuse early, outside a transaction. A hold may still be placed just afterwards."""
    if len(exclude_held(memories)) < len(memories):
        raise Conflict(HELD, code="held")


def is_being_erased(people: Sequence[Person]) -> bool:
    """Return whether an erasure of any of these people is under way."""
    return Suppression.objects.filter(digest__in=[person.digest for person in people], erasing=True).exists()


def select_visible_holds(access: Access) -> QuerySet[Hold]:
    access.require(Permission.PRIVACY)
    tenants = select_accessible_tenants(access, Permission.PRIVACY)
    return Hold.objects.filter(tenant__in=tenants).select_related("tenant__parent__parent")


def place_hold(
    access: Access,
    tenant: Tenant,
    text: str,
    *,
    reference: str,
    ticked: Collection[str] = (),
    all_apps: bool = False,
    allow_unknown: bool = False,
) -> tuple[lookup.PersonCandidates, list[Person]]:
    """Hold the people whom an id or an email address means. Return the candidates, and those of them who are held.

    People who were ticked, or found by address, are held alone. An exact id is also held wherever it turns up later.
    """
    access.require(Permission.PRIVACY, tenant.parts)
    reference = validation.clean_reference(reference, "reference")
    with locked(tenant.lock_path):
        found = lookup.find_candidates(AccessibleTenants(access.within(tenant.parts), Permission.PRIVACY), text)
        people = lookup.choose_people(found, ticked=ticked, all_apps=all_apps, allow_unknown=allow_unknown)
        if not ticked and (found.by_id or not people):
            place_on_id(access, tenant, text, reference=reference)
        for person in people:
            if ticked or person not in found.by_id:
                place_on_person(access, person.digest, reference=reference)
        return found, people


def place_on_id(access: Access, tenant: Tenant, user_id: str, *, reference: str) -> Hold:
    """Hold whoever has this id anywhere in the tenant, now or later."""
    access.require(Permission.PRIVACY, tenant.parts)
    user_id = compose(validation.clean_id(user_id, "user_id"))
    tenants = AccessibleTenants(access.within(tenant.parts), Permission.PRIVACY)
    with locked(tenant.lock_path):
        known = [person.digest for person in directory.find_by_id(tenants, user_id)]
        here = [person_digest(tenant.project.pk, tenant.app_id, user_id)] if tenant.parent else []
        return _place_hold(access, tenant, id_digest(user_id), known or here, reference)


def place_on_person(access: Access, digest: str, *, reference: str) -> Hold:
    tenants = AccessibleTenants(access, Permission.PRIVACY)
    with directory.lock_person(tenants, digest) as person:
        home = tenants.home(person.project_id, person.app_id)
        return _place_hold(access, home, person.digest, [person.digest], reference)


def release_by_id(access: Access, tenant: Tenant, user_id: str, *, reference: str, all_apps: bool = False) -> int:
    """Release the holds with this reference on the person with an id or address, and return how many there were."""
    access.require(Permission.PRIVACY, tenant.parts)
    access = access.within(tenant.parts)
    reference = validation.clean_reference(reference, "reference")
    with locked(tenant.lock_path):
        found = lookup.find_candidates(AccessibleTenants(access, Permission.PRIVACY), user_id)
        named = list(select_visible_holds(access).filter(reference=reference, released_at=None))
        covering = {
            person: set(named).intersection(find_holds([person]).get(person.digest, [])) for person in found.best
        }
        if (
            len({frozenset(holds) for holds in covering.values() if holds}) > 1
        ):  # They are held apart, so may be strangers.
            lookup.choose_people(found, all_apps=all_apps)
        on_the_id = set(map(id_digest, list_spellings(found.text)))
        holds = {hold for hold in named if hold.digest in on_the_id}.union(*covering.values())
        if not holds:
            raise NotFound(f"No hold with that reference stands on this person in {tenant.path}.")
        for hold in sorted(holds, key=lambda hold: hold.pk):
            release_hold(access, hold.pk)
        return len(holds)


def may_release(access: Access, hold: Hold) -> bool:
    return access.depth(Permission.PRIVACY, hold.tenant.parts) <= hold.placed_depth


def release_hold(access: Access, pk: int) -> None:
    hold = select_visible_holds(access).filter(pk=pk).first()
    if not hold:
        raise NotFound("There is no such hold here.")
    if not may_release(access, hold):
        raise Forbidden(FROM_ABOVE, code="set_from_above")
    with locked(hold.tenant.lock_path):
        if select_active_holds().filter(pk=pk).update(released_at=timezone.now(), released_by=access.actor.ref):
            _record_event(access, hold, Action.HOLD_RELEASED)


def _place_hold(access: Access, tenant: Tenant, digest: str, people: list[str], reference: str) -> Hold:
    fields = {"tenant": tenant, "digest": digest, "reference": validation.clean_reference(reference, "reference")}
    depth = access.depth(Permission.PRIVACY, tenant.parts)
    # The same hold from a lower role does not stand in for this one, since that role could release it.
    hold = select_active_holds().filter(**fields, placed_depth__lte=depth).first()
    if not hold:
        lock_project_rows([tenant.project.pk] if tenant.parent else [])  # Other apps' acts on them read this hold.
        hold = Hold.objects.create(**fields, people=people, placed_by=access.actor.ref, placed_depth=depth)
        _record_event(access, hold, Action.HOLD_PLACED)
    return hold


def _record_event(access: Access, hold: Hold, action: Action) -> None:
    chain = hold.tenant.chain
    chains.append_event(chain, access.actor, action, people=hold.people, hold=hold.pk, reference=hold.reference)
