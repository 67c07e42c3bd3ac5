"""Mails each new alert to the staff who can act on it, with all of one person's in one mail."""

import logging
from collections import defaultdict
from datetime import timedelta

from django.utils import timezone

from memadmin.core.errors import Unavailable
from memadmin.notifications.alerts import remedies
from memadmin.notifications.alerts.models import AUDIENCES, Alert
from memadmin.tenants import emails
from memadmin.tenants.brands import appearance, hosts
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access
from memadmin.tenants.roles import PERMISSIONS, Role

logger = logging.getLogger(__name__)

_RETRY = timedelta(minutes=10)


def send_due_mails() -> None:
    """Send the mails. An alert that reached nobody is tried again for as long as it is open."""
    due = list(
        Alert.objects.filter(mail_at__lte=timezone.now())
        .select_related("tenant__parent__parent", "agent")
        .order_by("pk")
    )
    alerts_by_staff = defaultdict(list)
    for alert in due:
        for staff in _list_recipients(alert):
            alerts_by_staff[staff].append(alert)
    unsent = {alert for alerts in alerts_by_staff.values() for alert in alerts if not alert.cleared_at}
    for staff, alerts in alerts_by_staff.items():
        try:
            _send_mail(staff, alerts)
        except Unavailable as failure:
            logger.warning("An alert was not mailed. %s", failure)
        else:
            unsent.difference_update(alerts)
    for alert in due:
        Alert.objects.filter(pk=alert.pk).update(mail_at=timezone.now() + _RETRY if alert in unsent else None)


def _list_recipients(alert: Alert) -> list[Staff]:
    """Return the tenant's own staff who may see the alert or, if it has none, the operators."""
    roles = [role for role, permissions in PERMISSIONS.items() if AUDIENCES[alert.kind] in permissions]
    places = [tenant for tenant in (alert.tenant.lineage if alert.tenant else []) if not tenant.is_inactive]
    active = Staff.objects.filter(is_active=True).distinct().order_by("pk")
    own = active.filter(memberships__role__in=roles, memberships__tenant__in=places)
    return list(own or active.filter(memberships__role=Role.OPERATOR))


def _send_mail(staff: Staff, alerts: list[Alert]) -> None:
    access = get_access(staff)
    parts = []
    for alert in alerts:
        remedy = remedies.get_remedy(alert, access)
        place = f" ({alert.tenant.former_path})" if alert.tenant else ""
        parts.append(
            f"{alert.title}{place}\n{alert.summary}\n{remedy.label}: {hosts.get_staff_url(staff)}{remedy.path}\n"
        )
    subject = f"Alert: {alerts[0].title}" + (f", and {len(alerts) - 1} more" if len(alerts) > 1 else "")
    brand = appearance.get_shared_brand([alert.tenant for alert in alerts])
    emails.send_email(brand, staff.email, subject, "\n".join(parts))
