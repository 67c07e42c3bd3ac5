"""The forms for a project's extractor, and for an app's instructions."""

from typing import Any

from django import forms

from memadmin.agents.extraction.configuration import SAMPLE


class CategoriesField(forms.Field):
    """Shows `custom_categories` as lines, each a name and perhaps its description."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        pairs = (pair for category in value for pair in category.items())
        return "\n".join(name if name == text else f"{name}: {' '.join(text.split())}" for name, text in pairs)

    def to_python(self, value: Any) -> list[dict[str, str]]:
        lines = (line.partition(": ") for line in (value or "").splitlines() if line.strip())
        return [{name.strip(): text.strip()} for name, _, text in lines]


class AppInstructionsForm(forms.Form):
    instructions = forms.CharField(
        required=False,
        help_text="What to keep and what to leave out in this app. The project's instructions apply too.",
        widget=forms.Textarea({"rows": 6}),
    )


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
    categories = CategoriesField(
        required=False,
        help_text="One a line, like “billing: invoices and payments”. Blank means Mem0's 15, such as food and travel.",
        widget=forms.Textarea({"rows": 3}),
    )
    sample = forms.CharField(
        label="Message to test with", required=False, initial=SAMPLE, help_text="A test stores nothing."
    )
