"""Grants, changes and removes staff roles."""

import secrets

from django.contrib.auth.hashers import make_password
from django.db.models import QuerySet

from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.locking import locked, require_locked
from memadmin.core.errors import Conflict, Forbidden, Invalid, NotFound
from memadmin.core.validation import clean_email
from memadmin.tenants import security_events, suspension
from memadmin.tenants.models import IdentityProvider, Membership, SsoIdentity, Staff, Tenant, get_parts
from memadmin.tenants.permissions import get_access, get_chain, select_accessible_tenants
from memadmin.tenants.roles import PERMISSIONS, Role
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.locks import get_address_lock_path, get_roles_lock_path, lock_accounts
from memadmin.tenants.team.models import Invitation
from memadmin.trail import chains
from memadmin.trail.actions import Action


def require_grantable(access: Access, role: Role, tenant: Tenant | None) -> None:
    """Refuse to grant a role that has more permissions than the actor does."""
    if role == Role.OPERATOR and tenant:
        raise Invalid("An operator runs the whole installation, so takes no tenant. For one tenant, use `admin`.")
    if role != Role.OPERATOR and not tenant:
        raise Invalid(f"The role `{role}` applies at a tenant. Name one.")
    for permission in (Permission.MANAGE, *PERMISSIONS[role]):
        access.require(permission, get_parts(tenant))


def grant_role(access: Access, email: str, *, role: Role, tenant: Tenant | None) -> Staff:
    """Give an address a role, creating its account, with no password, if it has none. Tenants' admins invite."""
    require_grantable(access, role, tenant)
    access.require(Permission.MANAGE, ())
    email = clean_email(email, "email").lower()
    with locked(get_roles_lock_path(tenant), get_address_lock_path(email)):
        staff, _ = Staff.objects.get_or_create(email=email, home=None, defaults={"password": make_password(None)})
        add_role(access, staff, role=role, tenant=tenant)
        return staff


def add_role(
    access: Access, staff: Staff, *, role: Role, tenant: Tenant | None, sso_tenant: Tenant | None = None
) -> None:
    """Give an account a role. One that came from a group passes to the admin, or the provider, that gives it next."""
    require_grantable(access, role, tenant)
    if staff.home and not staff.may_have_role_at(tenant):
        reason = f"Only the admins of {staff.home.name} vouch for this account, so it has roles there alone."
        raise Conflict(f"{reason} Send an invitation instead.")
    with locked(get_roles_lock_path(tenant)):
        suspension.require_no_tombstone(tenant)
        defaults = {"sso_tenant": sso_tenant}
        membership, created = Membership.objects.get_or_create(defaults, staff=staff, tenant=tenant, role=role)
        passes_on = membership.sso_tenant not in (None, sso_tenant)
        if passes_on:
            Membership.objects.filter(pk=membership.pk).update(sso_tenant=sso_tenant)
        if created or passes_on:
            _record_event(access, Action.STAFF_GRANTED, membership)


def change_role(access: Access, membership: Membership, role: Role) -> None:
    if role == membership.role:
        return
    with locked(get_roles_lock_path(membership.tenant)):
        if not Membership.objects.filter(pk=membership.pk).exists():
            raise Conflict("That role has been changed or removed since you opened this page.")
        add_role(access, membership.staff, role=role, tenant=membership.tenant)
        remove_memberships(access, [membership])


def remove_roles(access: Access, staff: Staff, *, tenant: Tenant | None, force: bool = False) -> int:
    """Remove someone's roles at and below a tenant, or all that `access` manages, and return how many there were."""
    with locked(get_roles_lock_path(tenant)):
        roles = list(list_memberships(access.within(get_parts(tenant))).filter(staff=staff))
        remove_memberships(access, roles, force=force)
        return len(roles)


def remove_memberships(access: Access, roles: list[Membership], *, force: bool = False) -> None:
    """Remove roles. Each request reads them afresh, so this applies at once. `force` lets a tenant's last admin go."""
    if force:
        access.require(Permission.MANAGE, ())
    with locked(*(get_roles_lock_path(membership.tenant) for membership in roles)):
        lock_accounts(membership.staff for membership in roles)
        for membership in roles:
            access.require(Permission.MANAGE, get_parts(membership.tenant))
            if membership.role == Role.OPERATOR or (membership.role == Role.ADMIN and not force):
                _require_successor(access, membership, roles)
        for membership in roles:
            if Membership.objects.filter(pk=membership.pk).delete()[0]:
                _record_event(access, Action.STAFF_REMOVED, membership)
                _revoke_links_and_sessions(access, membership)


def end_sessions(staff: Staff) -> None:
    staff.session_salt = secrets.token_hex(16)
    staff.save(update_fields=["session_salt"])


def reset_credentials(staff: Staff, hashed_password: str) -> None:
    """Hand an account with no role to whoever has its address now. Call it inside a transaction."""
    staff.password = hashed_password
    staff.encrypted_totp = ""
    staff.recovery_digests = []
    staff.save(update_fields=["password", "encrypted_totp", "recovery_digests"])


