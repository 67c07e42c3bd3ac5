"""Grants and removes staff roles."""

from django.contrib.auth.hashers import make_password
from django.db import transaction

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.values import clean_email
from memadmin.tenants.models import Membership, Staff, Tenant
from memadmin.tenants.reach import covered
from memadmin.tenants.roles import Role
from memadmin.trail import chains
from memadmin.trail.actions import Action


@transaction.atomic
def grant_role(access: Access, email: str, *, role: Role, tenant: Tenant | None) -> Staff:
    """Give someone a role, creating their account, with no password, if they have none."""
    if role == Role.OPERATOR and tenant:
        raise Invalid("An operator runs the whole installation, so takes no tenant. For one tenant, use `admin`.")
    if role != Role.OPERATOR and not tenant:
        raise Invalid(f"The role `{role}` is held at a tenant. Name one with --at.")
    access.require(Permission.MANAGE, tenant.parts if tenant else ())
    staff, _ = Staff.objects.get_or_create(
        email=clean_email(email, "email").lower(), defaults={"password": make_password(None)}
    )
    membership, created = Membership.objects.get_or_create(staff=staff, tenant=tenant, role=role)
    if created:
        _record(access, Action.STAFF_GRANTED, membership)
    return staff


@transaction.atomic
def remove_roles(access: Access, staff: Staff, *, tenant: Tenant | None) -> int:
    """Take away someone's roles at and below a tenant, or everywhere, and say how many there were."""
    path = tenant.parts if tenant else ()
    access.require(Permission.MANAGE, path)
    held = [membership for membership in memberships(access.within(path)) if membership.staff == staff]
    others = Membership.objects.filter(role=Role.OPERATOR).exclude(staff=staff)
    if any(membership.role == Role.OPERATOR for membership in held) and not others.exists():
        raise Conflict("That is the last operator. Add another one first.")
    for membership in held:
        _record(access, Action.STAFF_REMOVED, membership)
        membership.delete()
    return len(held)


def memberships(access: Access) -> list[Membership]:
    access.require(Permission.MANAGE)
    rows = Membership.objects.select_related("staff", "tenant").order_by("staff__email", "tenant__path")
    if not access.allows(Permission.MANAGE, ()):
        rows = rows.filter(tenant__in=covered(access, Permission.MANAGE))
    return list(rows)


def get_staff(access: Access, email: str) -> Staff:
    access.require(Permission.MANAGE, ())
    if staff := Staff.objects.filter(email=clean_email(email, "email").lower()).first():
        return staff
    raise NotFound("No staff member has that email address. Add one with `memadmin staff add`.")


def _record(access: Access, action: Action, membership: Membership) -> None:
    chain = membership.tenant.chain if membership.tenant else chains.INSTALLATION
    chains.append(chain, access.actor, action, staff=membership.staff.actor.ref, role=str(membership.role))
