"""The two pages that try an agent out: the playground, and setting one up from a bot's `.env`."""

from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.debug import sensitive_post_parameters

from memadmin.agents import overview
from memadmin.agents.messages.conversation import Message
from memadmin.agents.models import Agent
from memadmin.agents.profiles import eliza_env
from memadmin.agents.profiles.default_scope import Sender
from memadmin.agents.profiles.playground import Trial, likely_sender, try_message, try_signal
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid, Unavailable
from memadmin.core.templatetags.ui import as_json
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.tenants.brands import hosts
from memadmin.tenants.forms import TenantField, offer_tenants
from memadmin.tenants.middleware import StaffRequest, needs

_SIGNAL = {"type": "ai.tool.result", "source": "/planner", "data": {"tool_name": "weather", "result": "Rain"}}
_QUESTION = "What do you remember?"


class IdField(forms.CharField):
    def __init__(self, label: str, help_text: str = "") -> None:
        super().__init__(label=label, help_text=help_text, required=False, max_length=limits.ID_LENGTH)

    def validate(self, value: str) -> None:
        if value == validation.WILDCARD:
            raise forms.ValidationError("A lone * is Mem0's wildcard, and nobody's id.")


class MessageForm(forms.Form):
    text = forms.CharField(
        label="Message", max_length=limits.TEXT_BYTES // 4, widget=forms.Textarea({"rows": 2, "autofocus": True})
    )
    user_id = IdField("From user id")
    agent_id = IdField("To agent id")
    room_id = IdField("In room")
    app_id = IdField("In app", "The bot's MEM0_APP_ID, if it has one.")

    def attempt(self, access: Access, agent: Agent) -> Trial:
        typed = self.cleaned_data
        sender = Sender(typed["user_id"] or None, typed["agent_id"] or None, typed["room_id"] or None)
        return try_message(access, agent, Message(sender, typed["text"], typed["app_id"] or None))


class SignalForm(forms.Form):
    signal = forms.CharField(
        initial=as_json(_SIGNAL), widget=forms.Textarea({"rows": 9, "class": "code", "spellcheck": "false"})
    )

    def attempt(self, access: Access, agent: Agent) -> Trial:
        return try_signal(access, agent, validation.load_json(self.cleaned_data["signal"], "The signal"))


class SecretTextarea(forms.Textarea):
    def format_value(self, value: Any) -> None:
        """What was pasted is never sent back, even beside an error."""


class EnvForm(forms.Form):
    tenant = TenantField(label="Where")
    agent = forms.CharField(label="Agent's name", help_text="If it exists, its scope and auto-save are replaced.")
    env = forms.CharField(
        label="The bot's .env",
        strip=False,  # So that a line keeps its number.
        max_length=limits.TEXT_BYTES,
        help_text="Only its Mem0 scope settings and ids are read. Keys and all other lines are dropped.",
        widget=SecretTextarea({"rows": 8, "class": "code", "spellcheck": "false", "autocomplete": "off"}),
    )
    user_id = IdField("Test as user id", "Blank means whoever was remembered last.")


@form_view
@needs(Permission.MANAGE)
def playground(request: StaffRequest, pk: int) -> HttpResponse:
    agent, is_signal = overview.get_agent(request.access, pk), request.GET.get("send") == "signal"
    initial = {"app_id": agent.tenant.app_id or request.session.get(_app_key(agent))}
    form, trial = (SignalForm if is_signal else MessageForm)(bound(request), initial=initial), None
    if form.is_valid():
        with errors_on(form):
            trial = form.attempt(request.access, agent)
    context = {"agent": agent, "form": form, "is_signal": is_signal, "trial": trial}
    return render(request, "agents/playground.html", context)


@sensitive_post_parameters("env")
@form_view
@needs(Permission.MANAGE)
def from_env(request: StaffRequest) -> HttpResponse:
    form = EnvForm(bound(request), initial={name: request.GET.get(name) for name in ("tenant", "agent")})
    offer_tenants(form, request.access, Permission.MANAGE)
    if form.is_valid():
        with errors_on(form):
            typed = form.cleaned_data
            # The switcher may stand on an app, while the ids belong to its org and project.
            setup = eliza_env.set_up(request.full_access, typed["tenant"], typed["agent"], typed["env"])
            request.session[_app_key(setup.agent)] = setup.app_id
            context = {"setup": setup, "agent": setup.agent, "host": hosts.api_url(request, setup.agent.tenant)}
            return render(request, "agents/set_up.html", context | _recall(request.access, setup, typed["user_id"]))
    return render(request, "agents/from_env.html", {"form": form})


def _app_key(agent: Agent) -> str:
    """The bot sends its app id with each call, so that is no part of the profile, and the session keeps it."""
    return f"playground_app_{agent.pk}"


def _recall(access: Access, setup: eliza_env.Setup, user_id: str) -> dict[str, Any]:
    agent = setup.agent
    try:
        sender = likely_sender(access, agent, user_id=agent.user_id or user_id, app_id=setup.app_id) or Sender()
        sender = replace(sender, user_id=user_id or sender.user_id)
        if agent.scope_mode == Agent.ScopeMode.USER and not (agent.user_id or sender.user_id):
            return {}  # Nobody is remembered yet.
        return {"trial": try_message(access, agent, Message(sender, _QUESTION, setup.app_id))}
    except (Invalid, Unavailable) as failure:  # The profile is saved all the same.
        return {"fault": str(failure)}