def unlink_identities(
    access: Access, staff: Staff, *, provider: IdentityProvider | None = None, keep_sessions: bool = False
) -> None:
    """Unbind an account from a provider, or from each one that the actor manages. Its address then binds it anew."""
    with locked():
        lock_accounts([staff])
        identities = list_identities(access, staff)
        for identity in identities.filter(provider=provider) if provider else identities:
            identity.delete()
            chain = identity.provider.tenant.chain
            chains.append_event(chain, access.actor, Action.STAFF_SSO_UNLINKED, staff=staff.actor.ref)
            if not keep_sessions:
                end_sessions(staff)


def list_identities(access: Access, staff: Staff) -> QuerySet[SsoIdentity]:
    managed = select_accessible_tenants(access, Permission.MANAGE)
    return staff.identities.filter(provider__tenant__in=managed).select_related("provider__tenant")


@locked()
def sign_out_elsewhere(staff: Staff) -> None:
    end_sessions(staff)
    security_events.record_event(get_access(staff), Action.STAFF_SESSIONS_ENDED)


def list_memberships(access: Access, permission: Permission = Permission.MANAGE) -> QuerySet[Membership]:
    access.require(permission)
    rows = Membership.objects.select_related("staff__home", "tenant__parent__parent")
    if not access.allows(permission, ()):
        rows = rows.filter(tenant__in=select_accessible_tenants(access, permission))
    return rows.order_by("staff__email", "staff", "tenant__path", "role")


def get_member(access: Access, pk: int) -> tuple[Staff, list[Membership]]:
    """Return someone, with those of their roles that `access` manages."""
    roles = list(list_memberships(access).filter(staff=pk))
    if not roles:
        raise NotFound("There is no such member of staff.")
    return roles[0].staff, roles


def list_accounts(access: Access, email: str) -> list[Staff]:
    access.require(Permission.MANAGE, ())
    accounts = list(Staff.objects.filter(email=clean_email(email, "email").lower()).select_related("home"))
    if not accounts:
        raise NotFound("No staff member has that email address. Add one with `memadmin staff add`.")
    return accounts


def get_staff(access: Access, email: str, *, tenant: Tenant | None = None) -> Staff:
    """Return an address's main or only account. With a tenant, it is the one that has a role there, and is nearest."""
    accounts = list_accounts(access, email)
    if tenant:
        roles = list_memberships(access.within(tenant.parts)).filter(staff__in=accounts)
        if not roles:
            raise NotFound("They have no role there.")
        return max((role.staff for role in roles), key=lambda staff: len(get_parts(staff.home)))
    first, *others = [staff for staff in accounts if not staff.home] or accounts
    if others:
        raise Conflict("That address has accounts in several tenants. Name one with --at.")
    return first


def may_reset(access: Access, staff: Staff) -> bool:
    """Return whether the actor manages every tenant that the account could have a role in, since a reset opens all."""
    return access.allows(Permission.MANAGE, get_parts(staff.home))


def require_may_reset(access: Access, staff: Staff) -> None:
    if not may_reset(access, staff):
        raise Forbidden("You may not reset this account. An operator can.", code="not_keeper")


def _require_successor(access: Access, leaving: Membership, removed: list[Membership]) -> None:
    """Refuse to remove the last admin or operator. An admin further up counts only if the actor can see them."""
    require_locked(get_roles_lock_path(leaving.tenant))
    peers = Membership.objects.filter(role=leaving.role, staff__is_active=True)
    tenant = leaving.tenant
    if tenant:
        managed = [node for node in tenant.lineage if access.allows(Permission.MANAGE, node.parts)]
        peers = peers.filter(tenant__in=managed)
    if not set(peers) - set(removed):
        title = f"admin of {tenant.name}" if tenant else "operator"
        raise Conflict(f"That is the last {title}. Add another one first.", code="last_admin")


def _revoke_links_and_sessions(access: Access, removed: Membership) -> None:
    staff = removed.staff
    SignInLink.objects.filter(staff=staff).delete()
    received = Invitation.objects.filter(email=staff.email)
    if removed.tenant:
        received = received.filter(tenant__in=select_accessible_tenants(access.within(removed.tenant.parts)))
    if not (removed.sso_tenant_id and access.actor == SYSTEM.actor):  # No admin has turned against them.
        received.delete()
    if removed.role in (Role.ADMIN, Role.OPERATOR):  # They may have kept a copy of any link that they made.
        SignInLink.objects.filter(issued_by=staff).delete()
        managed = {role.tenant for role in staff.memberships.filter(role__in=[Role.ADMIN, Role.OPERATOR])}
        for invitation in Invitation.objects.filter(issued_by=staff):
            tenant = invitation.home or invitation.tenant
            if managed.isdisjoint([None, *(tenant.lineage if tenant else [])]):
                invitation.delete()
    if not staff.memberships.exists():
        end_sessions(staff)


def _record_event(access: Access, action: Action, membership: Membership) -> None:
    chain = get_chain(membership.tenant)
    chains.append_event(chain, access.actor, action, staff=membership.staff.actor.ref, role=str(membership.role))
