"""The settings tabs that set one policy on each tenant, such as Masking, and the suggestions of a tenant field."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import form_view
from memadmin.core.web.responses import show_toast
from memadmin.tenants import tree
from memadmin.tenants.forms import MOST_OPTIONS, label_tenants, select_choices
from memadmin.tenants.middleware import StaffRequest, requires_permission, signed_in
from memadmin.tenants.models import LEVELS, Tenant
from memadmin.tenants.permissions import get_tenant, select_accessible_tenants
from memadmin.tenants.search import list_first, paginate_tenants, search_tenants


@form_view
@requires_permission(Permission.MANAGE)
def edit_policy(request: StaffRequest, policy: str, **context: Any) -> HttpResponse:
    """Show or save a policy. Its route gives the name of the `Tenant` field, and the page's title."""
    if request.method == "POST":
        tenant = get_tenant(request.access, request.POST.get("tenant", ""))
        changed = tree.configure(request.access, tenant, {policy: request.POST.get(policy, "")})
        show_toast(request, "Saved." if changed else "Nothing changed.")
        return redirect(links.get_current_url(request))
    page = paginate_tenants(request, select_accessible_tenants(request.access, Permission.MANAGE))
    rows = [(tenant, tenant.policy(policy)) for tenant in page["tenants"]]
    return render(request, "settings/policy.html", context | page | {"policy": policy, "rows": rows})


@require_safe
@signed_in
def suggest_tenants(request: StaffRequest) -> HttpResponse:
    """Answer a `TenantSearchInput` with the tenants that match what has been typed into it."""
    levels = [level for level in LEVELS if level in request.GET.getlist("level")]
    if not levels or request.GET.get("may") not in list(Permission):
        raise Invalid("Name a permission in `may`, and an org, a project or an app in `level`.")
    permission = Permission(request.GET["may"])
    text = request.GET.get(request.GET.get("field", "q"), "")
    found = search_tenants(select_choices(request.access, permission, levels, closing=False), text)
    labels = label_tenants(request.access, permission, list_first(found, MOST_OPTIONS))
    return render(request, "ui/tenant_search_input.html#options", {"suggestions": labels.items()})


def get_managed_choice(request: StaffRequest) -> Tenant | None:
    """Return the switcher's tenant, if the actor manages all of it."""
    tenant = request.tenant
    return tenant if tenant and request.access.allows(Permission.MANAGE, tenant.parts) else None


def render_tenant_choice(request: StaffRequest, template: str) -> HttpResponse:
    """Ask whose settings are meant."""
    return render(
        request, template, paginate_tenants(request, select_accessible_tenants(request.access, Permission.MANAGE))
    )
