from typing import Any

from django import forms

from memadmin.backends.memory import CLASSES
from memadmin.core.access import Access, Permission
from memadmin.tenants.forms import tenant_labels
from memadmin.tenants.permissions import covered


class RuleForm(forms.Form):
    tenant = forms.ChoiceField(label="Project or app", help_text="A project's rule covers all of its apps.")
    memory_class = forms.ChoiceField(
        label="Class",
        required=False,
        choices=[("", "Any"), *((name, name.capitalize()) for name in CLASSES)],
        help_text="Only records have one.",
    )
    category = forms.CharField(label="Category", required=False, help_text="Spelt exactly. Blank means any.")
    age_days = forms.IntegerField(label="Older than, in days", required=False, help_text="Since it was created.")
    idle_days = forms.IntegerField(
        label="Run idle for, in days", required=False, help_text="Since the last write with its run_id."
    )

    def __init__(self, data: Any, access: Access) -> None:
        super().__init__(data)
        tenants = [tenant for tenant in covered(access, Permission.PRIVACY) if tenant.parent]
        self.fields["tenant"].choices = tenant_labels(tenants)  # type: ignore[attr-defined]
