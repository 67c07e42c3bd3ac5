"""Leads from each alert to the page that mends it."""

from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.web.links import replace_params
from memadmin.notifications.alerts.models import Alert, AlertKind
from memadmin.tenants.models import get_parts


@dataclass(frozen=True)
class AlertRemedy:
    label: str
    path: str


def get_remedy(alert: Alert, access: Access = SYSTEM) -> AlertRemedy:
    """Return the remedy or, for someone who may not apply it, the page that tells them most."""
    permission, label, route, args, query = _describe(alert)
    if not access.allows(permission, get_parts(alert.tenant)):
        label, route, args, query = "See the agents", "agents:agents", [], {}
        if alert.agent:
            label, route, args = "See what it did", "agents:agent", [alert.agent_id]
    at = alert.tenant.path if alert.tenant and not alert.tenant.deleted_at else None
    return AlertRemedy(label, replace_params(reverse(route, args=args), at=at, **query))


def _describe(alert: Alert) -> tuple[Permission, str, str, list[Any], dict[str, Any]]:
    subject = alert.subject.partition(":")[0]
    agent = alert.agent
    if agent and alert.kind in (AlertKind.JUNK, AlertKind.DELETES):
        period = {"since": alert.since.isoformat(), "until": alert.cleared_at and alert.cleared_at.isoformat()}
        return Permission.DELETE, "Undo this run", "undo:undo_run", [], {"who": f"agent:{agent.pk}", **period}
    if agent and alert.kind == AlertKind.EMPTY_RECALLS:
        return Permission.READ, "See the empty recalls", "explain:traces", [], {"agent": agent.name, "result": "empty"}
    pages: dict[str, tuple[Permission, str, str, list[Any]]] = {
        AlertKind.FAILING_CALLS: (Permission.DEVELOP, "See the errors", "agents:agent", [alert.agent_id]),
        AlertKind.SILENCE: (Permission.DEVELOP, "See its last calls", "agents:agent", [alert.agent_id]),
        AlertKind.QUOTA: (Permission.MANAGE, "See the limits", "tenant_admin:tenant", [alert.tenant_id]),
        AlertKind.KEY_EXPIRING: (Permission.DEVELOP, "Rotate the key", "keys:rotate_key", [subject]),
        AlertKind.TOKEN_EXPIRING: (Permission.MANAGE, "Issue a new token", "tokens:tokens", []),
        AlertKind.BACKEND: (Permission.MANAGE, "Check the backend", "site:backend", []),
        AlertKind.EXTRACTOR: (Permission.MANAGE, "Check the extractor", "extraction:extractor", []),
        AlertKind.REQUEST_DUE: (Permission.PRIVACY, "Open the request", "requests:request", [subject]),
        AlertKind.CHAIN_BROKEN: (Permission.AUDIT, "See the chains", "audit:audit_chains", []),
        AlertKind.WEBHOOK_PAUSED: (Permission.SUBSCRIBE, "Open the webhook", "webhooks:webhook", [subject]),
    }
    return *pages[alert.kind], {}
