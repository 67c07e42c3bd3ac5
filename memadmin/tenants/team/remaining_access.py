"""Finds the access that an address still has after a removal, as far as the viewer may know of it."""

from dataclasses import dataclass

from memadmin.core.access import Access, Permission, TenantPath
from memadmin.core.errors import NotFound
from memadmin.tenants.models import Membership, Staff, Tenant
from memadmin.tenants.permissions import covered
from memadmin.tenants.team import invitations, members
from memadmin.tenants.team.models import Invitation
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


@dataclass(frozen=True)
class Leftovers:
    roles: list[Membership]  # Of every account with the address.
    invitations: list[Invitation]
    # Whether the viewer can see every role that could reach here. If not, they are told so of everyone alike,
    # since an answer that depended on the address would tell them who works further up.
    complete: bool


def find(access: Access, email: str, *, here: list[TenantPath]) -> Leftovers:
    """Return the roles and invitations that `access` manages at, above or below any of these paths."""

    def reaches_here(tenant: Tenant | None) -> bool:
        parts = tenant.parts if tenant else ()
        return any(parts[: len(path)] == path[: len(parts)] for path in here)

    roles = members.memberships(access).filter(staff__email=email, staff__is_active=True)
    offers = invitations.waiting(access).filter(email=email)
    return Leftovers(
        roles=[role for role in roles if reaches_here(role.tenant)],
        invitations=[offer for offer in offers if reaches_here(offer.tenant) and not offer.expired],
        complete=access.allows(Permission.MANAGE, ()),
    )


def get_former_member(access: Access, pk: int) -> Staff:
    """Return someone who, by the audit log, lost a role that `access` manages."""
    removals = Event.objects.filter(action=Action.STAFF_REMOVED, details__staff=f"staff:{pk}")
    if not access.allows(Permission.MANAGE, ()):
        removals = removals.filter(chain__in=[tenant.chain for tenant in covered(access, Permission.MANAGE)])
    member = Staff.objects.filter(pk=pk).first() if removals.exists() else None
    if member is None:
        raise NotFound("There is no such member of staff.")
    return member
