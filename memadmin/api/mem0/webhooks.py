"""Mem0's four routes for webhooks. A key manages only those that its agent made."""

from typing import NotRequired

from ninja import Query
from pydantic import Field
from typing_extensions import TypedDict

from memadmin.agents.filters.filter_parser import check_tenant_id
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import ArgumentsIn, Names, String, with_example
from memadmin.api.mem0.schemas import DoneOut
from memadmin.api.openapi import answers_created
from memadmin.core.errors import Invalid
from memadmin.core.times import to_iso
from memadmin.core.web.links import is_row_number
from memadmin.notifications.webhooks import endpoints
from memadmin.notifications.webhooks.models import MEMORY_EVENTS, Endpoint


class WebhookArgumentsIn(ArgumentsIn):
    refuses_unknown = True


class WebhookIn(WebhookArgumentsIn):
    url: String = None
    name: String = None
    event_types: Names | None = Field(None, description=f"Any of {', '.join(MEMORY_EVENTS)}. By default the first.")
    is_active: bool | None = None

    model_config = with_example(url="https://example.com/hook", name="Memory log", event_types=["memory_add"])

    def get_values(self, request: AgentRequest) -> dict[str, object]:
        if self.app_id not in (None, request.tenant.app_id):
            raise Invalid("A webhook gets all that its key reaches. For one app's, use that app's key.", field="app_id")
        return self.model_dump(include={"url", "name", "event_types", "is_active"}, exclude_none=True)


class WebhookOut(TypedDict):
    """`secret` is there once, when the webhook is made. It verifies deliveries, as Standard Webhooks says."""

    webhook_id: str
    name: str
    url: str
    event_types: list[str]
    is_active: bool
    project: str
    created_at: str
    updated_at: str
    secret: NotRequired[str | None]


def list_webhooks(request: AgentRequest, project: str, arguments: Query[WebhookArgumentsIn]) -> list[WebhookOut]:
    """The agent's webhooks. All four routes need `allow_webhooks` in its profile."""
    check_tenant_id(request.tenant, "project_id", project)
    return list(map(_dump_webhook, endpoints.select_endpoints(request.access)))


@answers_created
def create_webhook(request: AgentRequest, project: str, webhook: WebhookIn) -> WebhookOut:
    """Have changes to the memories of the key's project or app sent to a URL."""
    check_tenant_id(request.tenant, "project_id", project)
    if webhook.get_values(request).get("is_active") is False:
        raise Invalid("A new webhook is active. Turn it off with an update.", field="is_active")
    event_types = MEMORY_EVENTS[:1] if webhook.event_types is None else webhook.event_types
    fields = {"url": webhook.url or "", "name": webhook.name or ""}
    endpoint, secret = endpoints.create_endpoint(request.access, request.tenant, event_types=event_types, **fields)
    return {**_dump_webhook(endpoint), "secret": secret}


def update_webhook(request: AgentRequest, webhook_id: str, webhook: WebhookIn) -> DoneOut:
    """Change the fields that are sent, and keep the rest."""
    endpoints.update_endpoint(request.access, _to_pk(webhook_id), webhook.get_values(request))
    return DoneOut(message="Webhook updated.")


def delete_webhook(request: AgentRequest, webhook_id: str, arguments: Query[WebhookArgumentsIn]) -> DoneOut:
    """Delete a webhook. Deliveries that still wait are never sent."""
    endpoints.delete_endpoint(request.access, _to_pk(webhook_id))
    return DoneOut(message="Webhook deleted.")


def _to_pk(webhook_id: str) -> int:
    return int(webhook_id) if is_row_number(webhook_id) else 0


def _dump_webhook(endpoint: Endpoint) -> WebhookOut:
    return WebhookOut(
        webhook_id=str(endpoint.pk),
        name=endpoint.name,
        url=endpoints.get_url(endpoint),
        event_types=endpoint.event_types,
        is_active=endpoint.is_active and not endpoint.paused_at,
        project=endpoint.tenant.project.slug,
        created_at=to_iso(endpoint.created_at),
        updated_at=to_iso(endpoint.updated_at),
    )
