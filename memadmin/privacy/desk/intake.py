"""Takes a request in, and keeps its file: owner, identity, deadline and denial."""

from datetime import date

from django.db import transaction
from django.utils import timezone

from memadmin.core import values
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.privacy.desk import cases, deadlines
from memadmin.privacy.desk.models import Request, today
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import Reach
from memadmin.trail.actions import Action

State = Request.State


@transaction.atomic
def raise_request(
    access: Access, tenant: Tenant, user_id: str, *, kind: str, law: str, received_on: date, note: str = ""
) -> Request:
    """Its owner is whoever raises it or, if they may not work on it, the tenant's first officer."""
    access.require(Permission.REQUEST, tenant.parts)
    user_id, note = values.clean_id(user_id, "user_id"), note.strip() and values.clean_text(note, "note")
    if received_on > max(today(), timezone.localdate()):
        raise Invalid("A request cannot be received in the future.", field="received_on")
    if kind == Request.Kind.CORRECTION and not note:
        raise Invalid("Say what is wrong, and what it should be.", field="note")
    officers = cases.officers(tenant)
    request = Request(
        tenant=tenant,
        kind=Request.Kind(kind),
        law=law,
        user_id=user_id,
        note=note,
        people=[person.digest for person in family_of(with_id(access, tenant, user_id))],
        owner=next((each for each in officers if each.actor == access.actor), officers[0] if officers else None),
        received_on=received_on,
        due_on=deadlines.due(law, received_on),
        raised_by=access.actor.ref,
    )
    cases.save(access.actor, request, Action.PRIVACY_RAISED, kind=kind, law=law, due=str(request.due_on))
    return request


def with_id(access: Access, tenant: Tenant, user_id: str) -> list[Person]:
    """Whoever has the id in the tenant. If nobody does, the id in each project and app, where they may yet turn up."""
    reach = Reach(access.within(tenant.parts), Permission.REQUEST)
    homes = (home for home in reach.tenants if home.parent)
    return directory.with_id(reach, user_id) or [directory.draft(h.project.pk, h.app_id, user_id) for h in homes]


def family_of(people: list[Person]) -> list[Person]:
    """These people and their aliases. One who is not stored yet has none."""
    return [*directory.with_aliases([each for each in people if each.pk]), *(each for each in people if not each.pk)]


@transaction.atomic
def assign(access: Access, pk: int, *, owner: str) -> None:
    request = cases.locked(access, pk, *Request.OPEN)
    if not (staff := next((each for each in cases.officers(request.tenant) if each.email == owner), None)):
        raise Invalid("The owner must be a privacy officer or an admin of this tenant.", field="owner")
    request.owner, request.reminded_on = staff, None
    cases.save(access.actor, request, Action.PRIVACY_ASSIGNED, owner=staff.actor.ref)


@transaction.atomic
def verify(access: Access, pk: int) -> None:
    """Record that the requester is who they say they are. Nothing runs before that."""
    request = cases.locked(access, pk, State.RECEIVED)
    request.state, request.verified_by, request.verified_at = State.VERIFIED, access.actor.ref, timezone.now()
    cases.save(access.actor, request, Action.PRIVACY_VERIFIED)


@transaction.atomic
def extend(access: Access, pk: int) -> None:
    request = cases.locked(access, pk, *Request.OPEN)
    if not request.extendable:
        raise Conflict("A request can be extended once, and only until its first due date.", code="not_extendable")
    request.due_on, request.extended_at = request.extended_due_on, timezone.now()
    cases.save(access.actor, request, Action.PRIVACY_EXTENDED, due=str(request.due_on))


@transaction.atomic
def deny(access: Access, pk: int, *, reason: str) -> None:
    request = cases.locked(access, pk, State.RECEIVED, State.VERIFIED)
    if reason not in Request.Denial.values:
        raise Invalid("Choose the reason for the denial.", field="reason")
    cases.end(access.actor, request, reason)
