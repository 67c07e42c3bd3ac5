"""Stores each event in the transaction of its change, and later makes a delivery of it for each endpoint.

A write therefore costs the same however many endpoints there are.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.utils import timezone

from memadmin.backends.contract import Outcome
from memadmin.core import outbox
from memadmin.core.db.locking import locked
from memadmin.core.db.sql import insert_later
from memadmin.core.models import OutboxMessage
from memadmin.core.secrets import keyed_hash
from memadmin.insights.review.models import OPENING_HOOKS, ReviewItem
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import Act, register_listener
from memadmin.notifications.webhooks.endpoints import has_working_agent
from memadmin.notifications.webhooks.models import Delivery, Endpoint, EventType
from memadmin.privacy.requests import records
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

_TOPIC = "webhook."
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def publish_event(event_type: EventType, tenant: Tenant, refs: Sequence[str]) -> None:
    """Store an event, unless the tenant's org has no endpoint. Call it in the transaction of the change itself."""
    has_webhooks = tenant.org.has_webhooks
    if has_webhooks is None:
        has_webhooks = Endpoint.objects.filter(org=tenant.org, deleted_at=None).exists()
    if has_webhooks:
        outbox.publish(_TOPIC + event_type, tenant.pk, refs)


@register_listener
def _publish_changes(stores: Stores, act: Act, outcomes: list[Outcome]) -> None:
    refs = defaultdict(list)
    for outcome in outcomes:
        memory = outcome.memory
        if not memory.namespace:  # Like Mem0's routes, its events leave records out.
            # With its id, a delete can still be told after a purge. An id that a caller chose may be personal.
            ref = f"{memory.handle} {memory.id}" if _UUID.fullmatch(memory.id) else memory.handle
            for event_type in _list_event_types(act, outcome):
                refs[event_type, stores.get_tenant_of(memory)].append(ref)
    for (event_type, tenant), of_tenant in refs.items():
        publish_event(event_type, tenant, of_tenant)


def _list_event_types(act: Act, outcome: Outcome) -> Iterator[EventType]:
    if act.action is Action.MEMORY_DELETED:
        yield EventType.MEMORY_DELETE
        return
    yield EventType.MEMORY_UPDATE if outcome.before else EventType.MEMORY_ADD
    if outcome.memory.all_categories != (outcome.before.all_categories if outcome.before else ()):
        yield EventType.MEMORY_CATEGORIZE


def _publish_items(stores: Stores, items: Sequence[ReviewItem]) -> None:
    keys = defaultdict(list)
    for item in items:
        keys[stores.home(item.project_id, item.app_id)].append(item.key)
    for tenant, of_tenant in keys.items():
        publish_event(EventType.REVIEW_OPENED, tenant, of_tenant)


def _make_deliveries(tenant_id: int, messages: Sequence[OutboxMessage]) -> None:
    tenant = Tenant.objects.filter(pk=tenant_id, deleted_at=None).first()
    subscribed = Endpoint.objects.filter(tenant__in=tenant.lineage if tenant else [], deleted_at=None, is_active=True)
    endpoints = list(filter(has_working_agent, subscribed))
    deliveries = []
    for message in messages:
        event_type = message.topic.removeprefix(_TOPIC)
        event = {"tenant_id": tenant_id, "event_type": event_type, "at": message.created_at, "due_at": timezone.now()}
        for endpoint in endpoints:
            if event_type in endpoint.event_types and endpoint.created_at <= message.created_at:
                for ref in message.refs:  # A message may come twice, and then gives the same ids.
                    digest = keyed_hash("delivery", endpoint.pk, message.pk, message.created_at.isoformat(), ref)
                    deliveries.append(Delivery(endpoint=endpoint, message_id=f"msg_{digest}", ref=ref, **event))
    if deliveries:
        with locked():
            insert_later(deliveries, ignore_conflicts=True)


CONSUMER = outbox.register_consumer(outbox.Consumer("webhooks", (_TOPIC,), _make_deliveries))
OPENING_HOOKS.append(_publish_items)
records.ENDING_HOOKS.append(
    lambda request: publish_event(EventType.REQUEST_COMPLETED, request.tenant, [str(request.pk)])
)
