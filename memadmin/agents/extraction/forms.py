"""The form for a project's extractor."""

from django import forms

from memadmin.agents.extraction.configuration import SAMPLE


class ExtractorForm(forms.Form):
    url = forms.CharField(
        label="URL",
        required=False,
        max_length=500,
        help_text="Of an OpenAI-compatible API, such as Ollama's http://localhost:11434/v1. Blank turns it off.",
    )
    model = forms.CharField(label="Model", required=False, help_text="As the endpoint names it.")
    key = forms.CharField(
        label="API key",
        required=False,
        max_length=2000,
        help_text="Optional. Stored encrypted, and never shown again. Blank keeps the stored key for the same URL.",
        widget=forms.PasswordInput({"autocomplete": "off", "hx-preserve": "true"}),
    )
    instructions = forms.CharField(
        label="Instructions",
        required=False,
        help_text="What to keep and what to leave out. Mem0's clients call this custom_instructions.",
        widget=forms.Textarea({"rows": 4}),
    )
    sample = forms.CharField(
        label="Message to test with", required=False, initial=SAMPLE, help_text="A test stores nothing."
    )
