"""Decides which roles count in a session, by who vouched for it.

A session's voucher is the key of the tenant whose provider began it, `RECOVERY` for an operator's sign-in link, and
None for a password or the installation's provider.
"""

from memadmin.core.access import TenantPath, paths_overlap
from memadmin.core.errors import Forbidden
from memadmin.tenants.models import IdentityProvider, Membership, Staff, Tenant, get_parts

Voucher = int | None
RECOVERY = 0
SESSION_KEY = "voucher"


def counts_in_session(membership: Membership, voucher: Voucher) -> bool:
    if voucher == RECOVERY or not membership.tenant:
        return True
    if membership.sso_tenant_id and membership.sso_tenant_id != voucher:
        return False
    requiring = find_requiring(membership.tenant)
    return not requiring or voucher in [tenant.pk for tenant in requiring.lineage]


def find_requiring(tenant: Tenant | None) -> Tenant | None:
    """Return the highest tenant, at or above this one, that requires its provider. No provider below stands in."""
    return next((ancestor for ancestor in (tenant.lineage if tenant else []) if ancestor.require_sso), None)


def has_usable_role(staff: Staff, voucher: Voucher) -> bool:
    return any(counts_in_session(role, voucher) for role in staff.memberships.select_related("tenant__parent__parent"))


def require_not_overruled(provider: IdentityProvider) -> None:
    requiring = find_requiring(provider.tenant.parent)
    if requiring:
        raise Forbidden(f"{requiring.name} requires its own provider. Sign in through that one.", code="sso_overruled")


def find_needed_provider(staff: Staff, voucher: Voucher, path: TenantPath = ()) -> IdentityProvider | None:
    """Return where they must sign in, if they have roles at `path` and none of them counts in such a session."""
    roles = staff.memberships.select_related("tenant__parent__parent").order_by("pk")
    memberships = [role for role in roles if paths_overlap(get_parts(role.tenant), path)]
    if not memberships or any(counts_in_session(membership, voucher) for membership in memberships):
        return None
    requiring = find_requiring(memberships[0].tenant)
    return IdentityProvider.objects.filter(tenant=requiring.pk if requiring else memberships[0].sso_tenant_id).first()


def list_providers(tenant: Tenant | None) -> list[IdentityProvider]:
    """Return the tested providers that can sign a tenant's staff in, the nearest first."""
    requiring = find_requiring(tenant)
    lineage = requiring.lineage if requiring else tenant.lineage if tenant else []
    providers = IdentityProvider.objects.filter(tenant__in=lineage).exclude(tested_at=None)
    return list(providers.select_related("tenant__parent__parent").order_by("-tenant__path"))


def may_vouch(provider: IdentityProvider, staff: Staff) -> bool:
    """Return whether the account is confined to the provider's tenant, whose admins could reset it anyway."""
    return staff.home is not None and provider.tenant in staff.home.lineage
