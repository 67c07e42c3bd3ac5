"""The form that issues a service token."""

from django import forms

from memadmin.tenants.team.forms import RoleForm


class ExpiryField(forms.TypedChoiceField):
    def __init__(self) -> None:
        choices = [("", "Never"), (7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")]
        super().__init__(label="Expires", choices=choices, coerce=int, empty_value=None, required=False)


class TokenForm(RoleForm):
    name = forms.CharField(max_length=100, help_text="The system that will use it. The audit log shows this name.")
    days = ExpiryField()
    field_order = ["name"]
