"""Finds requests, and writes what happens to them in the audit log."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from django.db.models import Case, Q, QuerySet, When
from django.utils import timezone

from memadmin.core.access import Access, Actor, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, NotFound
from memadmin.people import directory, legal_holds
from memadmin.people.models import Hold, Person
from memadmin.privacy.requests import anonymization
from memadmin.privacy.requests.models import SOON, PrivacyRequest, get_utc_today
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.tenants.roles import PERMISSIONS, Role
from memadmin.trail import chains
from memadmin.trail.actions import Action

State = PrivacyRequest.State
# Each is told of a request that was closed or denied, in that transaction.
ENDING_HOOKS: list[Callable[[PrivacyRequest], None]] = []

_WHY_NOT: dict[str, str] = {
    State.RECEIVED: "Their identity must be verified first.",
    State.VERIFIED: "Their identity is verified, and the request has yet to be carried out.",
    State.RUNNING: "This request is already being carried out.",
    State.CLOSED: "This request is closed.",
    State.DENIED: "This request was denied.",
}


def get_visible_requests(access: Access, permission: Permission = Permission.PRIVACY) -> QuerySet[PrivacyRequest]:
    access.require(permission)
    found = PrivacyRequest.objects.filter(tenant__in=select_accessible_tenants(access, permission))
    return found.select_related("tenant__parent__parent", "owner")


def get_lists(access: Access) -> dict[str, QuerySet[PrivacyRequest]]:
    """Return the lists of requests by name. Open ones come most urgent first, and ended ones latest first."""
    waiting = get_visible_requests(access).filter(state__in=PrivacyRequest.OPEN).order_by("due_on", "pk")
    return {
        "open": waiting,
        "soon": waiting.filter(due_on__range=(get_utc_today(), get_utc_today() + SOON)),
        "overdue": waiting.filter(due_on__lt=get_utc_today()),
        "ended": get_visible_requests(access).exclude(state__in=PrivacyRequest.OPEN).order_by("-closed_at", "pk"),
    }


def list_open_for_person(access: Access, person: Person) -> list[PrivacyRequest]:
    waiting = get_visible_requests(access, Permission.REQUEST).filter(state__in=PrivacyRequest.OPEN).order_by("due_on")
    digests = {member.digest for member in directory.include_aliases([person])}
    return [request for request in waiting if not digests.isdisjoint(request.chosen or request.people)]


def get_request(access: Access, pk: int) -> PrivacyRequest:
    request = get_visible_requests(access).filter(pk=pk).first()
    if not request:
        raise NotFound("There is no such request here.")
    return request


def lock_tenant_of(access: Access, pk: int) -> AbstractContextManager[None]:
    """Return a transaction in which nobody whom the request may be about is stored, linked, held or erased."""
    return locked(get_request(access, pk).tenant.lock_path)


def lock_request(access: Access, pk: int, *states: str) -> PrivacyRequest:
    """Lock and return the request, or refuse if it is not in one of these states. Call it inside a transaction."""
    request = PrivacyRequest.objects.select_for_update(no_key=True).get(pk=get_request(access, pk).pk)
    if request.state not in states:
        raise Conflict(_WHY_NOT[request.state], code="wrong_state")
    return request


def save_request(actor: Actor, request: PrivacyRequest, action: Action, **details: Any) -> None:
    request.check_at = timezone.now() if request.runs_as and request.is_open else None
    request.save()
    chain = request.tenant.chain
    chains.append_event(chain, actor, action, people=request.people, reference=request.reference, **details)


def end_request(actor: Actor, request: PrivacyRequest, denial: str = "") -> None:
    request.state = State.DENIED if denial else State.CLOSED
    request.denial = denial
    request.closed_by = actor.ref
    request.closed_at = timezone.now()
    request.sealed_terms = ""
    if anonymization.may_be_of_someone_erased(request) and not legal_holds.find_held_digests(request.people):
        request.blank()  # No later erasure would come for its note.
    action = Action.PRIVACY_DENIED if denial else Action.PRIVACY_CLOSED
    save_request(actor, request, action, reason=denial, late=request.closed_late or None)
    for hook in ENDING_HOOKS:
        hook(request)


def close_erased(actor: Actor, erasure_id: int) -> None:
    """Close the request behind an erasure that is now verified. Call it inside a transaction."""
    for request in PrivacyRequest.objects.select_for_update(no_key=True).filter(
        erasure=erasure_id, state=State.RUNNING
    ):
        end_request(actor, request)


@locked()
def record_shown(access: Access, action: Action, rows: Iterable[PrivacyRequest | Hold]) -> None:
    shown: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        shown[row.tenant.chain].update(row.people)
    for chain in sorted(shown):
        chains.append_event(chain, access.actor, action, people=shown[chain])


def list_officers(tenant: Tenant) -> list[Staff]:
    """Return who may work on the tenant's requests: its privacy officers, then its admins, then the operators."""
    roles = [role for role, permissions in PERMISSIONS.items() if Permission.PRIVACY in permissions]
    has_membership = Q(memberships__tenant__in=tenant.lineage) | Q(memberships__role=Role.OPERATOR)
    found = Staff.objects.filter(has_membership, is_active=True, memberships__role__in=roles)
    rank = Case(*(When(memberships__role=role, then=number) for number, role in enumerate(roles)))
    return list(dict.fromkeys(found.annotate(rank=rank).order_by("rank", "email")))
