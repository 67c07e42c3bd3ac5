"""The choice between days and weeks."""

from django import forms

from memadmin.core.web.forms import FilterForm


class PeriodForm(FilterForm):
    by = forms.ChoiceField(required=False, choices=[("", "Day"), ("week", "Week")])
