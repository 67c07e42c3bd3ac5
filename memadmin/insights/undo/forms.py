"""The forms that choose a bad run, and confirm its undo."""

from datetime import timedelta
from itertools import groupby
from typing import Any

from django import forms
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.memories.forms import ReasonForm, RetractField

_DATE_AND_TIME = forms.DateTimeInput({"type": "datetime-local", "step": "1"}, format="%Y-%m-%dT%H:%M:%S")


class RunForm(forms.Form):
    who = forms.ChoiceField(label="Agent or key", required=False)
    run = forms.CharField(label="Run's id", required=False, help_text="The run_id that its memories carry.")
    since = forms.DateTimeField(label="From", widget=_DATE_AND_TIME)
    until = forms.DateTimeField(label="To", required=False, widget=_DATE_AND_TIME, help_text="Leave empty for now.")

    def __init__(self, keys: list[Key], *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.keys: dict[str, list[Key]] = {"": []}
        choices: list[Any] = [("", "Any agent")]
        for agent, group in groupby(keys, lambda key: key.agent):
            self.keys[f"agent:{agent.pk}"] = own = list(group)
            self.keys |= {key.ref: [key] for key in own}
            options = [(key.ref, f"{agent.label}: key {key.prefix}") for key in own]
            choices.append((agent.tenant.path, [(f"agent:{agent.pk}", f"{agent.label}: all its keys"), *options]))
        self.fields["who"] = forms.ChoiceField(label=self.fields["who"].label, required=False, choices=choices)
        self.fields["since"].help_text = f"In {timezone.get_current_timezone_name()} time."

    def get_selection(self) -> dict[str, Any]:
        data = self.cleaned_data
        now = timezone.now()
        before = min(data["until"] or now, now) + timedelta(seconds=1)  # "To" includes its whole second.
        return {"keys": self.keys[data["who"]], "run_id": data["run"], "since": data["since"], "before": before}


class ConfirmationForm(forms.Form):
    ticket = ReasonForm.base_fields["ticket"]
    retract = RetractField(
        label="What it wrote was untrue, so keep agents from storing it again",
        help_text="An agent's write that repeats any of it is then withheld for review.",
    )
