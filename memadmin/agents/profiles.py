"""Saves agents' profiles."""

from collections.abc import Callable, Mapping
from typing import Any

from django.db import transaction

from memadmin.agents.models import Agent
from memadmin.agents.rules import clean_patterns, clean_rules
from memadmin.core.access import Access, Permission
from memadmin.core.fields import set_fields
from memadmin.core.values import clean_id, clean_string
from memadmin.tenants.models import Tenant
from memadmin.tenants.tree import require_store
from memadmin.trail import chains
from memadmin.trail.actions import Action


def _clean_choice(value: object, field: str) -> str:
    return clean_string(value, field).strip().lower()


def _clean_override(value: object, field: str) -> str:
    return clean_string(value, field).strip() and clean_id(value, field)


_CLEANERS: dict[str, Callable[[Any, str], object]] = {
    "scope_mode": _clean_choice,
    "namespace_mode": _clean_choice,
    "user_id": _clean_override,
    "agent_id": _clean_override,
    "capture_patterns": clean_patterns,
    "capture_rules": clean_rules,
}


@transaction.atomic
def save_profile(access: Access, tenant: Tenant, name: str, settings: Mapping[str, object]) -> Agent:
    """Create an agent, or change the given settings of the one with this name."""
    access.require(Permission.MANAGE, tenant.parts)
    require_store(tenant)
    agent, created = Agent.objects.get_or_create(tenant=tenant, name=clean_id(name, "agent"))
    cleaned = {field: _CLEANERS[field](v, field) if field in _CLEANERS else v for field, v in settings.items()}
    changed = set_fields(agent, cleaned, allowed=Agent.SETTINGS)
    if created or changed:
        agent.save(update_fields=changed)
        flags = {flag: getattr(agent, flag) for flag in Agent.FLAGS}
        chains.append(tenant.chain, access.actor, Action.AGENT_SAVED, agent=agent.pk, fields=changed, **flags)
    return agent
