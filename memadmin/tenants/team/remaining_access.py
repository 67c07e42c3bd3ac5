"""Finds the access that an address still has after a removal, as far as the viewer may know of it."""

from dataclasses import dataclass

from memadmin.core.access import Access, Permission, TenantPath, paths_overlap
from memadmin.core.errors import NotFound
from memadmin.tenants.models import Membership, Staff, Tenant, get_parts
from memadmin.tenants.permissions import list_accessible_tenants
from memadmin.tenants.team import invitations, members
from memadmin.tenants.team.models import Invitation
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


@dataclass(frozen=True)
class RemainingAccess:
    roles: list[Membership]  # Of every account with the address.
    invitations: list[Invitation]
    # Whether the viewer can see every role that could apply here. If not, they are told so of everyone alike,
    # since an answer that depended on the address would tell them who works further up.
    complete: bool


def find_remaining_access(access: Access, email: str, *, paths: list[TenantPath]) -> RemainingAccess:
    """Return the roles and invitations that `access` manages at, above or below any of these paths."""

    def overlaps(tenant: Tenant | None) -> bool:
        return any(paths_overlap(get_parts(tenant), path) for path in paths)

    roles = members.list_memberships(access).filter(staff__email=email, staff__is_active=True)
    pending = invitations.list_invitations(access).filter(email=email)
    return RemainingAccess(
        roles=[role for role in roles if overlaps(role.tenant)],
        invitations=[invitation for invitation in pending if overlaps(invitation.tenant) and not invitation.expired],
        complete=access.allows(Permission.MANAGE, ()),
    )


def get_former_member(access: Access, pk: int) -> Staff:
    """Return someone who, by the audit log, lost a role that `access` manages."""
    removals = Event.objects.filter(action=Action.STAFF_REMOVED, details__staff=f"staff:{pk}")
    if not access.allows(Permission.MANAGE, ()):
        managed = list_accessible_tenants(access, Permission.MANAGE)
        removals = removals.filter(chain__in=[tenant.chain for tenant in managed])
    member = Staff.objects.filter(pk=pk).first() if removals.exists() else None
    if member is None:
        raise NotFound("There is no such member of staff.")
    return member
