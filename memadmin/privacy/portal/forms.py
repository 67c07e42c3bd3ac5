"""The portal's forms, and the form of its tab in Settings."""

from typing import Any

from django import forms
from django.core.validators import MaxLengthValidator
from django.http import QueryDict
from django.utils.translation import gettext_lazy

from memadmin.memories.forms import ProseField
from memadmin.tenants.models import Tenant
from memadmin.tenants.portal_settings import NONE, PortalAct, split_list

MOST_CHARACTERS = 2_000  # Of a correction, unless the memory is longer already.


class OwnSearchForm(forms.Form):
    q = forms.CharField(required=False, max_length=200)


class OwnCorrectionForm(forms.Form):
    text = ProseField(label=gettext_lazy("What should it say?"))
    seen = forms.CharField(widget=forms.HiddenInput)

    def __init__(self, data: QueryDict | None, *, text: str, seen: str) -> None:
        super().__init__(data, initial={"text": text, "seen": seen})
        self.fields["text"].validators.append(MaxLengthValidator(max(MOST_CHARACTERS, len(text))))


class OwnErasureForm(forms.Form):
    understood = forms.BooleanField(
        label=gettext_lazy("I understand that this cannot be undone."),
        error_messages={"required": gettext_lazy("Tick the box to go on.")},
    )


class PortalSettingsForm(forms.Form):
    acts = forms.MultipleChoiceField(
        label="Besides reading and searching, they can",
        choices=PortalAct.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    frame_origins = forms.CharField(
        label="Sites that may show it in a frame",
        required=False,
        help_text="One on each line, such as https://app.example.com.",
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )

    def __init__(self, tenant: Tenant, data: QueryDict | None) -> None:
        origins = split_list(tenant.policy("frame_origins"))
        initial = {"acts": split_list(tenant.policy("portal_acts")), "frame_origins": "\r\n".join(origins)}
        super().__init__(data, initial=initial)

    @property
    def values(self) -> dict[str, Any]:
        """Return only what was changed, so that the rest is still inherited."""
        values = {}
        if "acts" in self.changed_data:
            values["portal_acts"] = " ".join(self.cleaned_data["acts"]) or NONE
        if "frame_origins" in self.changed_data:
            values["frame_origins"] = self.cleaned_data["frame_origins"] or NONE
        return values
