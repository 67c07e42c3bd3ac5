"""The form of an agent's profile, with its presets."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents import overview
from memadmin.agents.models import Agent
from memadmin.agents.profiles.presets import PRESETS
from memadmin.agents.profiles.profile_edits import save_profile
from memadmin.core import limits
from memadmin.core.access import Permission
from memadmin.core.templatetags.ui import as_json
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.tenants.middleware import StaffRequest, needs


def _flag(label: str, help_text: str) -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False, help_text=help_text)


def _text(label: str, help_text: str, *, rows: int = 0) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false"}) if rows else None
    return forms.CharField(label=label, required=False, help_text=help_text, widget=widget)


class ProfileForm(forms.Form):
    scope_mode = forms.ChoiceField(
        label="Keep memories by",
        choices=[
            (Agent.ScopeMode.USER, "User: each person has their own"),
            (Agent.ScopeMode.AGENT, "Agent: one memory, shared by everyone"),
            (Agent.ScopeMode.BOTH, "Both: a person's own, and the agent's"),
        ],
        help_text="What is written with a user id stays that person's. The agent's own memories are those with none.",
    )
    user_id = _text("Fixed user id", "Puts every message under one person. Blank means each message's sender.")
    agent_id = _text("Fixed agent id", "A persona that agents can share. Blank means the message's, or else its own.")
    room_as_run = _flag("Keep each room apart", "The room's id becomes the run id, so no other room's is recalled.")
    context_limit = forms.IntegerField(
        label="Memories in the prompt", min_value=1, max_value=limits.ITEMS, help_text="The most that context returns."
    )
    auto_save = _flag("Save every message", "Each received message is stored, word for word.")

    namespace_mode = forms.ChoiceField(
        label="Namespace",
        choices=[(Agent.NamespaceMode.PER_AGENT, "One for each agent"), (Agent.NamespaceMode.SHARED, "Shared")],
        help_text="Where records go when a request names no namespace.",
    )
    shared_namespace = _text("Shared namespace", "Agents with the same name here share records. Blank means default.")
    auto_capture = _flag("Capture signals", "A signal whose type matches a pattern becomes a record.")
    capture_patterns = _text("Patterns", "One a line. A last .* matches any depth; another * stops at a dot.", rows=3)
    capture_rules = _text(
        "Rules",
        'JSON, by type, like {"bt.tick": {"skip": true}}. A rule may set class, kind, text, source, tags and metadata.',
        rows=3,
    )

    read_only = _flag("Read only", "Its keys cannot add, change or delete.")
    allow_wipe = _flag("Allow wiping", "Its keys may delete by wildcard. A Mem0 client's reset() then deletes it all.")

    # Each with its title, and what ElizaOS's plugin makes of it.
    GROUPS = (
        (
            "Scope",
            "For calls that name no user, agent or run. ElizaOS's plugin ignores these: it sends its own ids.",
            ("scope_mode", "user_id", "agent_id", "room_as_run"),
        ),
        (
            "Messages",
            "For the context and messages routes. ElizaOS's plugin ignores these, and follows its own .env.",
            ("context_limit", "auto_save"),
        ),
        (
            "Records",
            "For the remember, recall and signals routes. ElizaOS's plugin ignores these: it keeps no records.",
            ("namespace_mode", "shared_namespace", "auto_capture", "capture_patterns", "capture_rules"),
        ),
        ("Rights", "For every call, ElizaOS's too.", Agent.FLAGS),
    )

    @property
    def groups(self) -> list[tuple[str, str, list[forms.BoundField]]]:
        return [(title, note, [self[name] for name in names]) for title, note, names in self.GROUPS]


@form_view
@needs(Permission.MANAGE)
def profile(request: StaffRequest, pk: int) -> HttpResponse:
    agent, preset = overview.get_agent(request.access, pk), PRESETS.get(request.GET.get("preset", ""))
    form = ProfileForm(bound(request), initial=_as_typed(vars(agent) | (preset.settings(agent) if preset else {})))
    if form.is_valid():
        with errors_on(form), transaction.atomic():
            agent = overview.get_agent(request.access, pk)  # A name that has gone since would make a new agent.
            save_profile(request.access, agent.tenant, agent.name, form.cleaned_data)
            toast(request, "Saved.")
            return redirect(links.href(request, "profiles:agent_profile", pk))
    return render(request, "agents/profile.html", {"agent": agent, "form": form, "presets": PRESETS, "chosen": preset})


def _as_typed(settings: dict[str, Any]) -> dict[str, Any]:
    patterns, rules = settings["capture_patterns"], settings["capture_rules"]
    return settings | {"capture_patterns": "\n".join(patterns), "capture_rules": as_json(rules) if rules else ""}
