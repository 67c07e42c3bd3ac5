"""A form field that picks a project or an app."""

from typing import Any

from django import forms

from memadmin.core.access import Access, Permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import covered


class TenantField(forms.ChoiceField):
    tenants: dict[str, Tenant]

    def clean(self, value: Any) -> Tenant:
        return self.tenants[super().clean(value)]


def offer_tenants(form: forms.Form, access: Access, permission: Permission, name: str = "tenant") -> None:
    """Fill a form's field with the projects and apps where the permission is held."""
    field, tenants = form.fields[name], covered(access, permission)
    assert isinstance(field, TenantField)
    field.tenants = {tenant.path: tenant for tenant in tenants if tenant.parent}
    field.choices = [
        (path, " › ".join(above.name for above in tenant.lineage if above in tenants))
        for path, tenant in field.tenants.items()
    ]
