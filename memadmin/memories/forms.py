"""The forms that change memories and people. They only parse, and the services enforce the rules."""

import csv
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.limits import ID_LENGTH
from memadmin.core.validation import clean_json, load_json
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.tenants.forms import TenantField, set_tenant_choices

RETRACT = "This was untrue, so keep agents from storing it again"
RETRACT_MANY = "These were untrue, so keep agents from storing them again"


class ProseField(forms.CharField):
    widget = forms.Textarea({"rows": 4, "dir": "auto"})

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")  # Browsers send line breaks so.


class LabelsField(forms.CharField):
    """A line of CSV, so that a label with a comma in it stays whole."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(self._quote, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        line = " ".join((super().to_python(value) or "").splitlines())
        try:
            return [part.strip() for part in next(csv.reader([line], skipinitialspace=True)) if part.strip()]
        except csv.Error:
            raise forms.ValidationError(f"Each is limited to {ID_LENGTH} characters.") from None

    @staticmethod
    def _quote(label: str) -> str:
        return '"{}"'.format(label.replace('"', '""')) if "," in label or label.startswith('"') else label


class JsonField(forms.JSONField):
    widget = forms.Textarea({"rows": 3, "class": "mono", "spellcheck": "false"})

    def to_python(self, value: Any) -> Any:
        try:
            return clean_json(load_json(value, "This"), "JSON") if value and value.strip() else None
        except Invalid as problem:
            raise forms.ValidationError(str(problem)) from None

    def bound_data(self, data: Any, initial: Any) -> Any:
        return forms.fields.InvalidJSONInput(data or "")  # Shown again exactly as it was typed.


class RetractField(forms.BooleanField):
    """The choice that makes a retraction. No reason code implies it."""

    def __init__(self, *, help_text: str, initial: bool = False, label: str = RETRACT) -> None:
        super().__init__(label=label, required=False, initial=initial, help_text=help_text)


class MemoryFields(forms.Form):
    memory = ProseField(label="Text", widget=forms.Textarea({"rows": 4, "dir": "auto", "autofocus": True}))
    tags = LabelsField(required=False, help_text="Separated by commas.")
    categories = LabelsField(required=False, help_text="Separated by commas.")
    metadata = JsonField(required=False, help_text="A JSON object.")
    expiration_date = forms.DateField(
        label="Expires after",
        required=False,
        help_text="Agents stop seeing it after this day.",
        widget=forms.DateInput({"type": "date"}),
    )

    folded: tuple[str, ...] = ("tags", "categories", "metadata", "expiration_date")  # Behind "More fields".

    @property
    def unfolded(self) -> bool:
        return any(name in self.errors for name in self.folded)


class AddMemoryForm(MemoryFields):
    tenant = TenantField(label="Where")
    user_id = forms.CharField(label="Person's id", required=False, help_text="The user_id that agents know them by.")
    agent_id = forms.CharField(label="Agent's id", required=False)
    run_id = forms.CharField(label="Run's id", required=False)
    app_id = forms.CharField(label="App's id", required=False, help_text="Only for an app that is not in the list.")

    field_order = ["memory", "tenant", "user_id", "agent_id", "run_id", "app_id"]
    folded = ("run_id", "app_id", *MemoryFields.folded)

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        set_tenant_choices(self, access, Permission.WRITE)

    def build_row(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value != "" and name != "tenant"}


class ReasonForm(forms.Form):
    reason = forms.ChoiceField(choices=ReasonCode.choices)
    ticket = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "SUP-1042", "autocomplete": "off"}))
    retract = RetractField(
        label=RETRACT_MANY, help_text="An agent's write that repeats one is then withheld for review."
    )

    def get_reason(self) -> Reason:
        data = self.cleaned_data
        return Reason(data["reason"], data["ticket"], data.get("note", ""), retract=data.get("retract", False))


class CorrectionForm(ReasonForm, MemoryFields):
    note = forms.CharField(required=False, help_text="Kept with the revision, and never in the audit log.")
    retract = RetractField(
        initial=True, help_text="An agent's write that repeats the old text is then withheld for review."
    )
    content = JsonField(required=False)
    expires_at = forms.DateTimeField(
        label="Expires",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local", "step": "1"}, format="%Y-%m-%dT%H:%M:%S"),
    )
    seen = forms.CharField(widget=forms.HiddenInput)

    field_order = ["memory", "content", "expires_at", "retract", "reason", "ticket", "note"]

    def __init__(self, memory: Memory, data: QueryDict | None = None) -> None:
        super().__init__(data, initial=to_row(memory) | {"seen": memory.fingerprint, "expires_at": memory.expires_at})
        if memory.namespace:
            self.fields["memory"].required = False
            zone = timezone.get_current_timezone_name()
            help_text = f"In {zone} time. It is then deleted for good. Leave empty to keep it."
            self.fields["expires_at"].help_text = help_text
            if not memory.expiration_date:  # One kind of expiry is enough to choose from.
                del self.fields["expiration_date"]
        else:
            del self.fields["content"], self.fields["expires_at"]
        self.editable = [name for name in self.fields if name in (*MemoryFields.base_fields, "content", "expires_at")]
        # The page sends back what it showed, so that only what was really edited is written.
        for name in self.editable:
            self.fields[name].show_hidden_initial = True

    def get_edits(self) -> dict[str, Any]:
        touched = (name for name in self.editable if name in self.changed_data)
        return {name: None if self.cleaned_data[name] == "" else self.cleaned_data[name] for name in touched}

    def rebase(self, memory: Memory) -> "CorrectionForm":
        """Return a form with what was typed here, over the memory as someone else has left it."""
        fresh = CorrectionForm(memory)
        data = self.data.copy()  # type: ignore[attr-defined]
        data["seen"] = memory.fingerprint
        for name in self.editable:
            data[fresh[name].html_initial_name] = current = fresh[name].value() or ""
            if name not in self.changed_data:
                data[name] = current
        return CorrectionForm(memory, data)


class RevertForm(forms.Form):
    number = forms.IntegerField()
    seen = forms.CharField()


class PurgeForm(forms.Form):
    confirm = forms.RegexField(
        r"(?i)^\s*delete\s*$",
        label="Type “delete” to confirm",
        error_messages={"invalid": "Type the word delete."},
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}),
    )


class DismissalForm(forms.Form):
    until = forms.DateTimeField()
    notice = forms.IntegerField(required=False, min_value=1)
    person = forms.SlugField(required=False)


class TagForm(forms.Form):
    tag = forms.CharField(widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}))


class PersonDetailsForm(forms.Form):
    name = forms.CharField(required=False, widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}))
    email = forms.CharField(label="Email address", required=False, widget=forms.EmailInput({"autocomplete": "off"}))
    seen = forms.CharField(widget=forms.HiddenInput)


class AliasForm(forms.Form):
    alias = forms.CharField(
        label="Another id of theirs",
        help_text="As agents send it in this app, letter case included.",
        max_length=ID_LENGTH,
    )


class PeopleKeysForm(forms.Form):
    name_key = forms.CharField(label="Metadata key that has a name", required=False)
    email_key = forms.CharField(label="Metadata key that has an email address", required=False)


class ReplacementForm(forms.Form):
    replacement = forms.CharField(
        label="Replaced by", error_messages={"required": "Choose the memory that is true now."}
    )
