"""Sets up, requires and removes a tenant's identity provider, and maps its groups to roles."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.core import validation
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.private_network import is_allowed_private_host
from memadmin.core.secrets import decrypt, encrypt, keyed_hash
from memadmin.tenants import policies, tree
from memadmin.tenants.models import IdentityProvider, Membership, SsoIdentity, Staff, Tenant
from memadmin.tenants.permissions import get_acting_staff, select_accessible_tenants
from memadmin.tenants.roles import Role
from memadmin.tenants.sso import vouching
from memadmin.tenants.sso.oidc import OidcClient
from memadmin.tenants.team import members
from memadmin.tenants.team.locks import get_roles_lock_path
from memadmin.trail import chains
from memadmin.trail.actions import Action

SETTING = "sso"  # Its name in the audit log, and in the ledger.
MOST_GROUP_ROLES = 100
NOT_SET_UP = "Single sign-on is not set up at this address."

_ISSUER = re.compile(r"https?://[\w.-]+(:\d{1,5})?(/[\w.~%:@+/-]*)?", re.ASCII)
_GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_STOP_REQUIRING = "Stop requiring single sign-on first, or nobody could sign in."


@dataclass(frozen=True)
class GroupRole:
    group: str
    role: Role
    tenant: Tenant


def get_slug(tenant: Tenant) -> str:
    """Return a tenant's part of its addresses. It is known beforehand, since the provider asks for it first."""
    return keyed_hash("sso", tenant.pk)[:16]


def find_provider(tenant: Tenant) -> IdentityProvider | None:
    return _select_providers().filter(tenant=tenant).first()


def get_by_slug(slug: str) -> IdentityProvider:
    provider = _select_providers().filter(slug=slug).first() if slug.isascii() and slug.isalnum() else None
    if not provider:
        raise NotFound(NOT_SET_UP)
    return provider


def build_client(provider: IdentityProvider) -> OidcClient:
    claim = provider.groups_claim if provider.group_roles else ""
    return OidcClient(provider.issuer, provider.client_id, decrypt(provider.encrypted_secret), claim)


def build_test_client(provider: IdentityProvider) -> OidcClient:
    secret = decrypt(provider.encrypted_next_secret or provider.encrypted_secret)
    return OidcClient(provider.issuer, provider.client_id, secret, provider.next_groups_claim or provider.groups_claim)


def hash_client(provider: IdentityProvider) -> str:
    """Return what changes with the provider's client, so that a sign-on that began before a change cannot end."""
    waiting = (provider.encrypted_next_secret, provider.next_groups_claim)
    return keyed_hash("client", provider.pk, provider.issuer, provider.client_id, provider.encrypted_secret, *waiting)


def save_provider(
    access: Access, tenant: Tenant, *, issuer: str, client_id: str, secret: str, groups_claim: str
) -> IdentityProvider:
    """Store a tenant's provider. It contacts nobody. A blank secret keeps the one in use."""
    issuer = _clean_issuer(issuer)
    client_id = validation.clean_label(client_id, "client_id")
    groups_claim = validation.clean_label(groups_claim, "groups_claim")
    with _lock_tenant(access, tenant):
        provider = find_provider(tenant) or IdentityProvider(tenant=tenant, slug=get_slug(tenant))
        is_another = (provider.issuer, provider.client_id) != (issuer, client_id)
        if is_another and not secret:
            raise Invalid("Give the client's secret. A stored one is never sent to another client.", field="secret")
        if is_another and provider.pk:  # Another client may give the same subjects to other people.
            _release_accounts(access, provider)
            provider.tested_at = None
        provider.issuer, provider.client_id = issuer, client_id
        provider.encrypted_next_secret = encrypt(validation.clean_string(secret, "secret")) if secret else ""
        provider.next_groups_claim = "" if groups_claim == provider.groups_claim else groups_claim
        if not provider.tested_at:
            _apply_changes(provider)
        provider.save()
        _record_change(access, tenant)
    return provider


