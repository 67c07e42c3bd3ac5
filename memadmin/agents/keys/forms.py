"""The forms that issue and rotate a key."""

from django import forms


class IssueKeyForm(forms.Form):
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), (7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")],
        coerce=int,
        empty_value=None,
        required=False,
    )
    rate_limit = forms.IntegerField(
        label="Calls a minute", min_value=1, required=False, help_text="Optional. It can only lower the tenant's limit."
    )


class RotateKeyForm(forms.Form):
    overlap_hours = forms.TypedChoiceField(
        label="The old key stops",
        choices=[(0, "At once"), (1, "In an hour"), (24, "In a day"), (168, "In a week")],
        coerce=int,
        initial=24,
        help_text="Both work until then, so that the agent can be moved over with no gap.",
    )
