"""Saves agents' profiles, offers presets to start one from, and renames agents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from memadmin.agents.models import Agent, default_patterns
from memadmin.agents.overview import lock_agent
from memadmin.agents.profiles.signal_capture import clean_patterns, clean_rules
from memadmin.core.access import Access, Permission
from memadmin.core.cli.field_options import set_fields
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.core.unicode import list_spellings
from memadmin.core.validation import clean_id, clean_string
from memadmin.tenants.models import Tenant
from memadmin.tenants.suspension import require_no_tombstone
from memadmin.tenants.tree import require_project_or_app
from memadmin.trail import chains
from memadmin.trail.actions import Action

_PLAIN = {
    "scope_mode": Agent.ScopeMode.USER.value,
    "room_as_run": False,
    "auto_save": False,
    "auto_capture": True,
    "capture_patterns": default_patterns(),
}
# No pattern matches every type, because a `*` stops at a dot unless it is the last part.
_EVERY_SIGNAL = ["*", "*.*"]


def _clean_choice(value: object, field: str) -> str:
    return clean_string(value, field).strip().lower()


def _clean_override(value: object, field: str) -> str:
    return clean_id(value, field) if clean_string(value, field).strip() else ""


_CLEANERS: dict[str, Callable[[Any, str], object]] = {
    "scope_mode": _clean_choice,
    "namespace_mode": _clean_choice,
    "user_id": _clean_override,
    "agent_id": _clean_override,
    "context_heading": lambda value, field: " ".join(clean_string(value, field).split()),
    "capture_patterns": clean_patterns,
    "capture_rules": clean_rules,
}


def save_profile(access: Access, tenant: Tenant, name: str, settings: Mapping[str, object]) -> Agent:
    """Create an agent, or change the given settings of the one with this name."""
    access.require(Permission.DEVELOP, tenant.parts)
    require_project_or_app(tenant)
    name = clean_id(name, "agent")
    with locked(tenant.lock_path):
        require_no_tombstone(tenant)
        namesakes = Agent.objects.filter(tenant=tenant, name__in=list_spellings(name), deleted_at=None)
        names = list(namesakes.values_list("name", flat=True))
        if names and name not in names:
            name = names[0]
        agent, created = Agent.objects.get_or_create(tenant=tenant, name=name, deleted_at=None)
        if created:
            _require_unused_id(agent, field="agent")
        cleaned = {
            field: _CLEANERS[field](raw, field) if field in _CLEANERS else raw for field, raw in settings.items()
        }
        changed = set_fields(agent, cleaned, allowed=Agent.SETTINGS)
        if created or changed:
            agent.save(update_fields=changed)
            flags = {flag: getattr(agent, flag) for flag in Agent.FLAGS}
            chains.append_event(tenant.chain, access.actor, Action.AGENT_SAVED, agent=agent.pk, fields=changed, **flags)
        return agent


def rename_agent(access: Access, agent_id: int, *, name: str, as_id: bool = False) -> bool:
    """Rename an agent, and say whether anything changed. It keeps its default `agent_id`, unless `as_id` is set."""
    with lock_agent(access, agent_id) as agent:
        old_name = agent.name
        old_id = agent.default_id
        agent.name = clean_id(name, "name")
        agent.kept_id = "" if as_id or agent.name == old_id else old_id
        if (agent.name, agent.default_id) == (old_name, old_id):
            return False
        if _get_other_agents(agent).filter(name__in=list_spellings(agent.name)).exists():
            raise Conflict("Another agent here has that name. Choose another.", field="name")
        _require_unused_id(agent, field="name")
        agent.save(update_fields=["name", "kept_id"])
        id_changed = agent.default_id != old_id
        chains.append_event(
            agent.tenant.chain, access.actor, Action.AGENT_RENAMED, agent=agent.pk, id_changed=id_changed
        )
        return True


def _require_unused_id(agent: Agent, *, field: str) -> None:
    """Refuse a name under which a renamed agent keeps its memories, since the two would share them unawares."""
    renamed = _get_other_agents(agent).filter(kept_id__in=list_spellings(agent.default_id), agent_id="").first()
    if renamed:
        raise Conflict(
            f"“{agent.default_id}” was renamed to “{renamed.name}”, and still keeps its memories under that id. "
            "Use its new name, or choose another.",
            field=field,
        )


def _get_other_agents(agent: Agent) -> QuerySet[Agent]:
    return Agent.objects.filter(tenant=agent.tenant, deleted_at=None).exclude(pk=agent.pk)


@dataclass(frozen=True)
class Preset:
    """A starting point for a profile. Each sets the same fields, so one replaces another cleanly."""

    label: str
    summary: str
    changes: Mapping[str, object]

    def settings(self, agent: Agent) -> dict[str, object]:
        """Return the settings. A persona's id is fixed, so that it does not depend on a message's process."""
        persona = self.changes.get("scope_mode") == Agent.ScopeMode.AGENT
        return {**_PLAIN, **self.changes, **({"agent_id": agent.agent_id or agent.default_id} if persona else {})}


PRESETS = {
    "personal-assistant": Preset(
        "Personal assistant", "Remembers what each person says, for that person alone.", {"auto_save": True}
    ),
    "brand-persona": Preset(
        "Brand persona", "One memory for everyone, under a fixed agent id.", {"scope_mode": Agent.ScopeMode.AGENT.value}
    ),
    "ticket": Preset("One memory per ticket", "Each person's room or ticket starts afresh.", {"room_as_run": True}),
    "journal": Preset(
        "Always-on journal",
        "Saves every message, and captures every signal as a record.",
        {"auto_save": True, "capture_patterns": _EVERY_SIGNAL},
    ),
}
