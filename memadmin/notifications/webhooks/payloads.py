"""Builds a delivery's body from what is stored now, so that nothing erased or redacted goes out afterwards."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from typing import Any

from django.urls import reverse

from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM, Grant, Permission
from memadmin.core.errors import NotFound
from memadmin.core.times import to_iso
from memadmin.core.web.links import replace_params
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.masking.policy import mask_memory
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.notifications.alerts import remedies
from memadmin.notifications.alerts.models import Alert
from memadmin.notifications.webhooks.models import MEMORY_EVENTS, TEST_EVENT, Delivery, Endpoint, EventType
from memadmin.privacy.requests import progress
from memadmin.privacy.requests.models import API_KINDS, PrivacyRequest
from memadmin.tenants.brands import hosts
from memadmin.tenants.permissions import TenantAccess

_OWNERS = ("user_id", "agent_id", "run_id", "app_id")


@dataclass(frozen=True, repr=False)
class EventContent:
    data: dict[str, Any]
    sentence: str = ""  # For Slack.
    path: str = ""  # Of the page that deals with it.
    extra: dict[str, Any] = field(default_factory=dict)  # Beside `data`, where Mem0 has it.


def build_body(endpoint: Endpoint, delivery: Delivery) -> bytes | None:
    """Return what is to be sent, or None if what the event was about is gone."""
    read = _read_memory if delivery.event_type in MEMORY_EVENTS else _READERS[delivery.event_type]
    content = read(endpoint, delivery)
    if not content:
        return None
    url = hosts.get_tenant_url(endpoint.tenant) + content.path if content.path else ""
    if endpoint.format == Endpoint.Format.SLACK:  # With these three escaped, no name can mention anyone or link.
        text = escape(f"{delivery.tenant.path}: {content.sentence}", quote=False)
        body: dict[str, Any] = {"text": f"{text} <{url}|Open>" if url else text}
    else:
        data = {**content.data, "tenant": delivery.tenant.path, **({"url": url} if url else {})}
        body = {"type": delivery.event_type, "timestamp": to_iso(delivery.at), "data": data, **content.extra}
    return json.dumps(body, ensure_ascii=False).encode()


def _read_memory(endpoint: Endpoint, delivery: Delivery) -> EventContent | None:
    handle, _, memory_id = delivery.ref.partition(" ")
    memory = _find_memory(delivery, handle)
    if not memory:
        is_tellable = memory_id and delivery.event_type == EventType.MEMORY_DELETE
        details = {"id": memory_id, "data": {"memory": None}, "event": "DELETE"}
        return EventContent({"id": memory_id}, extra={"event_details": details}) if is_tellable else None
    if not endpoint.unmasked and delivery.tenant.policy("masking") == "on":
        memory = mask_memory(memory)
    event = delivery.event_type.removeprefix("memory_").upper()
    details = {"id": memory.id, "data": {"memory": memory.wording}, "event": event}
    if delivery.event_type == EventType.MEMORY_CATEGORIZE:
        details = {"event": event, "memory_id": memory.id, "categories": list(memory.all_categories)}
    data = {name: getattr(memory, name) for name in ("id", *_OWNERS, "replaced_by")}
    return EventContent(data, extra={"event_details": details})


def _find_memory(delivery: Delivery, handle: str) -> Memory | None:
    """Return the memory, from the trash if need be. It reads as a viewer, who sees nothing of an erasure's person."""
    grant = Grant(delivery.tenant.parts, frozenset([Permission.READ, Permission.EXPORT]))
    stores = Stores(TenantAccess(SYSTEM.actor, (grant,), delivery.tenant))
    try:
        live = [] if delivery.event_type == EventType.MEMORY_DELETE else stores.get_many([handle])
        return live[0] if live else trash.get_live_or_trashed(stores, handle)[0]
    except NotFound:
        return None


def _read_request(endpoint: Endpoint, delivery: Delivery) -> EventContent | None:
    request = PrivacyRequest.objects.filter(pk=delivery.ref, tenant=delivery.tenant).first()
    if not request:
        return None
    receipt = request.erasure and request.erasure.receipt
    data = {
        "id": request.pk,
        "reference": (request.outside_reference if endpoint.unmasked else request.ticket) or None,
        "kind": API_KINDS[request.kind],
        "state": progress.get_progress(SYSTEM, request).stage,
        "receipt_id": str(receipt.pk) if receipt else None,
    }
    sentence = f"{request.reference} ({request.get_kind_display()}) is {request.state}."
    return EventContent(data, sentence, reverse("requests:request", args=[request.pk]))


def _read_review_item(endpoint: Endpoint, delivery: Delivery) -> EventContent | None:
    item = ReviewItem.objects.filter(key=delivery.ref).first()
    if not item:
        return None
    path = replace_params(reverse("review:review"), at=delivery.tenant.path, kind=item.kind)
    return EventContent({"id": item.pk, "kind": item.kind}, f"Something needs review: {item.get_kind_display()}.", path)


def _read_alert(endpoint: Endpoint, delivery: Delivery) -> EventContent | None:
    alert = Alert.objects.filter(pk=delivery.ref, tenant=delivery.tenant).first()
    if not alert:
        return None
    is_raised = delivery.event_type == EventType.ALERT_RAISED
    sentence = f"{alert.title}. {alert.summary}" if is_raised else f"Cleared: {alert.title}."
    return EventContent(alert.to_data(), sentence, remedies.get_remedy(alert).path)


_READERS: dict[str, Callable[[Endpoint, Delivery], EventContent | None]] = {
    EventType.REQUEST_COMPLETED: _read_request,
    EventType.REVIEW_OPENED: _read_review_item,
    EventType.ALERT_RAISED: _read_alert,
    EventType.ALERT_CLEARED: _read_alert,
    TEST_EVENT: lambda endpoint, delivery: EventContent({"webhook_id": endpoint.pk}, "This is a test."),
}
