"""Finds the accounts of someone whom a provider has signed in, and gives them the roles of their groups."""

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db.models import F

from memadmin.core.access import SYSTEM
from memadmin.core.db.locking import locked
from memadmin.core.errors import Forbidden, NotFound
from memadmin.core.validation import clean_email
from memadmin.tenants.models import IdentityProvider, Membership, SsoIdentity, Staff, Tenant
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


def find_by_address(user: SignedInUser, host: Tenant | None) -> list[Staff]:
    """Return whom the installation's provider signs in. A host's owner could catch its code, so opens only theirs."""
    if not user.email:
        raise Forbidden(UNVERIFIED, code="sso_unverified")
    by_address = Staff.objects.filter(email=user.email, memberships__isnull=False).distinct()
    ordered = by_address.order_by(F("home").asc(nulls_first=True))
    accounts = [staff for staff in ordered if not host or (staff.home and host in staff.home.lineage)]
    usable = [staff for staff in accounts if vouching.has_usable_role(staff, None)]
    if accounts:  # One that must use its tenant's provider is sent there.
        return [staff for staff in usable if not staff.home] or usable or accounts[:1]
    if host:
        advice = "Ask your admin for an invitation, or sign in where your account was made."
        message = f"Single sign-on here opens only the accounts of {host.name}, and your address has none. {advice}"
        raise Forbidden(message, code="sso_other_host")
    raise Forbidden("Your address has no role here. Ask your admin for an invitation.", code="sso_unknown")


def admit_user(provider: IdentityProvider, user: SignedInUser) -> list[Staff]:
    """Return the accounts that a tenant's provider opens for a user, with the roles that their groups give now."""
    if user.has_too_many_groups:
        raise Forbidden(TOO_MANY_GROUPS, code="sso_groups")
    with locked(get_roles_lock_path(provider.tenant), get_address_lock_path(user.email)):
        current = providers.get_by_slug(provider.slug)
        if not current.tested_at or providers.hash_client(current) != providers.hash_client(provider):
            raise Forbidden("The provider's settings have changed just now. Start again.", code="sso_state")
        if current.tenant.is_inactive:
            raise Forbidden("Your team's access is suspended. Ask whoever runs this service.", code="suspended")
        vouching.require_not_overruled(current)
        wanted = match_groups(current, user)
        accounts = find_accounts(current, user)
        if needs_account(accounts, wanted):
            accounts.append(_create_account(current, accounts[0].email if accounts else user.email))
        holders = {mapping: _choose_holder(accounts, mapping) for mapping in wanted}
        for staff in accounts:
            if SsoIdentity.objects.get_or_create(provider=current, staff=staff, subject=user.subject)[1]:
                chains.append_event(current.tenant.chain, SYSTEM.actor, Action.STAFF_SSO_LINKED, staff=staff.actor.ref)
            _sync_roles(current, staff, [mapping for mapping in wanted if holders[mapping] == staff])
    usable = [staff for staff in accounts if vouching.has_usable_role(staff, provider.tenant_id)]
    if not usable:  # Outside the transaction, so that the roles which they lost stay lost.
        raise Forbidden(_NO_ROLE, code="sso_unknown")
    return usable


def match_groups(provider: IdentityProvider, user: SignedInUser) -> list[GroupRole]:
    groups = set(map(providers.normalize_group, user.groups))
    return [mapping for mapping in providers.list_group_roles(provider) if mapping.group in groups]


def find_accounts(provider: IdentityProvider, user: SignedInUser) -> list[Staff]:
    """Return the accounts that are bound to the subject, and those with their verified address that are yet to be.

    An invitation from an app's admin makes an account for that app alone, so one user may have several.
    """
    staff = Staff.objects.select_related("home__parent__parent").order_by("home__path", "pk")
    bound = list(staff.filter(identities__provider=provider, identities__subject=user.subject))
    if not (bound or user.email):
        raise Forbidden(UNVERIFIED, code="sso_unverified")
    if user.email not in [each.email for each in bound] and Membership.objects.filter(staff__in=bound).exists():
        return bound  # Their new address may be that of a colleague's account.
    in_use = staff.filter(email=user.email, memberships__isnull=False).distinct()
    if not in_use.filter(identities__in=provider.identities.exclude(subject=user.subject)).exists():
        return bound + [each for each in in_use if each not in bound and vouching.may_vouch(provider, each)]
    if not bound:
        raise _make_other_subject_error("ask your admin to unlink it")
    return bound


def needs_account(accounts: list[Staff], wanted: list[GroupRole]) -> bool:
    return not all(any(staff.may_have_role_at(mapping.tenant) for staff in accounts) for mapping in wanted)


def _choose_holder(accounts: list[Staff], mapping: GroupRole) -> Staff:
    """Return the account for a group's role. The one that has it keeps it, since its tokens depend on that."""

    def rank(staff: Staff) -> tuple[bool, bool]:
        return staff.memberships.filter(role=mapping.role, tenant=mapping.tenant).exists(), staff.memberships.exists()

    return max((staff for staff in accounts if staff.may_have_role_at(mapping.tenant)), key=rank)


def _create_account(provider: IdentityProvider, email: str) -> Staff:
    staff, _ = Staff.objects.get_or_create(email=clean_email(email, "email"), home=provider.tenant)
    if provider.identities.filter(staff=staff).exists() or staff.memberships.exists():
        raise _make_other_subject_error("ask your admin for an invitation")
    members.reset_credentials(staff, make_password(None))  # A former member of staff may have had the address.
    return staff


def _make_other_subject_error(remedy: str) -> Forbidden:
    message = f"Your address is linked to another user at the provider. If it is yours now, {remedy}."
    return Forbidden(message, code="sso_other_subject")


def _sync_roles(provider: IdentityProvider, staff: Staff, wanted: list[GroupRole]) -> None:
    """Give and take the roles that come from groups. Those that an admin gave stay."""
    grants = {(mapping.role, mapping.tenant) for mapping in wanted}
    for role, tenant in sorted(grants, key=lambda grant: (grant[0], grant[1].pk)):
        members.add_role(SYSTEM, staff, role=role, tenant=tenant, sso_tenant=provider.tenant)
    given = staff.memberships.filter(sso_tenant=provider.tenant).select_related("tenant__parent__parent")
    lost = [membership for membership in given if (membership.role, membership.tenant) not in grants]
    members.remove_memberships(SYSTEM, lost, force=True)
    staff.refresh_from_db()
