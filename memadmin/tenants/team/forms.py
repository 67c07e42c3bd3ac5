"""The forms that give someone a role, or invite them to one."""

from typing import Any

from django import forms

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.tenants.forms import label_tenants
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants
from memadmin.tenants.roles import Role

EVERYWHERE = "*"
TENANT_ROLES = [(role.value, role.label) for role in Role if role != Role.OPERATOR]


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=TENANT_ROLES, initial=Role.SUPPORT)
    tenant = forms.ChoiceField(label="Where")

    def __init__(self, access: Access, *args: Any) -> None:
        super().__init__(*args)
        self.tenants = {tenant.path: tenant for tenant in list_accessible_tenants(access, Permission.MANAGE)}
        choices = list(label_tenants(self.tenants.values()).items())
        if access.allows(Permission.MANAGE, ()):
            self.fields["role"] = forms.ChoiceField(choices=Role.choices, initial=Role.SUPPORT)
            choices.append((EVERYWHERE, "The whole installation"))
        if len(choices) > 1:  # The first is the widest, which nobody should grant by oversight.
            choices.insert(0, ("", "Choose…"))
        self.fields["tenant"] = forms.ChoiceField(label="Where", choices=choices)

    def get_choice(self) -> tuple[Role, Tenant | None]:
        role = Role(self.cleaned_data["role"])
        tenant = self.tenants.get(self.cleaned_data["tenant"])
        if (role == Role.OPERATOR) != (tenant is None):
            raise Invalid("The whole installation goes with the role Operator, and with no other.", field="tenant")
        return role, tenant


class InviteForm(RoleForm):
    email = forms.EmailField(label="Email address", max_length=254, widget=forms.EmailInput({"autocomplete": "off"}))
    field_order = ["email"]
