"""Checks, changes and resets passwords."""

import logging
from functools import partial

from django.contrib.auth.hashers import make_password
from django.http import HttpRequest
from django_tasks import task

from memadmin.core.access import ANONYMOUS, SYSTEM
from memadmin.core.errors import Invalid
from memadmin.tenants import emails, security_events
from memadmin.tenants.brands import appearance, hosts
from memadmin.tenants.models import Staff
from memadmin.tenants.signin import links, throttle

logger = logging.getLogger(__name__)

HASHES = 2  # Every try computes this many, so that its time does not tell how many accounts the address has.


def authenticate(request: HttpRequest, email: str, password: str) -> list[Staff]:
    """Return the address's accounts on this host that have the password. If none has a role left, return just one."""
    client = throttle.get_client_address(request)
    email = email.lower()
    candidates = Staff.objects.filter(email=email).select_related("home").order_by("pk")
    accounts = [staff for staff in candidates if hosts.admits_staff(request, staff)]
    throttle.CLIENTS.take(client)
    throttle.PASSWORDS.take(email, audit=partial(_record_failure, accounts))
    matches = [staff for staff in accounts if staff.has_usable_password() and staff.check_password(password)]
    for _ in range(HASHES - sum(staff.has_usable_password() for staff in accounts)):
        make_password(password)
    if not matches:
        _record_failure(accounts, "bad_password")
        raise Invalid("The email address or the password is wrong.")
    throttle.CLIENTS.give_back(client)
    throttle.PASSWORDS.give_back(email)
    return [staff for staff in matches if staff.memberships.exists()] or matches[:1]


def confirm_password(staff: Staff, password: str, *, field: str) -> None:
    """Ask someone who is signed in for their password again."""
    throttle.PASSWORDS.take(staff.email, audit=partial(security_events.record_failed_sign_in, staff))
    if not staff.check_password(password):
        security_events.record_failed_sign_in(staff, "bad_password")
        raise Invalid("That is not your password.", field=field)
    throttle.PASSWORDS.give_back(staff.email)


def set_password(staff: Staff, password: str) -> None:
    links.store_password(staff, make_password(password))


def ask_for_reset(request: HttpRequest, email: str) -> None:
    """Queue the emails. The worker sends them, so no answer or delay tells whether the address has an account."""
    email = email.lower()
    throttle.CLIENTS.take(throttle.get_client_address(request))
    throttle.RESETS.take(email)
    for staff in Staff.objects.filter(email=email, is_active=True, memberships__isnull=False).distinct():
        if hosts.admits_staff(request, staff):
            mail_reset.enqueue(staff.pk)


@task(priority=10)
def mail_reset(pk: int) -> None:
    try:
        staff = Staff.objects.get(pk=pk)
        if staff.memberships.exists():
            link = links.issue_reset(SYSTEM, staff, lifetime=links.MAILED_LIFETIME)
            brand = appearance.get_staff_brand(staff)
            emails.send_template(brand, staff.email, "mail/reset.txt", staff=staff, link=link)
    except Exception:
        logger.exception("A password reset was not sent")  # Caught here because django-tasks would store the message.


def _record_failure(accounts: list[Staff], code: str) -> None:
    for staff in accounts:
        security_events.record_failed_sign_in(staff, code)
    if not accounts:
        security_events.record_refusal(ANONYMOUS, code="unknown_account", route="account_login")
