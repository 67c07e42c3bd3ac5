"""The Brand tab with its preview, a brand's images, and the parts that a new partner's brand step shares."""

import re
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.cache import patch_cache_control
from django.views.decorators.http import require_safe

from memadmin.core.access import Permission, paths_overlap
from memadmin.core.errors import NotFound
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.tenants.brands import appearance, colours, hosts, images
from memadmin.tenants.brands.forms import BrandForm
from memadmin.tenants.brands.models import BrandImage
from memadmin.tenants.middleware import StaffRequest, public, requires_permission
from memadmin.tenants.sso import providers
from memadmin.tenants.views import get_managed_choice, render_tenant_choice

YEAR = 365 * 24 * 60 * 60


@form_view
@requires_permission(Permission.MANAGE)
def brand(request: StaffRequest) -> HttpResponse:
    tenant = get_managed_choice(request)
    if not tenant:
        return render_tenant_choice(request, "brands/choose.html")
    form = BrandForm(get_post_data(request), request.FILES or None, tenant=tenant)
    if form.is_valid() and not request.htmx and "preview" not in request.POST:
        with show_errors_on(form):
            return save_brand_form(request, form, onward=links.build_url(request, "brands:brand"))
    context = build_brand_context(request, form) | {"address": hosts.get_tenant_url(tenant)}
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


def save_brand_form(request: StaffRequest, form: BrandForm, *, onward: str) -> HttpResponse:
    """Save a valid form, and lead to the path `onward`."""
    tenant = form.tenant
    host_tenant = hosts.get_host_tenant(request)
    changed = appearance.save_brand(request.full_access, tenant, form.values(), leaving=form.cleaned_data["leaving"])
    address = hosts.get_tenant_url(tenant)
    if host_tenant and host_tenant == tenant and host_tenant.host != tenant.host:
        # This page's host has moved, so it would refuse a request for an image. The CSP lets no form be redirected
        # to another host, so the answer is a link.
        stored = {kind: token for kind, token in tenant.brand.items() if kind in appearance.IMAGE_FIELDS and token}
        brand = tenant.brand | {kind: images.to_data_url(appearance.get_png(token)) for kind, token in stored.items()}
        context = {"tenant": tenant, "brand": brand, "old_host": host_tenant.host, "address": address, "onward": onward}
        return render(request, "brands/moved.html", context)
    if "host" in changed:
        show_toast(request, f"Saved. Its address is now {address}.")
    else:
        show_toast(request, "Saved." if changed else "Nothing changed.")
    return redirect(onward)


def build_brand_context(request: StaffRequest, form: BrandForm) -> dict[str, Any]:
    tenant = form.tenant
    context = {"tenant": tenant, "form": form, "preview": form.preview()}
    if form.changes_host and not request.htmx:
        context["users"] = hosts.count_users(request.full_access, tenant) if tenant.host else None
        context["providers"] = providers.list_served(request.full_access, tenant)
        context["leaving"] = hosts.get_host_name(tenant)
    return context
