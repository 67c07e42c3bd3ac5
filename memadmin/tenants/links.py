"""Single-use links: one kind signs a staff member in, the other creates the first operator."""

import secrets
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.address import base_url
from memadmin.core.errors import NotFound
from memadmin.core.secrets import token_digest
from memadmin.tenants.models import SignInLink, Staff
from memadmin.tenants.reach import access_for, home_chains
from memadmin.tenants.roles import Role
from memadmin.tenants.staff import grant_role
from memadmin.trail import chains
from memadmin.trail.actions import Action

LIFETIME = timedelta(hours=24)


@transaction.atomic
def issue_link(access: Access, staff: Staff | None) -> str:
    """A URL that signs `staff` in. With None, it creates the operator, and works only while there are no staff."""
    # A link opens the whole account, whatever tenants that belongs to.
    access.require(Permission.MANAGE, ())
    token = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lte=timezone.now()).delete()
    SignInLink.objects.create(digest=token_digest(token), staff=staff, expires_at=timezone.now() + LIFETIME)
    for chain in home_chains(access_for(staff) if staff else SYSTEM):
        chains.append(chain, access.actor, Action.STAFF_LINK_ISSUED, staff=staff.actor.ref if staff else None)
    return base_url() + reverse("sign_in_link", args=[token])


def find_link(token: str) -> SignInLink:
    link = SignInLink.objects.filter(digest=token_digest(token), expires_at__gt=timezone.now()).first()
    if link is None or (link.staff is None and Staff.objects.exists()):
        raise NotFound("This link has been used, or has expired. Ask your operator for a new one.", code="bad_link")
    return link


def use_link(token: str, *, email: str = "", password: str = "") -> Staff:
    """Spend a link, and return whom it signs in. The first operator's takes their email address and password."""
    hashed = make_password(password or None)  # Slow by design, so outside the transaction.
    with transaction.atomic():
        SignInLink.objects.select_for_update().filter(digest=token_digest(token)).first()
        link = find_link(token)
        link.delete()
        if link.staff:
            return link.staff
        operator = grant_role(SYSTEM, email, role=Role.OPERATOR, tenant=None)
        operator.password = hashed
        operator.save(update_fields=["password"])
        return operator
