"""Invites staff. Nothing that the inviter sees, or can do with the link, depends on accounts outside their tenant."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from memadmin.core.access import COMMAND, SYSTEM, Access, Permission
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound, Unavailable
from memadmin.core.secrets import hash_token
from memadmin.core.validation import clean_email
from memadmin.tenants import emails, security_events, suspension
from memadmin.tenants.brands import appearance, hosts
from memadmin.tenants.models import Membership, Staff, Tenant, get_parts
from memadmin.tenants.permissions import (
    get_access,
    get_acting_staff,
    get_acting_token,
    get_chain,
    get_token_access,
    select_accessible_tenants,
)
from memadmin.tenants.roles import Role
from memadmin.tenants.signin import throttle
from memadmin.tenants.sso import vouching
from memadmin.tenants.team import members
from memadmin.tenants.team.locks import get_address_lock_path, get_roles_lock_path
from memadmin.tenants.team.models import Invitation
from memadmin.trail import chains
from memadmin.trail.actions import Action

LIFETIME = timedelta(days=7)
KEPT_AFTER_EXPIRY = timedelta(days=30)
_GONE = "That invitation has been accepted or withdrawn."


@dataclass(frozen=True, repr=False)
class InvitationResult:
    invitation: Invitation
    link: str = ""  # To copy. Blank if it was mailed: then only the address's owner may ever see it.
    fault: str = ""  # Why the mail was not sent.


def invite(access: Access, tenant: Tenant | None, email: str, role: Role) -> InvitationResult:
    """Offer a role, by mail or else by a link to copy. Call it outside a transaction, since it may send mail."""
    members.require_grantable(access, role, tenant)
    email = clean_email(email, "email").lower()
    granted = Membership.objects.filter(tenant=tenant, role=role)
    holders = Staff.objects.filter(email=email, memberships__in=granted)
    if any(_can_use_role(staff, tenant) for staff in holders):
        raise Conflict("They already have that role there.", field="email")
    throttle.INVITATIONS.take(access.actor.ref)
    fault = ""
    if settings.SENDS_MAIL:
        invitation, link = _create_invitation(access, tenant, email, role, mailed=True)
        brand = appearance.get_shared_brand([tenant])
        try:
            emails.send_template(brand, email, "mail/invitation.txt", invitation=invitation, link=link)
            return InvitationResult(invitation)
        except Unavailable as failure:
            fault = str(failure)
    return InvitationResult(*_create_invitation(access, tenant, email, role, mailed=False), fault)


def list_invitations(access: Access) -> QuerySet[Invitation]:
    access.require(Permission.MANAGE)
    rows = Invitation.objects.select_related("tenant__parent__parent").order_by("email", "pk")
    if access.allows(Permission.MANAGE, ()):
        return rows
    return rows.filter(tenant__in=select_accessible_tenants(access, Permission.MANAGE))


def get_invitation(access: Access, pk: int) -> Invitation:
    if invitation := list_invitations(access).filter(pk=pk).first():
        return invitation
    raise NotFound(_GONE)


def withdraw(access: Access, invitation: Invitation) -> None:
    access.require(Permission.MANAGE, get_parts(invitation.tenant))
    with locked(get_roles_lock_path(invitation.tenant)):
        if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
            raise NotFound(_GONE)
        _record_event(access, Action.STAFF_UNINVITED, invitation)


def find_invitation(token: str) -> Invitation:
    found = Invitation.objects.filter(digest=hash_token(token)).first()
    if not (found and is_valid(found)):
        raise NotFound("This invitation has been used or withdrawn, or has expired. Ask for another.", code="bad_link")
    return found


def is_valid(invitation: Invitation) -> bool:
    """Return whether it can be accepted. That is only while its sender still has the right to send it."""
    place = get_parts(invitation.home or invitation.tenant)
    return not invitation.expired and _get_sender_access(invitation).allows(Permission.MANAGE, place)


def find_account(invitation: Invitation, visitor: Staff | None) -> Staff | None:
    """Return the account in use that would get the role. If there is none, accepting sets one up."""
    tenant = invitation.tenant
    if (
        visitor
        and visitor.email == invitation.email
        and visitor.may_have_role_at(tenant)
        and _can_use_role(visitor, tenant)
    ):
        return visitor
    return Staff.objects.filter(email=invitation.email, home=_find_home(invitation), memberships__isnull=False).first()


def accept(token: str, visitor: Staff | None, *, password: str = "") -> Staff:
    """Spend an invitation. It never changes how an account in use signs in."""
    hashed = make_password(password or None)  # Slow by design, so outside the transaction.
    invitation = find_invitation(token)
    with locked(get_roles_lock_path(invitation.tenant), get_address_lock_path(invitation.email)):
        invitation = find_invitation(token)
        staff = find_account(invitation, visitor)
        is_new = staff is None
        if staff is None:
            if not (password or vouching.find_requiring(invitation.tenant)):
                raise Invalid("Choose a password.", field="password")
            staff, _ = Staff.objects.get_or_create(email=invitation.email, home=_find_home(invitation))
            members.reset_credentials(staff, hashed)
            members.unlink_identities(SYSTEM, staff)
        members.add_role(_get_sender_access(invitation), staff, role=Role(invitation.role), tenant=invitation.tenant)
        if is_new:
            security_events.record_event(get_access(staff), Action.STAFF_PASSWORD_SET)
        invitation.delete()
        return staff


def prune_invitations() -> None:
    delete_unlocked(Invitation.objects.filter(expires_at__lt=timezone.now() - KEPT_AFTER_EXPIRY))


def _create_invitation(
    access: Access, tenant: Tenant | None, email: str, role: Role, *, mailed: bool
) -> tuple[Invitation, str]:
    # Whoever copies a link can open it too, so it leads only to an account within what they manage already.
    # So can whoever owns the host that it leads to, and a tenant's provider opens only the accounts within it.
    home = None
    owners = [hosts.find_host_owner(tenant), *(provider.tenant for provider in vouching.list_providers(tenant))]
    depth = max((len(owner.parts) for owner in owners if owner), default=0)
    if tenant and (depth or not (mailed or access.allows(Permission.MANAGE, ()))):
        candidates = tenant.lineage[max(depth - 1, 0) :]
        home = next(ancestor for ancestor in candidates if access.allows(Permission.MANAGE, ancestor.parts))
    token = secrets.token_urlsafe(32)
    with locked(get_roles_lock_path(tenant)):
        suspension.require_no_tombstone(tenant)
        Invitation.objects.filter(email=email, tenant=tenant).delete()
        invitation = Invitation.objects.create(
            digest=hash_token(token),
            email=email,
            role=role,
            tenant=tenant,
            home=home,
            issued_by=get_acting_staff(access),
            issued_with=get_acting_token(access),
            mailed=mailed,
            expires_at=timezone.now() + LIFETIME,
        )
        _record_event(access, Action.STAFF_INVITED, invitation)
        return invitation, hosts.get_tenant_url(tenant) + reverse("signin:invitation", args=[token])


def _find_home(invitation: Invitation) -> Tenant | None:
    """Return what the account is confined to. A provider that was set up since must be able to open it."""
    owners = [invitation.home, *(provider.tenant for provider in vouching.list_providers(invitation.tenant))]
    return max(owners, key=lambda owner: len(get_parts(owner)))


def _can_use_role(staff: Staff, tenant: Tenant | None) -> bool:
    """Return whether the account could sign in to a role there, also through the tenant's provider if it has one."""
    providers = vouching.list_providers(tenant)
    return not providers or any(vouching.may_vouch(provider, staff) for provider in providers)


def _get_sender_access(invitation: Invitation) -> Access:
    if invitation.issued_with:
        return get_token_access(invitation.issued_with)
    return get_access(invitation.issued_by) if invitation.issued_by else COMMAND


def _record_event(access: Access, action: Action, invitation: Invitation) -> None:
    chain = get_chain(invitation.tenant)
    chains.append_event(chain, access.actor, action, role=str(invitation.role), mailed=invitation.mailed)
