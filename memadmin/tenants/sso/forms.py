"""The forms of the Single sign-on tab."""

from django import forms
from django.http import QueryDict

from memadmin.core.access import Access, Permission
from memadmin.tenants.forms import TenantField, get_tenant_field
from memadmin.tenants.models import IdentityProvider
from memadmin.tenants.roles import Role
from memadmin.tenants.sso.providers import GroupRole
from memadmin.tenants.team.forms import TENANT_ROLES

_PLAIN = {"autocomplete": "off", "spellcheck": "false"}


class ProviderForm(forms.Form):
    issuer = forms.CharField(
        max_length=300,
        help_text="Such as https://login.microsoftonline.com/DIRECTORY-ID/v2.0, or https://example.okta.com.",
        widget=forms.TextInput(_PLAIN),
    )
    client_id = forms.CharField(label="Client id", max_length=255, widget=forms.TextInput(_PLAIN))
    secret = forms.CharField(
        label="Client secret", required=False, max_length=1000, widget=forms.PasswordInput({"autocomplete": "off"})
    )
    groups_claim = forms.CharField(
        label="Claim that lists groups", max_length=200, initial="groups", widget=forms.TextInput(_PLAIN)
    )

    def __init__(self, provider: IdentityProvider | None, data: QueryDict | None) -> None:
        super().__init__(data, initial=dict(vars(provider)) if provider else None)
        if provider:
            self.initial["groups_claim"] = provider.next_groups_claim or provider.groups_claim
            self.fields["secret"].help_text = "Leave it blank to keep the one in use."


class GroupRoleForm(forms.Form):
    group = forms.CharField(widget=forms.TextInput(_PLAIN))
    role = forms.ChoiceField(choices=TENANT_ROLES, initial=Role.SUPPORT)
    tenant = TenantField(label="Where")

    def __init__(self, access: Access, data: QueryDict | None) -> None:
        super().__init__(data)
        get_tenant_field(self).offer(access, Permission.MANAGE)

    def build_mapping(self) -> GroupRole:
        return GroupRole(self.cleaned_data["group"], Role(self.cleaned_data["role"]), self.cleaned_data["tenant"])
