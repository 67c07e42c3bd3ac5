"""Form fields that pick a tenant."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.urls import reverse

from memadmin.core.access import Access, Permission
from memadmin.core.web import links
from memadmin.tenants import search
from memadmin.tenants.models import LEVELS, Tenant, match_levels
from memadmin.tenants.permissions import select_accessible_tenants

MOST_OPTIONS = 50  # With more tenants than this, a field is searched and not scrolled.

Choice = tuple[str, str]


class TenantSearchInput(forms.TextInput):
    """A box for a tenant's path, which suggests tenants as someone types a part of a name or path."""

    template_name = "ui/tenant_search_input.html"

    def __init__(self, url: str, suggestions: Sequence[Choice]) -> None:
        super().__init__({"autocomplete": "off", "spellcheck": "false", "placeholder": "Type a name, or a path"})
        self.url = url
        self.suggestions = suggestions

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        url = links.replace_params(self.url, field=name)
        return super().get_context(name, value, attrs) | {"url": url, "suggestions": self.suggestions}


class TenantField(forms.ChoiceField):
    """Picks a tenant by its path. A choice that is no tenant, or none, is cleaned to None."""

    tenants: QuerySet[Tenant]

    def offer(
        self,
        access: Access,
        permission: Permission,
        levels: Sequence[str] = LEVELS,
        *,
        before: Sequence[Choice] = (),
        after: Sequence[Choice] = (),
        describe: Callable[[Tenant, str], str] = lambda tenant, label: label,
        closing: bool = True,
    ) -> None:
        """Offer the tenants at these levels, and other choices around them. `closing` ones are being deleted."""
        self.tenants = select_choices(access, permission, levels, closing=closing)
        first = search.list_first(self.tenants, MOST_OPTIONS + 1)
        labels = label_tenants(access, permission, first)
        self.choices = [*before, *((tenant.path, describe(tenant, labels[tenant.path])) for tenant in first), *after]
        self.other_values = {value for value, _ in (*before, *after)}
        if len(first) > MOST_OPTIONS:
            paths = set(access.paths(permission))
            at = "/".join(paths.pop()) if len(paths) == 1 else None
            url = links.replace_params(reverse("site:tenant_options"), at=at, may=permission, level=list(levels))
            self.widget = TenantSearchInput(url, [*after, *labels.items()])
            message = "Choose one of the suggestions, or type a tenant's whole path, such as org/project."
            self.error_messages["invalid_choice"] = message

    @property
    def is_searched(self) -> bool:
        return isinstance(self.widget, TenantSearchInput)

    def clean(self, value: Any) -> Tenant | None:
        path = self.to_python(value).strip()
        tenant = self.tenants.filter(path=path).first() if path and path.isprintable() else None
        if tenant is None:
            self.validate(path)
        return tenant

    def valid_value(self, value: str) -> bool:
        return value in self.other_values


def select_choices(access: Access, permission: Permission, levels: Sequence[str], *, closing: bool) -> QuerySet[Tenant]:
    tenants = select_accessible_tenants(access, permission).filter(match_levels(*levels))
    return (
        tenants if closing else tenants.filter(closed_at=None, parent__closed_at=None, parent__parent__closed_at=None)
    )


def label_tenants(access: Access, permission: Permission, tenants: Collection[Tenant]) -> dict[str, str]:
    """Return a label for each path. It names only accessible ancestors, and adds the path if two read alike."""
    names = {
        tenant: " › ".join(node.name for node in tenant.lineage if access.allows(permission, node.parts))
        for tenant in tenants
    }
    uses = Counter(names.values())
    return {tenant.path: name if uses[name] == 1 else f"{name} ({tenant.path})" for tenant, name in names.items()}


def get_tenant_field(form: forms.Form, name: str = "tenant") -> TenantField:
    field = form.fields[name]
    assert isinstance(field, TenantField)
    return field


def set_tenant_choices(form: forms.Form, access: Access, permission: Permission, name: str = "tenant") -> None:
    """Fill a form's field with the projects and apps where the actor has the permission."""
    get_tenant_field(form, name).offer(access, permission, ("project", "app"))
