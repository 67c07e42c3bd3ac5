"""The forms that rename, delete and try out an agent, and that set one up from a `.env`."""

from typing import Any

from django import forms
from django.http import QueryDict

from memadmin.agents.messages.conversation import IncomingMessage
from memadmin.agents.models import Agent
from memadmin.agents.profiles.default_scope import Sender
from memadmin.agents.profiles.playground import PlaygroundResult, try_message, try_signal
from memadmin.core import limits, validation
from memadmin.core.access import Access
from memadmin.core.templatetags.ui import as_json
from memadmin.tenants.forms import TenantField


class RenameAgentForm(forms.Form):
    name = forms.CharField(max_length=limits.ID_LENGTH)
    as_id = forms.BooleanField(label="Use the name as its agent id too", required=False)

    def __init__(self, agent: Agent, data: QueryDict | None) -> None:
        super().__init__(data, initial={"name": agent.name})
        if agent.agent_id:  # The profile's fixed id wins over either name.
            del self.fields["as_id"]
        else:
            self.fields["as_id"].help_text = "It then stops recalling what it stored under its present agent id."


class DeleteAgentForm(forms.Form):
    typed = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}))

    def __init__(self, agent: Agent, data: QueryDict | None) -> None:
        super().__init__(data)
        self.fields["typed"].label = f"Type “{agent.name}” to confirm"


_CODE = {"class": "code", "spellcheck": "false"}
_SAMPLE_SIGNAL = {"type": "ai.tool.result", "source": "/planner", "data": {"tool_name": "weather", "result": "Rain"}}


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

    def attempt(self, access: Access, agent: Agent) -> PlaygroundResult:
        data = self.cleaned_data
        sender = Sender(data["user_id"] or None, data["agent_id"] or None, data["room_id"] or None)
        return try_message(access, agent, IncomingMessage(sender, data["text"], data["app_id"] or None))


class SignalForm(forms.Form):
    signal = forms.CharField(initial=as_json(_SAMPLE_SIGNAL), widget=forms.Textarea({"rows": 9, **_CODE}))

    def attempt(self, access: Access, agent: Agent) -> PlaygroundResult:
        return try_signal(access, agent, validation.load_json(self.cleaned_data["signal"], "The signal"))


class SecretTextarea(forms.Textarea):
    def format_value(self, value: Any) -> None:
        """Never send back what was pasted, even beside an error."""


class EnvForm(forms.Form):
    tenant = TenantField(label="Where")
    agent = forms.CharField(label="Agent's name", help_text="If it exists, its scope and auto-save are replaced.")
    env = forms.CharField(
        label="The bot's .env",
        strip=False,  # So that a line keeps its number.
        max_length=limits.TEXT_BYTES,
        help_text="Only its Mem0 scope settings and ids are read. Keys and all other lines are dropped.",
        widget=SecretTextarea({"rows": 8, **_CODE, "autocomplete": "off"}),
    )
    user_id = IdField("Test as user id", "Blank means whoever was remembered last.")