def mark_tested(access: Access, provider: IdentityProvider) -> None:
    with _lock_tenant(access, provider.tenant):
        current = _get_provider(provider.tenant)
        if hash_client(current) != hash_client(provider):
            raise Conflict("The provider's settings have changed during this test. Test them again.")
        current.tested_at = timezone.now()
        _apply_changes(current)
        current.save()
        _record_change(access, provider.tenant, tested=True)


def remove_provider(access: Access, tenant: Tenant) -> None:
    with _lock_tenant(access, tenant):
        provider = _get_provider(tenant)
        _release_accounts(access, provider)
        provider.delete()
        _record_change(access, tenant, removed=True)


def set_required(access: Access, tenant: Tenant, *, required: bool, voucher: vouching.Voucher) -> None:
    """Let the roles at and below a tenant count only in sessions from its provider. `voucher` is the actor's own."""
    with _lock_tenant(access, tenant):
        provider = _get_provider(tenant)
        if required and not provider.tested_at:
            raise Conflict("Test the provider first.", code="sso_untested")
        if required and could_lock_out(access, tenant, voucher):
            raise Conflict("Sign in through the provider first, so that this cannot lock you out.", code="sso_lockout")
        leeway = policies.ON if required else None
        policies.enforce_protection(access, tenant, "require_sso", leeway, label="Single sign-on")
        tenant.require_sso = required
        tenant.save(update_fields=["require_sso"])
        if required:  # No provider below stands in, so its groups' roles must not live on in tokens or mail.
            below = select_accessible_tenants(SYSTEM.within(tenant.parts)).exclude(pk=tenant.pk)
            members.remove_memberships(SYSTEM, list(_select_given_roles(below)), force=True)
        chains.append_event(
            tenant.chain, access.actor, Action.TENANT_UPDATED, fields=["require_sso"], required=required
        )


def could_lock_out(access: Access, tenant: Tenant, voucher: vouching.Voucher) -> bool:
    """Return whether the actor's role would stop counting, and they have yet to show that they can sign in again."""
    is_above = access.depth(Permission.MANAGE, tenant.parts) < len(tenant.parts)
    vouchers = [ancestor for ancestor in tenant.lineage if ancestor.pk == voucher]
    staff = get_acting_staff(access)
    return not (is_above or SsoIdentity.objects.filter(staff=staff, provider__tenant__in=vouchers).exists())


def list_group_roles(provider: IdentityProvider) -> list[GroupRole]:
    """Return the mappings, except those for a tenant that has been deleted."""
    tenants = Tenant.objects.filter(deleted_at=None).in_bulk([pk for _, _, pk in provider.group_roles])
    return [GroupRole(group, Role(role), tenants[pk]) for group, role, pk in provider.group_roles if pk in tenants]


def normalize_group(name: str) -> str:
    """Return a group as it is compared: exactly, except that Entra's ids have no letter case."""
    return name.lower() if _GUID.fullmatch(name) else name


def add_group_role(access: Access, tenant: Tenant, wanted: GroupRole) -> None:
    members.require_grantable(access, wanted.role, wanted.tenant)
    if tenant not in wanted.tenant.lineage:
        raise Invalid(f"This provider gives roles only within {tenant.name}.", field="tenant")
    entry = [normalize_group(validation.clean_label(wanted.group, "group")), wanted.role.value, wanted.tenant.pk]
    with _lock_tenant(access, tenant):
        provider = _get_provider(tenant)
        if entry in provider.group_roles:
            return
        if len(provider.group_roles) >= MOST_GROUP_ROLES:
            raise Invalid(f"A provider maps up to {MOST_GROUP_ROLES} groups.", field="group")
        provider.group_roles.append(entry)
        provider.save(update_fields=["group_roles"])
        _record_change(access, tenant, role=wanted.role.value, at=wanted.tenant.chain)


