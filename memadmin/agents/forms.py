"""The forms that rename and delete an agent."""

from django import forms
from django.http import QueryDict

from memadmin.agents.models import Agent
from memadmin.core.limits import ID_LENGTH


class RenameAgentForm(forms.Form):
    name = forms.CharField(max_length=ID_LENGTH)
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
