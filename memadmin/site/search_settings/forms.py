"""The form for an embeddings endpoint."""

from django import forms


class EmbeddingEndpointForm(forms.Form):
    url = forms.CharField(
        label="URL",
        max_length=500,
        help_text="Of an OpenAI-compatible API, such as Ollama's http://localhost:11434/v1.",
    )
    model = forms.CharField(help_text="As the endpoint names it, such as text-embedding-3-small.")
    key = forms.CharField(
        label="API key",
        required=False,
        max_length=2000,
        help_text="Optional. Stored encrypted, and never shown again. Blank keeps the stored key for the same URL.",
        widget=forms.PasswordInput({"autocomplete": "off"}),
    )
