"""Finds the account of someone whom a provider has signed in, and gives it the roles of their groups."""

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db.models import F

from memadmin.core.access import SYSTEM
from memadmin.core.db.locking import locked
from memadmin.core.errors import Forbidden, NotFound
from memadmin.core.validation import clean_email
from memadmin.tenants.models import IdentityProvider, SsoIdentity, Staff, Tenant
from memadmin.tenants.sso import providers, vouching
from memadmin.tenants.sso.oidc import OidcClient, SignedInUser
from memadmin.tenants.sso.providers import GroupRole
from memadmin.tenants.team import members
from memadmin.tenants.team.locks import get_address_lock_path, get_roles_lock_path
from memadmin.trail import chains
from memadmin.trail.actions import Action

UNVERIFIED = "The provider has not verified your email address."
TOO_MANY_GROUPS = (
    "The provider sent none of your groups, since you are in too many. "
    "An admin can have it send only the groups that are assigned to this application."
)
_NO_ROLE = "You have no role here. Ask your admin for an invitation."


def build_installation_client() -> OidcClient:
    if not settings.OIDC_ISSUER:
        raise NotFound("Single sign-on is not set up here.")
    return OidcClient(settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET, trusted=True)


def find_by_address(user: SignedInUser, host: Tenant | None) -> Staff:
    """Return whom the installation's provider signs in. A host's owner could catch its code, so opens only theirs."""
    if not user.email:
        raise Forbidden(UNVERIFIED, code="sso_unverified")
    accounts = Staff.objects.filter(email=user.email, memberships__isnull=False)
    for staff in accounts.order_by(F("home").asc(nulls_first=True)):
        if not host or (staff.home and host in staff.home.lineage):
            return staff
    if host:
        advice = "Ask your admin for an invitation, or sign in where your account was made."
        message = f"Single sign-on here opens only the accounts of {host.name}, and your address has none. {advice}"
        raise Forbidden(message, code="sso_other_host")
    raise Forbidden("Your address has no role here. Ask your admin for an invitation.", code="sso_unknown")


def admit_user(provider: IdentityProvider, user: SignedInUser) -> Staff:
    """Return whom a tenant's provider signs in, with the roles that their groups give now."""
    if user.has_too_many_groups:
        raise Forbidden(TOO_MANY_GROUPS, code="sso_groups")
    with locked(get_roles_lock_path(provider.tenant), get_address_lock_path(user.email)):
        current = providers.get_by_slug(provider.slug)
        if not current.tested_at or providers.hash_client(current) != providers.hash_client(provider):
            raise Forbidden("The provider's settings have changed just now. Start again.", code="sso_state")
        if current.tenant.is_inactive:
            raise Forbidden("Your team's access is suspended. Ask whoever runs this service.", code="suspended")
        wanted = match_groups(current, user)
        staff = find_account(current, user) or _create_account(current, user, wanted)
        if SsoIdentity.objects.get_or_create(provider=current, staff=staff, subject=user.subject)[1]:
            chains.append_event(current.tenant.chain, SYSTEM.actor, Action.STAFF_SSO_LINKED, staff=staff.actor.ref)
        _sync_roles(current, staff, wanted)
    if not staff.memberships.exists():  # Outside the transaction, so that the roles which they lost stay lost.
        raise Forbidden(_NO_ROLE, code="sso_unknown")
    return staff


def match_groups(provider: IdentityProvider, user: SignedInUser) -> list[GroupRole]:
    groups = set(map(providers.normalize_group, user.groups))
    return [mapping for mapping in providers.list_group_roles(provider) if mapping.group in groups]


def find_account(provider: IdentityProvider, user: SignedInUser) -> Staff | None:
    """Return the account that is bound to the subject or, the first time, the one that has their verified address."""
    identity = provider.identities.filter(subject=user.subject).first()
    if identity:
        return identity.staff
    if not user.email:
        raise Forbidden(UNVERIFIED, code="sso_unverified")
    by_address = Staff.objects.filter(email=user.email).select_related("home__parent__parent").order_by("home__path")
    accounts = [staff for staff in by_address if vouching.may_vouch(provider, staff)]
    if provider.identities.filter(staff__in=accounts).exists():
        advice = "If the address is yours now, ask your admin to unlink it, or for an invitation."
        raise Forbidden(f"Your address is linked to another user at the provider. {advice}", code="sso_other_subject")
    return next((staff for staff in accounts if staff.memberships.exists()), None)


def _create_account(provider: IdentityProvider, user: SignedInUser, wanted: list[GroupRole]) -> Staff:
    if not wanted:
        raise Forbidden(_NO_ROLE, code="sso_unknown")
    staff, _ = Staff.objects.get_or_create(email=clean_email(user.email, "email"), home=provider.tenant)
    members.reset_credentials(staff, make_password(None))  # A former member of staff may have had the address.
    return staff


def _sync_roles(provider: IdentityProvider, staff: Staff, wanted: list[GroupRole]) -> None:
    """Give and take the roles that come from groups. Those that an admin gave stay."""
    grants = {(mapping.role, mapping.tenant) for mapping in wanted if staff.may_have_role_at(mapping.tenant)}
    for role, tenant in sorted(grants, key=lambda grant: (grant[0], grant[1].pk)):
        members.add_role(SYSTEM, staff, role=role, tenant=tenant, sso_tenant=provider.tenant)
    given = staff.memberships.filter(sso_tenant=provider.tenant).select_related("tenant__parent__parent")
    lost = [membership for membership in given if (membership.role, membership.tenant) not in grants]
    members.remove_memberships(SYSTEM, lost, force=True)
    staff.refresh_from_db()
