"""Raises an alert for each new symptom, clears those whose symptom has gone, and lists them for staff."""

from datetime import timedelta
from functools import reduce
from operator import or_

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from memadmin.core.access import Access, Permission
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.notifications.alerts.models import AUDIENCES, Alert, AlertKind, Symptom
from memadmin.notifications.alerts.symptoms import find_symptoms
from memadmin.notifications.webhooks.events import publish_event
from memadmin.notifications.webhooks.models import EventType
from memadmin.tenants.permissions import select_accessible_tenants

CALM = timedelta(minutes=10)
# Their symptoms come and go, so they clear only once they have stayed away for a while.
FLICKERING = (AlertKind.FAILING_CALLS, AlertKind.EMPTY_RECALLS, AlertKind.BACKEND, AlertKind.EXTRACTOR)


def evaluate_alerts() -> None:
    """Bring the alerts up to date. Only one worker runs this at a time."""
    alerts = {(alert.kind, alert.subject): alert for alert in Alert.objects.filter(cleared_at=None)}
    for symptom in find_symptoms(alerts):
        alert = alerts.pop((symptom.kind, symptom.subject), None)
        if not alert:
            _raise_alert(symptom)
        elif alert.calm_since or alert.summary != symptom.summary:
            Alert.objects.filter(pk=alert.pk).update(calm_since=None, summary=symptom.summary)
    for alert in alerts.values():
        if alert.kind not in FLICKERING or (alert.calm_since and alert.calm_since <= timezone.now() - CALM):
            _clear_alert(alert)
        elif not alert.calm_since:
            Alert.objects.filter(pk=alert.pk).update(calm_since=timezone.now())


def count_open_alerts(access: Access) -> int:
    return select_alerts(access).filter(cleared_at=None).count()


def select_alerts(access: Access) -> QuerySet[Alert]:
    """Return the alerts that the actor can do something about, open or cleared, newest first."""
    access.require(Permission.MONITOR)
    visible = []
    for permission in filter(access.allows, set(AUDIENCES.values())):
        of_kind = Q(kind__in=[kind for kind, audience in AUDIENCES.items() if audience is permission])
        tenants = select_accessible_tenants(access, permission, deleted=permission is Permission.AUDIT)
        visible.append(of_kind if access.allows(permission, ()) else of_kind & Q(tenant__in=tenants))
    alerts = Alert.objects.filter(reduce(or_, visible, Q(pk__in=[])))
    return alerts.select_related("tenant__parent__parent", "agent").order_by("-pk")


def prune_alerts() -> None:
    delete_unlocked(Alert.objects.filter(cleared_at__lt=timezone.now() - Alert.LIFETIME))


@locked()
def _raise_alert(symptom: Symptom) -> None:
    now = timezone.now()
    fields = vars(symptom) | {"since": symptom.since or now}
    _publish(EventType.ALERT_RAISED, Alert.objects.create(**fields, mail_at=now if settings.SENDS_MAIL else None))


@locked()
def _clear_alert(alert: Alert) -> None:
    if Alert.objects.filter(pk=alert.pk, cleared_at=None).update(cleared_at=timezone.now()):
        _publish(EventType.ALERT_CLEARED, alert)


def _publish(event_type: EventType, alert: Alert) -> None:
    if alert.tenant:
        publish_event(event_type, alert.tenant, [str(alert.pk)])
