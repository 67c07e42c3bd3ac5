"""Single-use links: they sign a staff member in, reset a password, or create the first operator."""

import secrets
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.urls import reverse
from django.utils import timezone

from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.secrets import hash_token
from memadmin.core.validation import clean_email
from memadmin.tenants import security_events
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access, get_acting_staff
from memadmin.tenants.roles import Role
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.locks import get_address_lock_path, get_roles_lock_path, lock_accounts
from memadmin.tenants.team.members import grant_role, require_may_reset
from memadmin.trail.actions import Action

LIFETIME = timedelta(hours=24)
MAILED_LIFETIME = timedelta(hours=1)


@locked()
def issue_link(access: Access, staff: Staff | None) -> str:
    """Return a URL that signs `staff` in. With None it creates the operator, as long as there are no staff."""
    # A link opens the whole account, whatever tenants that belongs to.
    access.require(Permission.MANAGE, ())
    return _create_link(access, staff, Action.STAFF_LINK_ISSUED, LIFETIME)


@locked()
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
    staff = find_link(token).staff
    if staff is None:
        return _create_first_operator(token, email, hashed)
    with locked():
        lock_accounts([staff])
        link = find_link(token)
        link.delete()
        staff.refresh_from_db()
        if link.resets:
            store_password(staff, hashed)
    return staff


def _create_first_operator(token: str, email: str, hashed: str) -> Staff:
    """Every role is locked, so that only one of several links finds that there are no staff."""
    email = clean_email(email, "email")
    with locked(get_roles_lock_path(None), get_address_lock_path(email)):
        find_link(token).delete()
        operator = grant_role(SYSTEM, email, role=Role.OPERATOR, tenant=None)
        operator.password = hashed
        operator.save(update_fields=["password"])
    return operator


@locked()
def store_password(staff: Staff, hashed: str) -> None:
    """Store a password's hash, which ends the account's sessions and voids its unused links."""
    staff.password = hashed
    staff.save(update_fields=["password"])
    SignInLink.objects.filter(staff=staff).delete()
    security_events.record_event(get_access(staff), Action.STAFF_PASSWORD_SET)


def _create_link(access: Access, staff: Staff | None, action: Action, lifetime: timedelta) -> str:
    token = secrets.token_urlsafe(32)
    lock_accounts([staff] if staff else [])
    delete_unlocked(SignInLink.objects.filter(expires_at__lte=timezone.now()))
    SignInLink.objects.create(
        digest=hash_token(token),
        staff=staff,
        issued_by=get_acting_staff(access),
        resets=action == Action.STAFF_RESET_ISSUED,
        expires_at=timezone.now() + lifetime,
    )
    security_events.record_account_event(access, action, staff)
    return hosts.get_staff_url(staff) + reverse("signin:sign_in_link", args=[token])
