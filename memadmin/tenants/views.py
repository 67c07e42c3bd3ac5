"""The settings tabs that list the tenants and set one policy on each, such as Masking and Traces."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view
from memadmin.core.web.responses import show_toast
from memadmin.tenants import tree
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.permissions import get_tenant, list_accessible_tenants


@form_view
@requires_permission(Permission.MANAGE)
def edit_policy(request: StaffRequest, policy: str, **context: Any) -> HttpResponse:
    """Show or save a policy. Its route gives the name of the `Tenant` field, and the page's title."""
    if request.method == "POST":
        tenant = get_tenant(request.access, request.POST.get("tenant", ""))
        changed = tree.configure(request.access, tenant, {policy: request.POST.get(policy, "")})
        show_toast(request, "Saved." if changed else "Nothing changed.")
        return redirect(links.replace_params(request.path, at=request.GET.get("at")))
    rows = [(tenant, tenant.policy(policy)) for tenant in list_accessible_tenants(request.access, Permission.MANAGE)]
    return render(request, "settings/policy.html", context | {"policy": policy, "rows": rows})
