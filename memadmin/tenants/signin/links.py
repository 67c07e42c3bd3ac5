"""Single-use links: they sign a staff member in, reset a password, or create the first operator."""

import secrets
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.secrets import hash_token
from memadmin.tenants import security_events
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access, get_acting_staff
from memadmin.tenants.roles import Role
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.members import grant_role, require_may_reset
from memadmin.trail.actions import Action

LIFETIME = timedelta(hours=24)
MAILED_LIFETIME = timedelta(hours=1)


@transaction.atomic
def issue_link(access: Access, staff: Staff | None) -> str:
    """Return a URL that signs `staff` in. With None it creates the operator, as long as there are no staff."""
    # A link opens the whole account, whatever tenants that belongs to.
    access.require(Permission.MANAGE, ())
    return _create_link(access, staff, Action.STAFF_LINK_ISSUED, LIFETIME)


@transaction.atomic
def issue_reset(access: Access, staff: Staff, *, lifetime: timedelta = LIFETIME) -> str:
    """Return a URL that asks `staff` for a new password, and then signs them in."""
    require_may_reset(access, staff)
    if access.actor.ref == staff.actor.ref:
        raise Conflict("Change your own password under Account security, which asks for the old one.")
    return _create_link(access, staff, Action.STAFF_RESET_ISSUED, lifetime)


def find_link(token: str) -> SignInLink:
    link = SignInLink.objects.filter(digest=hash_token(token), expires_at__gt=timezone.now()).first()
    if link is None or (link.staff is None and Staff.objects.exists()):
        raise NotFound("This link has been used, or has expired. Ask your operator for a new one.", code="bad_link")
    return link


def use_link(token: str, *, email: str = "", password: str = "") -> Staff:
    """Spend a link, and return whom it signs in. A reset takes a password, and the first operator's an address too."""
    hashed = make_password(password or None)  # Slow by design, so outside the transaction.
    with transaction.atomic():
        SignInLink.objects.select_for_update().filter(digest=hash_token(token)).first()
        link = find_link(token)
        link.delete()
        if link.staff and link.resets:
            store_password(link.staff, hashed)
        if link.staff:
            return link.staff
        operator = grant_role(SYSTEM, email, role=Role.OPERATOR, tenant=None)
        operator.password = hashed
        operator.save(update_fields=["password"])
        return operator


@transaction.atomic
def store_password(staff: Staff, hashed: str) -> None:
    """Store a password's hash, which ends the account's sessions and voids its unused links."""
    staff.password = hashed
    staff.save(update_fields=["password"])
    SignInLink.objects.filter(staff=staff).delete()
    security_events.record_event(get_access(staff), Action.STAFF_PASSWORD_SET)


def _create_link(access: Access, staff: Staff | None, action: Action, lifetime: timedelta) -> str:
    token = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lte=timezone.now()).delete()
    SignInLink.objects.create(
        digest=hash_token(token),
        staff=staff,
        issued_by=get_acting_staff(access),
        resets=action == Action.STAFF_RESET_ISSUED,
        expires_at=timezone.now() + lifetime,
    )
    security_events.record_account_event(access, action, staff)
    return hosts.get_staff_url(staff) + reverse("signin:sign_in_link", args=[token])
