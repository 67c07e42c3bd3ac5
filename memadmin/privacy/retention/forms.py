"""The form for a new retention rule."""

from typing import Any

from django import forms

from memadmin.backends.memory import MEMORY_CLASSES
from memadmin.backends.special_categories import SPECIAL_CHOICES
from memadmin.core.access import Access, Permission
from memadmin.memories import hooks
from memadmin.tenants.forms import TenantField, set_tenant_choices
from memadmin.tenants.permissions import AccessibleTenants


class RuleForm(forms.Form):
    tenant = TenantField(label="Project or app", help_text="A project's rule covers all of its apps.")
    memory_class = forms.ChoiceField(
        label="Class",
        required=False,
        choices=[("", "Any"), *((name, name.capitalize()) for name in MEMORY_CLASSES)],
        help_text="Only records have one.",
    )
    category = forms.CharField(label="Category", required=False, help_text="Spelt exactly. Blank means any.")
    special_category = forms.ChoiceField(
        label="Special category",
        required=False,
        choices=[("", "Whether it has one or not"), *SPECIAL_CHOICES],
        help_text="Such as health or religion. The label comes from a memory's words, so check the preview.",
    )
    age_days = forms.IntegerField(label="Older than, in days", required=False, help_text="Since it was created.")
    idle_days = forms.IntegerField(
        label="Run idle for, in days", required=False, help_text="Since the last write with its run_id."
    )

    def __init__(self, data: Any, access: Access) -> None:
        super().__init__(data)
        set_tenant_choices(self, access, Permission.PRIVACY)
        if not (self["memory_class"].data or hooks.has_records(AccessibleTenants(access, Permission.PRIVACY))):
            del self.fields["memory_class"]
