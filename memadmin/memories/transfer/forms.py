"""The forms that start an import or a copy."""

from typing import Any

from django import forms

from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.memories.transfer import langgraph, uploads
from memadmin.tenants.forms import TenantField, set_tenant_choices


class UploadForm(forms.Form):
    file = forms.FileField(
        help_text=f"CSV, JSON or JSON Lines in UTF-8, .xlsx, or OpenMemory's .zip, up to {uploads.LIMIT}.",
        widget=forms.FileInput({"data-max-bytes": limits.UPLOAD_BYTES, "data-too-large": uploads.OVER_THE_LIMIT}),
    )
    tenant = TenantField(label="Import into")

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        set_tenant_choices(self, access, Permission.IMPORT)


class NamespacesForm(forms.Form):
    patterns = forms.CharField(
        label="Namespace patterns",
        required=False,
        help_text="One on each line. Check the people in the preview before you import.",
        widget=forms.Textarea({"rows": 3, "placeholder": f"memories.{langgraph.PERSON}", "spellcheck": "false"}),
    )


class CopyForm(forms.Form):
    source = TenantField(label="From")
    target = TenantField(label="To", help_text="An app takes the source's memories that have no app.")
    assign_app = forms.CharField(
        label="App for memories that have none",
        required=False,
        help_text="Optional, from one project to another: the app's short name, which is its app_id.",
    )

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        set_tenant_choices(self, access, Permission.EXPORT, "source")
        set_tenant_choices(self, access, Permission.IMPORT, "target")
