"""The forms of the first run, and of a project's backend."""

from typing import Any

from django import forms

from memadmin.core.access import Access, Permission, TenantPath
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid
from memadmin.core.private_network import MEM0_URL
from memadmin.tenants import tree
from memadmin.tenants.connections import LOCAL
from memadmin.tenants.forms import TenantField, set_tenant_choices
from memadmin.tenants.models import Connection, Tenant
from memadmin.tenants.permissions import list_accessible_tenants


class BackendForm(forms.Form):
    kind = forms.ChoiceField(label="Backend", choices=[(LOCAL, "The built-in store"), *Connection.Kind.choices])
    url = forms.CharField(
        label="URL", required=False, max_length=500, help_text=f"For Mem0 Platform, blank means {MEM0_URL}."
    )
    key = forms.CharField(
        label="API key",
        required=False,
        max_length=2000,
        help_text="Stored encrypted, and never shown again. Blank keeps the stored key.",
        widget=forms.PasswordInput({"autocomplete": "off", "hx-preserve": "true"}),
    )
    direct = forms.BooleanField(
        label="Agents also call Mem0 directly",
        required=False,
        help_text="Then the audit log, locks, holds and receipts say that they cannot cover those calls.",
    )


class ProjectForm(forms.Form):
    org = forms.CharField(
        label="Organisation", max_length=64, help_text="Your company.", widget=forms.TextInput({"autofocus": True})
    )
    project = forms.CharField(max_length=64, help_text="One product, whose agents share a store of memories.")

    def save(self, access: Access) -> Tenant:
        known = {tenant for managed in list_accessible_tenants(access, Permission.MANAGE) for tenant in managed.lineage}
        parts: TenantPath = ()
        for field in ("org", "project"):
            siblings = sorted((tenant for tenant in known if tenant.parts[:-1] == parts), key=lambda tenant: tenant.pk)
            parts = (*parts, _choose_slug(siblings, self.cleaned_data[field], field))
        has_org = any(tenant.parts == parts[:1] for tenant in known)
        with locked(parts if has_org else parts[:1]):
            project = tree.add_tenant(access, "/".join(parts))
            for tenant in project.lineage:
                if tenant not in known:
                    tree.configure(access, tenant, {"name": self.cleaned_data[tenant.level]})
            return project


class Mem0ProjectForm(ProjectForm):
    """The form for a first project when the environment names a connection to Mem0."""

    kind = forms.ChoiceField(label="Backend", choices=[*Connection.Kind.choices, (LOCAL, "The built-in store")])
    direct = BackendForm.base_fields["direct"]


class AgentForm(forms.Form):
    tenant = TenantField(
        label="Where", help_text="An app's key is confined to that app. A project's reaches all of it."
    )
    agent = forms.CharField(label="Agent's name", initial="assistant", widget=forms.TextInput({"autofocus": True}))

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        set_tenant_choices(self, access, Permission.DEVELOP)


def _choose_slug(siblings: list[Tenant], name: str, field: str) -> str:
    """Return the slug of the sibling that has this name, in any letter case, or else a new slug."""
    for attribute in ("slug", "name"):
        for sibling in siblings:
            if getattr(sibling, attribute).casefold() == name.casefold():
                return sibling.slug
    slug = name.lower() if tree.SLUG.fullmatch(name) else tree.make_slug(name)
    taken = [sibling for sibling in siblings if sibling.slug.lower() == slug]
    if taken:
        message = f"“{taken[0].name}” already has the short form “{slug}”. Type that name to use it, or choose another."
        raise Invalid(message, field=field)
    return slug
