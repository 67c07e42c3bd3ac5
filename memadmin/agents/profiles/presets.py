"""Starting points for a profile. Each sets the same fields, so one replaces another cleanly."""

from collections.abc import Mapping
from dataclasses import dataclass

from memadmin.agents.models import Agent, default_patterns

_PLAIN = {
    "scope_mode": Agent.ScopeMode.USER.value,
    "room_as_run": False,
    "auto_save": False,
    "auto_capture": True,
    "capture_patterns": default_patterns(),
}
# No pattern matches every type, because a `*` stops at a dot unless it is the last part.
_EVERY_SIGNAL = ["*", "*.*"]


@dataclass(frozen=True)
class Preset:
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
