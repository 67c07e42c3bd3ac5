"""Gives the demo a service token, a sign-on provider, a webhook with deliveries, and a key that will raise an alert."""

from datetime import timedelta

from django.utils import timezone

from memadmin.agents.keys import api_keys
from memadmin.core.access import Access
from memadmin.notifications.webhooks import endpoints
from memadmin.notifications.webhooks.models import TEST_EVENT, Delivery, EventType
from memadmin.site.demo.content import TRIPS
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_tenant
from memadmin.tenants.roles import Role
from memadmin.tenants.sso import providers
from memadmin.tenants.tokens import service_tokens

# What happened, how many hours ago, and what the made-up receiver answered.
DELIVERIES = (
    (TEST_EVENT, 50, 200),
    (EventType.REVIEW_OPENED, 31, 200),
    (EventType.REQUEST_COMPLETED, 29, 503),
    (EventType.REVIEW_OPENED, 4, 200),
    (EventType.REQUEST_COMPLETED, 2, 200),
)


def add_integrations(access: Access) -> None:
    trips = get_tenant(access, TRIPS)
    service_tokens.issue_token(access, "Account deletion", role=Role.PRIVACY, tenant=trips.org, days=365)
    api_keys.issue_key(access, trips, agent="crm-sync", days=5)
    _add_provider(access, trips.org)
    events = [EventType.REQUEST_COMPLETED.value, EventType.REVIEW_OPENED.value]
    url = "https://helpdesk.example.com/hooks/memadmin"
    endpoint, _ = endpoints.create_endpoint(access, trips, url=url, name="Help desk", event_types=events)
    endpoint.is_active = False  # So that the demo never calls that address.
    endpoint.save()
    for number, (event_type, hours, status) in enumerate(DELIVERIES):
        at = timezone.now() - timedelta(hours=hours)
        failed = status != 200
        Delivery.objects.create(
            endpoint=endpoint,
            message_id=f"msg_demo{number}",
            tenant=trips,
            event_type=event_type,
            at=at,
            state=Delivery.State.FAILED if failed else Delivery.State.DELIVERED,
            attempts=11 if failed else 1,
            attempted_at=at + timedelta(hours=26 * failed),
            status=status,
            fault=f"It answered {status}." if failed else "",
        )


def _add_provider(access: Access, org: Tenant) -> None:
    """Add a made-up provider. It is untested, so it signs nobody in, and nothing calls it."""
    client = {"client_id": "memadmin-demo", "secret": "made-up", "groups_claim": "groups"}
    providers.save_provider(access, org, issuer="https://id.larkspur.example", **client)
    for group, role in (("customer-care", Role.SUPPORT), ("data-protection", Role.PRIVACY)):
        providers.add_group_role(access, org, providers.GroupRole(group, role, org))
