"""The form that asks why a person or a memory is to be unmasked."""

from django import forms

from memadmin.memories.masking.unmask import UnmaskReason


class UnmaskForm(forms.Form):
    reason = forms.ChoiceField(
        choices=[("", "Choose one"), *UnmaskReason.choices], widget=forms.Select({"autofocus": True})
    )
    ticket = forms.CharField(widget=forms.TextInput({"placeholder": "SUP-1042", "autocomplete": "off"}))