def remove_group_role(access: Access, tenant: Tenant, unwanted: GroupRole) -> None:
    """Remove a mapping. If no other group gives that role there, it is taken at once from all who had it this way."""
    grant = [unwanted.role.value, unwanted.tenant.pk]
    with _lock_tenant(access, tenant):
        provider = _get_provider(tenant)
        provider.group_roles = [entry for entry in provider.group_roles if entry != [unwanted.group, *grant]]
        provider.save(update_fields=["group_roles"])
        if not any(entry[1:] == grant for entry in provider.group_roles):
            given = _select_given_roles([tenant]).filter(role=unwanted.role, tenant=unwanted.tenant)
            _take_roles(access, given)
        _record_change(access, tenant, role=unwanted.role.value, at=unwanted.tenant.chain, removed=True)


def list_served(access: Access, tenant: Tenant) -> list[IdentityProvider]:
    """Return the providers whose redirect address changes with this tenant's host."""
    within = select_accessible_tenants(access.within(tenant.parts), Permission.MANAGE)
    return [
        provider
        for provider in _select_providers().filter(tenant__in=within).order_by("tenant__path")
        if not any(below.host for below in provider.tenant.lineage[len(tenant.parts) :])
    ]


def list_unvouched(access: Access, provider: IdentityProvider) -> list[Staff]:
    """Return the staff with a role in the provider's tenant whose accounts it cannot open."""
    within = select_accessible_tenants(access.within(provider.tenant.parts), Permission.MANAGE)
    staff = Staff.objects.filter(memberships__tenant__in=within).exclude(home__in=within)
    return list(staff.distinct().order_by("email"))


def _select_providers() -> QuerySet[IdentityProvider]:
    return IdentityProvider.objects.select_related("tenant__parent__parent")


def _get_provider(tenant: Tenant) -> IdentityProvider:
    provider = find_provider(tenant)
    if not provider:
        raise Conflict("This tenant has no provider. Save one first.")
    return provider


@contextmanager
def _lock_tenant(access: Access, tenant: Tenant) -> Iterator[None]:
    access.require(Permission.MANAGE, tenant.parts)
    with locked(tenant.lock_path, get_roles_lock_path(tenant)):
        tree.require_not_deleted(tenant)
        yield


def _clean_issuer(text: str) -> str:
    issuer = text.strip().removesuffix("/.well-known/openid-configuration")
    if not _ISSUER.fullmatch(issuer) or (urlsplit(issuer).scheme == "http" and not is_allowed_private_host(issuer)):
        raise Invalid("Write the issuer like https://id.example.com.", field="issuer")
    return issuer.rstrip("/")


def _apply_changes(provider: IdentityProvider) -> None:
    provider.encrypted_secret = provider.encrypted_next_secret or provider.encrypted_secret
    provider.groups_claim = provider.next_groups_claim or provider.groups_claim
    provider.encrypted_next_secret = provider.next_groups_claim = ""


def _select_given_roles(tenants: Iterable[Tenant]) -> QuerySet[Membership]:
    """Return the roles that come from groups at these tenants' providers."""
    return Membership.objects.filter(sso_tenant__in=tenants).select_related("staff", "tenant__parent__parent")


def _take_roles(access: Access, roles: Iterable[Membership]) -> None:
    """An operator may take the last admin's too, or a broken provider could never be replaced."""
    members.remove_memberships(access, list(roles), force=access.allows(Permission.MANAGE, ()))


def _release_accounts(access: Access, provider: IdentityProvider) -> None:
    """Take back the roles that the provider gave, unbind its accounts, and end their sessions but the actor's."""
    if provider.tenant.require_sso:
        raise Conflict(_STOP_REQUIRING, code="sso_required")
    _take_roles(access, _select_given_roles([provider.tenant]))
    actor = get_acting_staff(access)
    for identity in provider.identities.select_related("staff").order_by("staff"):
        members.unlink_identities(access, identity.staff, provider=provider, keep_sessions=identity.staff == actor)


def _record_change(access: Access, tenant: Tenant, **details: Any) -> None:
    chains.append_event(tenant.chain, access.actor, Action.TENANT_UPDATED, fields=[SETTING], **details)
