"""Manages webhooks and their deliveries, and lists alerts."""

from datetime import timedelta
from typing import Any

from ninja import Query
from pydantic import Field
from typing_extensions import TypedDict

from memadmin.api.inputs import Names, String, with_example
from memadmin.api.manage.auth import TokenRequest
from memadmin.api.manage.inputs import (
    CursorIn,
    CursorPageOut,
    FieldsIn,
    InTenantIn,
    ListingIn,
    RowId,
    dump_time,
)
from memadmin.api.mem0.schemas import DoneOut
from memadmin.core.access import Permission
from memadmin.notifications.alerts import evaluation, remedies
from memadmin.notifications.alerts.models import Alert
from memadmin.notifications.webhooks import endpoints
from memadmin.notifications.webhooks.models import Delivery, Endpoint, EventType
from memadmin.tenants.brands import hosts

_REPEAT = timedelta(minutes=1)  # A second rotation would drop the secret that the receiver still uses.


class EndpointIn(InTenantIn):
    url: str
    name: String = Field(None, description="By default the URL's host.")
    event_types: Names = Field(description=f"Any of {', '.join(EventType.values)}.")
    format: Endpoint.Format = Endpoint.Format.JSON

    model_config = with_example(tenant="acme/bot", url="https://example.com/hook", event_types=["request_completed"])


class EndpointUpdateIn(FieldsIn):
    url: String = None
    name: String = None
    event_types: Names | None = None
    format: Endpoint.Format | None = None
    is_active: bool | None = Field(None, description="True also resumes one that was paused.")


class SecretRotationIn(FieldsIn):
    at_once: bool = Field(False, description="Stops signing with the old secret now, and not in a day.")


class DeliveryListingIn(CursorIn):
    state: Delivery.State | None = None


class AlertListingIn(ListingIn):
    open: bool = Field(True, description="False gives those that have cleared in the last 30 days.")


class EndpointOut(TypedDict):
    """`state` is `active`, `failing`, `paused` or `off`. Only the URL's host is shown, since its path may be secret."""

    id: int
    tenant: str
    name: str
    host: str
    format: str
    event_types: list[str]
    agent: str | None
    is_active: bool
    state: str
    created_at: str | None


class EndpointWithSecretOut(EndpointOut):
    """`secret` is there once. It is null if an earlier call has made this webhook."""

    secret: str | None


class DeliveryOut(TypedDict):
    id: int
    message_id: str
    type: str
    timestamp: str | None
    state: str
    attempts: int
    status: int | None
    detail: str
    next_attempt_at: str | None


def create_endpoint(request: TokenRequest, fields: EndpointIn) -> EndpointWithSecretOut:
    """Have a tenant's events sent to a URL. This contacts nobody."""
    tenant = fields.get_tenant(request, Permission.SUBSCRIBE)
    endpoint, secret = endpoints.create_endpoint(
        request.access,
        tenant,
        url=fields.url,
        name=fields.name or "",
        event_types=fields.event_types,
        format=fields.format,
    )
    return EndpointWithSecretOut(**_dump_endpoint(endpoint), secret=secret)


def list_endpoints(request: TokenRequest, listing: Query[ListingIn]) -> CursorPageOut[EndpointOut]:
    """The webhooks at and below a tenant, agents' too."""
    return listing.dump_page(endpoints.select_endpoints(listing.narrow(request, Permission.SUBSCRIBE)), _dump_endpoint)


def read_endpoint(request: TokenRequest, id: RowId) -> EndpointOut:
    """One webhook."""
    return _dump_endpoint(endpoints.get_endpoint(request.access, id))


def update_endpoint(request: TokenRequest, id: RowId, fields: EndpointUpdateIn) -> EndpointOut:
    """Change the fields that are sent, and keep the rest."""
    return _dump_endpoint(endpoints.update_endpoint(request.access, id, fields.model_dump(exclude_none=True)))


def delete_endpoint(request: TokenRequest, id: RowId) -> DoneOut:
    """Delete a webhook. Deliveries that still wait are never sent."""
    endpoints.delete_endpoint(request.access, id)
    return DoneOut(message="The webhook is deleted.")


def rotate_secret(request: TokenRequest, id: RowId, rotation: Query[SecretRotationIn]) -> EndpointWithSecretOut:
    """Make a new secret. Sent again within a minute, it changes nothing, unless `at_once`."""
    secret = endpoints.rotate_secret(request.access, id, at_once=rotation.at_once, unless_within=_REPEAT)
    return EndpointWithSecretOut(**_dump_endpoint(endpoints.get_endpoint(request.access, id)), secret=secret)


def send_test(request: TokenRequest, id: RowId) -> DeliveryOut:
    """Queue an event of the type `test`."""
    return _dump_delivery(endpoints.send_test(request.access, id))


def list_deliveries(request: TokenRequest, id: RowId, listing: Query[DeliveryListingIn]) -> CursorPageOut[DeliveryOut]:
    """A webhook's deliveries of the last week."""
    deliveries = endpoints.get_endpoint(request.access, id).deliveries.all()
    return listing.dump_page(deliveries.filter(state=listing.state) if listing.state else deliveries, _dump_delivery)


def resend(request: TokenRequest, id: RowId, delivery_id: RowId) -> DeliveryOut:
    """Send a delivery again, under the same `webhook-id`."""
    return _dump_delivery(endpoints.resend(request.access, id, delivery_id))


def list_alerts(request: TokenRequest, listing: Query[AlertListingIn]) -> CursorPageOut[dict[str, Any]]:
    """The alerts that the token's role can act on, each with the `url` of the page that mends it."""
    alerts = evaluation.select_alerts(listing.narrow(request, Permission.MONITOR))
    return listing.dump_page(alerts.filter(cleared_at__isnull=listing.open), _dump_alert)


def _dump_endpoint(endpoint: Endpoint) -> EndpointOut:
    return EndpointOut(
        id=endpoint.pk,
        tenant=endpoint.tenant.path,
        name=endpoint.name,
        host=endpoint.host,
        format=endpoint.format,
        event_types=endpoint.event_types,
        agent=endpoint.agent.name if endpoint.agent else None,
        is_active=endpoint.is_active,
        state=endpoint.state,
        created_at=dump_time(endpoint.created_at),
    )


def _dump_delivery(delivery: Delivery) -> DeliveryOut:
    return DeliveryOut(
        id=delivery.pk,
        message_id=delivery.message_id,
        type=delivery.event_type,
        timestamp=dump_time(delivery.at),
        state=delivery.state,
        attempts=delivery.attempts,
        status=delivery.status,
        detail=delivery.fault,
        next_attempt_at=dump_time(delivery.due_at),
    )


def _dump_alert(alert: Alert) -> dict[str, Any]:
    return alert.to_data() | {"url": hosts.get_tenant_url(alert.tenant) + remedies.get_remedy(alert).path}
