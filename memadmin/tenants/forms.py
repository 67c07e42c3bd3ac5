"""Form fields that pick a tenant."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from django import forms

from memadmin.core.access import Access, Permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants


class TenantField(forms.ChoiceField):
    tenants: dict[str, Tenant]

    def clean(self, value: Any) -> Tenant:
        return self.tenants[super().clean(value)]


def label_tenants(tenants: Collection[Tenant]) -> dict[str, str]:
    """Return a label for each path. It names only ancestors among `tenants`, and adds the path if two read alike."""
    visible = set(tenants)
    names = {tenant: " › ".join(node.name for node in tenant.lineage if node in visible) for tenant in tenants}
    uses = Counter(names.values())
    return {tenant.path: name if uses[name] == 1 else f"{name} ({tenant.path})" for tenant, name in names.items()}


def set_tenant_choices(form: forms.Form, access: Access, permission: Permission, name: str = "tenant") -> None:
    """Fill a form's field with the projects and apps where the actor has the permission."""
    field = form.fields[name]
    tenants = list_accessible_tenants(access, permission)
    assert isinstance(field, TenantField)
    field.tenants = {tenant.path: tenant for tenant in tenants if tenant.parent}
    field.choices = [(path, label) for path, label in label_tenants(tenants).items() if path in field.tenants]
