"""Lists, invites, changes and removes staff, and tells a token what it is."""

from ninja import Query
from typing_extensions import TypedDict

from memadmin.api.inputs import with_example
from memadmin.api.manage.auth import TokenRequest
from memadmin.api.manage.inputs import (
    CursorPageOut,
    Email,
    FieldsIn,
    InTenantIn,
    ListingIn,
    RowId,
    dump_time,
)
from memadmin.api.mem0.schemas import DoneOut
from memadmin.core.access import Permission
from memadmin.core.errors import NotFound
from memadmin.tenants.models import Invitation, Membership, Tenant
from memadmin.tenants.roles import Role
from memadmin.tenants.team import invitations, members


class InvitationIn(InTenantIn):
    email: Email
    role: Role

    model_config = with_example(tenant="acme/bot/ladle", email="sam@example.com", role="admin")


class RoleIn(FieldsIn):
    role: Role


class StaffListingIn(ListingIn):
    email: Email | None = None


class TokenOut(TypedDict):
    name: str
    prefix: str
    role: str
    tenant: str | None
    expires_at: str | None


class MembershipOut(TypedDict):
    """One role of one member of staff."""

    id: int
    email: str
    role: str
    tenant: str | None
    two_step: bool
    last_signed_in: str | None


class InvitationOut(TypedDict):
    """`state` is `pending`, `expired` or `accepted`. `link` is there once, and only if it was not mailed."""

    id: int | None
    email: str
    role: str
    tenant: str | None
    state: str
    expires_at: str | None
    link: str | None


def read_token(request: TokenRequest) -> TokenOut:
    """Check a token, and learn its role and tenant."""
    token = request.token
    return TokenOut(
        name=token.name,
        prefix=token.prefix,
        role=token.role,
        tenant=_get_path(token.tenant),
        expires_at=dump_time(token.expires_at),
    )


def list_staff(request: TokenRequest, listing: Query[StaffListingIn]) -> CursorPageOut[MembershipOut]:
    """Each role that someone holds at or below a tenant."""
    roles = members.list_memberships(listing.narrow(request, Permission.MANAGE))
    return listing.dump_page(
        roles.filter(staff__email=listing.email.lower()) if listing.email else roles, _dump_membership
    )


def change_role(request: TokenRequest, id: RowId, fields: RoleIn) -> MembershipOut:
    """Give someone another role in place of this one. The new one has another `id`."""
    held = _get_membership(request, id)
    members.change_role(request.access, held, fields.role)
    return _dump_membership(Membership.objects.get(staff=held.staff, tenant=held.tenant, role=fields.role))


def remove_role(request: TokenRequest, id: RowId) -> DoneOut:
    """Take one role away, at once. Roles that they hold elsewhere stay."""
    members.remove_memberships(request.access, [_get_membership(request, id)])
    return DoneOut(message="The role is removed.")


def invite(request: TokenRequest, fields: InvitationIn) -> InvitationOut:
    """Offer someone a role, unless they hold it or have been offered it already."""
    tenant = fields.find_tenant(request, Permission.MANAGE)
    offer = {"tenant": tenant, "role": fields.role}
    email = fields.email.lower()
    if members.list_memberships(request.access).filter(staff__email=email, **offer).exists():
        return InvitationOut(
            id=None,
            email=email,
            role=fields.role,
            tenant=_get_path(tenant),
            state="accepted",
            expires_at=None,
            link=None,
        )
    earlier = invitations.list_invitations(request.access).filter(email=email, **offer).first()
    if earlier and invitations.is_valid(earlier):
        return _dump_invitation(earlier)
    result = invitations.invite(request.access, tenant, email, fields.role)
    return _dump_invitation(result.invitation) | {"link": result.link or None}


def list_invitations(request: TokenRequest, listing: Query[ListingIn]) -> CursorPageOut[InvitationOut]:
    """The invitations that have yet to be accepted."""
    return listing.dump_page(invitations.list_invitations(listing.narrow(request, Permission.MANAGE)), _dump_invitation)


def withdraw_invitation(request: TokenRequest, id: RowId) -> DoneOut:
    """Make an invitation's link stop working."""
    invitations.withdraw(request.access, invitations.get_invitation(request.access, id))
    return DoneOut(message="The invitation is withdrawn.")


def _get_membership(request: TokenRequest, pk: int) -> Membership:
    membership = members.list_memberships(request.access).filter(pk=pk).first()
    if not membership:
        raise NotFound("There is no such role here. It may have been changed or removed.")
    return membership


def _get_path(tenant: Tenant | None) -> str | None:
    return tenant.path if tenant else None


def _dump_membership(membership: Membership) -> MembershipOut:
    staff = membership.staff
    return MembershipOut(
        id=membership.pk,
        email=staff.email,
        role=membership.role,
        tenant=_get_path(membership.tenant),
        two_step=bool(staff.encrypted_totp),
        last_signed_in=dump_time(staff.last_login),
    )


def _dump_invitation(invitation: Invitation) -> InvitationOut:
    return InvitationOut(
        id=invitation.pk,
        email=invitation.email,
        role=invitation.role,
        tenant=_get_path(invitation.tenant),
        state="pending" if invitations.is_valid(invitation) else "expired",
        expires_at=dump_time(invitation.expires_at),
        link=None,
    )
