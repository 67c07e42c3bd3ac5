"""The forms of the Tenants section."""

from typing import Any

from django import forms
from django.http import QueryDict

from memadmin.core.access import Access, Permission
from memadmin.tenants import policies, tree
from memadmin.tenants.forms import TenantField, get_tenant_field
from memadmin.tenants.models import POLICY_DEFAULTS, Tenant

TOP = "/"  # No tenant has this path.


class TenantSearchForm(forms.Form):
    """For the search box, which keeps the order while someone types."""

    q = forms.CharField(required=False)
    sort = forms.CharField(required=False)


class TenantForm(forms.Form):
    name = forms.CharField(max_length=100, widget=forms.TextInput({"autofocus": True}))
    slug = forms.CharField(
        label="Id",
        required=False,
        max_length=64,
        help_text="It never changes. For an app, it is the memories' app_id. Leave it blank to use the name.",
    )
    parent = TenantField(label="Create")
    adopt = forms.BooleanField(label="Adopt the memories that already have this app_id", required=False)

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.offer_parents(access, get_tenant_field(self, "parent"))

    def offer_parents(self, access: Access, field: TenantField) -> None:
        def describe(tenant: Tenant, label: str) -> str:
            return f"{'An app' if tenant.parent else 'A project'} in {label}"

        top = [(TOP, "An org")] if access.allows(Permission.MANAGE, ()) else []
        field.offer(access, Permission.MANAGE, ("org", "project"), before=top, describe=describe, closing=False)
        if field.is_searched:
            field.label = "Inside"
            field.required = not top
            field.help_text = "An org gets a project, and a project an app."
            if top:
                field.help_text += " Leave it blank to create an org."

    @property
    def asks_to_adopt(self) -> bool:
        return bool(self["adopt"].value() or self["adopt"].errors)


class PartnerForm(TenantForm):
    parent = TenantField(label="Project", help_text="Its memories go to this project's backend.")
    like = TenantField(
        label="Start from",
        required=False,
        help_text="Copies its limits, policies, rules and agents' settings. Never its names, staff, keys or data.",
    )
    with_brand = forms.BooleanField(
        label="It is the same partner, so copy its brand too",
        required=False,
        help_text="The new app's staff will see that product name, logo and colour.",
    )

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(access, *args, **kwargs)
        like = get_tenant_field(self, "like")
        like.offer(access, Permission.MANAGE, ("app",), before=[("", "Blank")], closing=False)

    def offer_parents(self, access: Access, field: TenantField) -> None:
        field.offer(access, Permission.MANAGE, ("project",), closing=False)


class TenantSettingsForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Its id stays, so no key, memory or log is touched.")
    mem0_id = forms.CharField(label="Id at Mem0", required=False, help_text="Lets agents go on sending that id.")
    undo_days = forms.IntegerField(label="Undo window, in days", required=False, min_value=1, max_value=365)
    rate_limit = forms.IntegerField(label="Calls a minute, for each key", required=False, min_value=1)
    call_quota = forms.IntegerField(label="Calls a month", required=False, min_value=1)
    memory_quota = forms.IntegerField(label="Stored memories", required=False, min_value=1)

    def __init__(self, access: Access, tenant: Tenant, data: QueryDict | None) -> None:
        super().__init__(data, initial=dict(vars(tenant)))
        if tenant.app_id:
            del self.fields["mem0_id"]
        for name in ("undo_days", *tree.LIMITS):
            inherited = tenant.parent.policy(name) if tenant.parent else POLICY_DEFAULTS.get(name)
            self.fields[name].widget.attrs["placeholder"] = f"{inherited:,} (inherited)" if inherited else "No limit"
            self.fields[name].disabled = name in tree.LIMITS and not tree.manages_parent(access, tenant)
        self.initial["undo_days"] = tenant.undo_days and tenant.policy("undo_days")
        max_days = policies.get_max_days(access, tenant, "undo_days")
        if max_days:
            self.fields["undo_days"].widget.attrs["max"] = max_days
            self.fields["undo_days"].help_text = f"At most {max_days}, which is fixed from above."

    @property
    def values(self) -> dict[str, Any]:
        """Return only what was changed, since setting a protection also binds the roles below."""
        return {name: self.cleaned_data[name] for name in self.changed_data}


class DeleteTenantForm(forms.Form):
    typed = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}))

    def __init__(self, tenant: Tenant, data: QueryDict | None) -> None:
        super().__init__(data)
        self.fields["typed"].label = f"Type “{tenant.name}” to confirm"


class PartnerAdminForm(forms.Form):
    email = forms.EmailField(label="Their admin's email", widget=forms.EmailInput({"autofocus": True}))


class PartnerKeyForm(forms.Form):
    agent = forms.CharField(label="Agent's name", widget=forms.TextInput({"autofocus": True, "list": "agents"}))
