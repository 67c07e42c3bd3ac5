"""The forms that give someone a role, or invite them to one."""

from typing import Any

from django import forms

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.tenants.forms import TenantField, get_tenant_field
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.tenants.roles import Role

EVERYWHERE = "*"
TENANT_ROLES = [(role.value, role.label) for role in Role if role != Role.OPERATOR]


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=TENANT_ROLES, initial=Role.SUPPORT)
    tenant = TenantField(label="Where")

    def __init__(self, access: Access, *args: Any) -> None:
        super().__init__(*args)
        after = []
        if access.allows(Permission.MANAGE, ()):
            self.fields["role"] = forms.ChoiceField(choices=Role.choices, initial=Role.SUPPORT)
            after = [(EVERYWHERE, "The whole installation")]
        # The first is the widest, which nobody should grant by oversight.
        has_several = select_accessible_tenants(access, Permission.MANAGE)[:2].count() + len(after) > 1
        before = [("", "Choose…")] if has_several else []
        field = get_tenant_field(self)
        field.offer(access, Permission.MANAGE, before=before, after=after)
        if field.is_searched and after:
            field.help_text = f"For an operator, type {EVERYWHERE}"

    def get_choice(self) -> tuple[Role, Tenant | None]:
        role = Role(self.cleaned_data["role"])
        tenant = self.cleaned_data["tenant"]
        if (role == Role.OPERATOR) != (tenant is None):
            raise Invalid("The whole installation goes with the role Operator, and with no other.", field="tenant")
        return role, tenant


class InviteForm(RoleForm):
    email = forms.EmailField(label="Email address", max_length=254, widget=forms.EmailInput({"autocomplete": "off"}))
    field_order = ["email"]
