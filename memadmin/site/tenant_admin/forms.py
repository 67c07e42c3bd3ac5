"""The forms of the Tenants section."""

from typing import Any

from django import forms
from django.http import QueryDict

from memadmin.core.access import Access, Permission
from memadmin.tenants import policies, tree
from memadmin.tenants.forms import label_tenants
from memadmin.tenants.models import POLICY_DEFAULTS, Tenant
from memadmin.tenants.permissions import list_accessible_tenants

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
    parent = forms.ChoiceField(label="Create")
    adopt = forms.BooleanField(label="Adopt the memories that already have this app_id", required=False)

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        managed = list_accessible_tenants(access, Permission.MANAGE)
        self.tenants = {tenant.path: tenant for tenant in managed if not tenant.deletion_started}
        self.labels = label_tenants(self.tenants.values())
        self._set_choices("parent", self.list_parents(access))

    def list_parents(self, access: Access) -> list[tuple[str, str]]:
        kinds = {"org": "A project", "project": "An app"}
        parents = [tenant for tenant in self.tenants.values() if tenant.level in kinds]
        below = [(tenant.path, f"{kinds[tenant.level]} in {self.labels[tenant.path]}") for tenant in parents]
        return [(TOP, "An org"), *below] if access.allows(Permission.MANAGE, ()) else below

    def clean_parent(self) -> Tenant | None:
        return self.tenants.get(self.cleaned_data["parent"])

    @property
    def asks_to_adopt(self) -> bool:
        return bool(self["adopt"].value() or self["adopt"].errors)

    def _set_choices(self, name: str, choices: list[tuple[str, str]]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = choices

    def _list_choices(self, level: str) -> list[tuple[str, str]]:
        return [(path, self.labels[path]) for path, tenant in self.tenants.items() if tenant.level == level]


class PartnerForm(TenantForm):
    parent = forms.ChoiceField(label="Project", help_text="Its memories go to this project's backend.")
    like = forms.ChoiceField(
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
        self._set_choices("like", [("", "Blank"), *self._list_choices("app")])

    def list_parents(self, access: Access) -> list[tuple[str, str]]:
        return self._list_choices("project")

    def clean_like(self) -> Tenant | None:
        return self.tenants.get(self.cleaned_data["like"])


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
