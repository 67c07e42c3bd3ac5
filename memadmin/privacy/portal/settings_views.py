"""The Portal tab in Settings."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.access import Permission
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.privacy.portal.forms import PortalSettingsForm
from memadmin.tenants import tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.views import get_managed_choice, render_tenant_choice


@form_view
@requires_permission(Permission.MANAGE)
def portal_settings(request: StaffRequest) -> HttpResponse:
    tenant = get_managed_choice(request)
    if not tenant:
        return render_tenant_choice(request, "portal/choose.html")
    form = PortalSettingsForm(tenant, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            values = {"portal_acts": "", "frame_origins": ""} if "inherit" in request.POST else form.values
            show_toast(request, "Saved." if tree.configure(request.access, tenant, values) else "Nothing changed.")
            return redirect(request.get_full_path())
    context = {"tenant": tenant, "form": form, "address": hosts.get_api_url(request, tenant)}
    return render(request, "portal/settings.html", context)
