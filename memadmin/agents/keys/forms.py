"""The forms that issue and rotate a key."""

from django import forms

from memadmin.tenants.tokens.forms import ExpiryField


class IssueKeyForm(forms.Form):
    days = ExpiryField()
    rate_limit = forms.IntegerField(
        label="Calls a minute", min_value=1, required=False, help_text="Optional. It can only lower the tenant's limit."
    )
    user_id = forms.CharField(
        label="Only for one person",
        required=False,
        empty_value=None,
        help_text="Optional. Their user id. Use it where a model chooses the arguments, as with MCP.",
        widget=forms.TextInput({"autocomplete": "off"}),
    )


class RotateKeyForm(forms.Form):
    overlap_hours = forms.TypedChoiceField(
        label="The old key stops",
        choices=[(0, "At once"), (1, "In an hour"), (24, "In a day"), (168, "In a week")],
        coerce=int,
        initial=24,
        help_text="Both work until then, so that the agent can be moved over with no gap.",
    )
