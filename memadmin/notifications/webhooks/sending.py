"""Signs and sends one endpoint's due deliveries, backs off after a failure, and pauses an endpoint that stays down."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from standardwebhooks import Webhook

from memadmin.core import outbound
from memadmin.core.access import SYSTEM
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Unavailable
from memadmin.core.secrets import decrypt
from memadmin.notifications.webhooks import endpoints, payloads
from memadmin.notifications.webhooks.models import TEST_EVENT, Delivery, Endpoint
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action

logger = logging.getLogger(__name__)

State = Delivery.State

TIMEOUT_SECONDS = 10
# The wait after each failed attempt. Together they last a little over a day.
BACKOFF = [timedelta(seconds=seconds) for seconds in (5, 30, 120, 600, 1800, 3600, 7200, 14400, 28800, 32400)]
PAUSE_AFTER = timedelta(days=1)
_TURN_SECONDS = 1  # It then reads its endpoint again, and lets another have the thread.
_TURN_SIZE = 50
_LEASE = timedelta(minutes=2)
_POSTPONEMENT = timedelta(minutes=1)
_OUTCOME_FIELDS = ["state", "due_at", "attempts", "attempted_at", "status", "fault"]


def select_due_endpoints() -> QuerySet[Endpoint]:
    due = Delivery.objects.filter(endpoint=OuterRef("pk"), due_at__lte=timezone.now())
    has_work = Q(Exists(due), is_active=True, paused_at=None) | Q(Exists(due.filter(event_type=TEST_EVENT)))
    return Endpoint.objects.filter(has_work, deleted_at=None)


def take_turn(endpoint_id: int, before_post: Callable[[], None] = lambda: None) -> int:
    """Send an endpoint's next deliveries, oldest first and until one fails. Return how many were dealt with."""
    endpoint = Endpoint.objects.select_related("tenant__parent__parent").get(pk=endpoint_id)
    claimed = _claim(endpoint)
    tenants = Tenant.objects.in_bulk({delivery.tenant_id for delivery in claimed})
    is_wanted = endpoints.has_working_agent(endpoint)
    deadline = time.monotonic() + _TURN_SECONDS
    handled = 0
    for delivery in claimed:
        delivery.tenant = tenants[delivery.tenant_id]
        handled += 1
        if not is_wanted:
            _skip(delivery, "The agent that made this webhook has no key that may use it.")
        elif not _deliver(endpoint, delivery, before_post) or time.monotonic() > deadline:
            break
    _save_outcomes(claimed)
    return handled


def has_backlog(endpoint_id: int) -> bool:
    """Return whether a whole turn's deliveries are due."""
    due = Delivery.objects.filter(endpoint=endpoint_id, due_at__lte=timezone.now())
    return due[_TURN_SIZE - 1 :].exists()


def prune_deliveries() -> None:
    delete_unlocked(Delivery.objects.filter(at__lt=timezone.now() - Delivery.LIFETIME))
    delete_unlocked(Delivery.objects.filter(endpoint__in=Endpoint.objects.exclude(deleted_at=None)))


@locked()
def _claim(endpoint: Endpoint) -> list[Delivery]:
    """Lease the next deliveries, which hides them from other workers. They are returned with their old due times."""
    due = Delivery.objects.filter(endpoint=endpoint, due_at__lte=timezone.now()).order_by("due_at", "pk")
    if endpoint.deleted_at:
        return []
    if endpoint.paused_at or not endpoint.is_active:
        due = due.filter(event_type=TEST_EVENT)
    claimed = list(due.select_for_update(skip_locked=True)[:_TURN_SIZE])
    Delivery.objects.filter(pk__in=[delivery.pk for delivery in claimed]).update(due_at=timezone.now() + _LEASE)
    return claimed


