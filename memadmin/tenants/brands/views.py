"""The Brand tab with its preview, and a brand's images."""

import re

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import patch_cache_control
from django.views.decorators.http import require_safe

from memadmin.core.access import Permission, paths_overlap
from memadmin.core.errors import NotFound
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.tenants.brands import colours, editor, hosts
from memadmin.tenants.brands.forms import BrandForm
from memadmin.tenants.brands.models import BrandImage
from memadmin.tenants.middleware import StaffRequest, public, requires_permission
from memadmin.tenants.permissions import list_accessible_tenants

YEAR = 365 * 24 * 60 * 60


@form_view
@requires_permission(Permission.MANAGE)
def brand(request: StaffRequest) -> HttpResponse:
    tenant = request.tenant
    tenants = list_accessible_tenants(request.access, Permission.MANAGE)
    if tenant is None or tenant not in tenants:
        return render(request, "brands/choose.html", {"tenants": tenants})
    form = BrandForm(get_post_data(request), request.FILES or None, tenant=tenant)
    if form.is_valid() and not request.htmx and "preview" not in request.POST:
        with show_errors_on(form):
            return editor.save_form(request, form, onward=links.build_url(request, "brands:brand"))
    context = editor.build_context(request, form) | {"address": hosts.get_tenant_url(tenant)}
    return render(request, "brands/preview.html" if request.htmx else "brands/brand.html", context)


@require_safe
@requires_permission(Permission.MANAGE)
def preview_style(request: StaffRequest, digits: str) -> HttpResponse:
    """Serve the preview's colours as a file, because the CSP lets no fragment bring a style of its own."""
    if not re.fullmatch(r"[0-9a-fA-F]{6}", digits):
        raise NotFound("That is not a colour.")
    return HttpResponse(f".brand-sample {{ {colours.build_tokens('#' + digits)} }}", content_type="text/css")


@public
@require_safe
def image(request: HttpRequest, token: str) -> HttpResponse:
    """Serve an image to anyone, since the sign-in page shows it. It never changes, as a new image has a new token."""
    stored = BrandImage.objects.filter(token=token).first()
    host_tenant = hosts.get_host_tenant(request)
    if not stored or (host_tenant and not paths_overlap(host_tenant.parts, stored.tenant.parts)):
        raise NotFound("There is no such image.")
    response = HttpResponse(bytes(stored.png), content_type="image/png")
    patch_cache_control(response, max_age=YEAR, immutable=True)
    return response
