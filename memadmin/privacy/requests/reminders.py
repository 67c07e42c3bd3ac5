"""Reminds owners, once a day, of the requests that are due soon or overdue."""

import logging
from collections import defaultdict

from django.conf import settings
from django.urls import reverse

from memadmin.core.errors import Unavailable
from memadmin.privacy.requests import records
from memadmin.privacy.requests.models import SOON, PrivacyRequest, get_utc_today
from memadmin.tenants import emails
from memadmin.tenants.brands import appearance, hosts
from memadmin.tenants.models import Staff

logger = logging.getLogger(__name__)


def send_reminders() -> None:
    """Send one email to each owner. If the owner may no longer work on a request, tell everyone who may."""
    if not settings.SENDS_MAIL:
        return
    today = get_utc_today()
    waiting = PrivacyRequest.objects.filter(state__in=PrivacyRequest.OPEN)
    due = waiting.filter(due_on__lte=today + SOON).exclude(reminded_on=today)
    requests_by_staff: dict[Staff, list[PrivacyRequest]] = defaultdict(list)
    for request in due.select_related("tenant__parent__parent", "owner").order_by("due_on", "pk"):
        officers = records.list_officers(request.tenant)
        for staff in [officer for officer in officers if officer == request.owner] or officers:
            requests_by_staff[staff].append(request)
    for staff, requests in requests_by_staff.items():
        overdue = sum(request.overdue for request in requests)
        subject = f"Privacy requests: {overdue} overdue, {len(requests) - overdue} due soon"
        brand = appearance.get_shared_brand([request.tenant for request in requests])
        body = "\n".join(_format_entry(request, hosts.get_staff_url(staff)) for request in requests)
        try:
            emails.send_email(brand, staff.email, subject, body)
        except Unavailable as failure:  # They are tried again in the next run.
            logger.warning("A reminder failed. %s", failure)
        else:
            PrivacyRequest.objects.filter(pk__in=[request.pk for request in requests]).update(reminded_on=today)


def _format_entry(request: PrivacyRequest, address: str) -> str:
    title = f"{request.reference} ({request.get_kind_display()}, {request.get_law_display()}, {request.tenant.path})"
    deadline = f"{'was' if request.overdue else 'is'} due on {request.due_on}"
    return f"{title} {deadline}.\n{address}{reverse('requests:request', args=[request.pk])}\n"