def _deliver(endpoint: Endpoint, delivery: Delivery, before_post: Callable[[], None]) -> bool:
    """Deal with one delivery, and return whether the turn may go on."""
    if delivery.tenant.deletion_started:
        _skip(delivery, "Its tenant was deleted.")
        return True
    if delivery.tenant.is_inactive:
        _postpone(delivery, "Its tenant is suspended.")
        return True
    try:
        body = payloads.build_body(endpoint, delivery)
    except Unavailable as failure:  # Mem0 has the text. That is no fault of the receiver's.
        _postpone(delivery, str(failure))
        return False
    except Exception:  # Otherwise it would block the later ones, and have the earlier ones sent again, for ever.
        logger.exception("The body of delivery %s could not be built.", delivery.pk)
        _skip(delivery, "It could not be built. The server's log has more.")
        return True
    if body is None:
        _skip(delivery, "What it was about is gone.")
        return True
    before_post()
    _attempt(endpoint, delivery, body)
    if delivery.state == State.DELIVERED and endpoint.failing_since:
        _record_recovery(endpoint)
    elif delivery.state != State.DELIVERED and delivery.event_type != TEST_EVENT:
        _record_failure(endpoint, is_gone=delivery.status == HTTPStatus.GONE)
    return delivery.state == State.DELIVERED


def _attempt(endpoint: Endpoint, delivery: Delivery, body: bytes) -> None:
    delivery.attempts += 1
    delivery.attempted_at = timezone.now()
    delivery.status = None
    try:
        headers = _sign(endpoint, delivery.message_id, body)
        delivery.status = outbound.post_once(endpoints.get_url(endpoint), body, headers, seconds=TIMEOUT_SECONDS)
        delivery.fault = "" if 200 <= delivery.status < 300 else f"It answered {delivery.status}."
    except Unavailable as failure:
        delivery.fault = str(failure)
    if delivery.fault and delivery.attempts <= len(BACKOFF) and delivery.event_type != TEST_EVENT:
        delivery.due_at = timezone.now() + BACKOFF[delivery.attempts - 1]
    else:
        delivery.state = State.FAILED if delivery.fault else State.DELIVERED
        delivery.due_at = None


def _sign(endpoint: Endpoint, message_id: str, body: bytes) -> dict[str, str]:
    now = timezone.now()
    secrets = [endpoint.encrypted_secret, *([endpoint.encrypted_old_secret] if endpoint.signs_with_old_secret else [])]
    return {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Webhook(decrypt(secret)).sign(message_id, now, body) for secret in secrets),
    }


def _skip(delivery: Delivery, reason: str) -> None:
    delivery.state = State.SKIPPED
    delivery.due_at = None
    delivery.fault = reason


def _postpone(delivery: Delivery, reason: str) -> None:
    delivery.due_at = timezone.now() + _POSTPONEMENT
    delivery.fault = reason


@locked()
def _save_outcomes(deliveries: list[Delivery]) -> None:
    """Save the deliveries. Most went through at once and alike, and those take one plain statement."""
    alike = [one for one in deliveries if (one.state, one.attempts, one.status) == (State.DELIVERED, 1, HTTPStatus.OK)]
    if alike:
        outcome = {name: getattr(alike[-1], name) for name in _OUTCOME_FIELDS}
        Delivery.objects.filter(pk__in=[delivery.pk for delivery in alike]).update(**outcome)
    Delivery.objects.bulk_update([delivery for delivery in deliveries if delivery not in alike], _OUTCOME_FIELDS)


@locked()
def _record_recovery(endpoint: Endpoint) -> None:
    endpoint.failing_since = None
    Endpoint.objects.filter(pk=endpoint.pk, paused_at=None).update(failing_since=None)


@locked()
def _record_failure(endpoint: Endpoint, *, is_gone: bool) -> None:
    now = timezone.now()
    row = Endpoint.objects.filter(pk=endpoint.pk, encrypted_url=endpoint.encrypted_url, paused_at=None)
    row.filter(failing_since=None).update(failing_since=now)
    if (row if is_gone else row.filter(failing_since__lte=now - PAUSE_AFTER)).update(paused_at=now):
        chains.append_event(endpoint.tenant.chain, SYSTEM.actor, Action.WEBHOOK_PAUSED, webhook=endpoint.pk)
