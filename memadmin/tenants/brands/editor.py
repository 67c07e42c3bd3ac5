"""What the Brand tab and a new partner's brand step share: saving the form, and the page that follows."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.web.responses import show_toast
from memadmin.tenants.brands import appearance, host_changes, hosts, images
from memadmin.tenants.brands.forms import BrandForm
from memadmin.tenants.middleware import StaffRequest


def save_form(request: StaffRequest, form: BrandForm, *, onward: str) -> HttpResponse:
    """Save a valid form, and lead to the path `onward`."""
    tenant = form.tenant
    host_tenant = hosts.get_host_tenant(request)
    changed = appearance.save_brand(request.full_access, tenant, form.values(), leaving=form.cleaned_data["leaving"])
    if host_tenant and host_tenant == tenant and host_tenant.host != tenant.host:
        # This page's host has moved, so it would refuse a request for an image. The CSP lets no form be redirected
        # to another host, so the answer is a link.
        brand = tenant.brand
        brand |= {
            kind: images.to_data_url(appearance.get_png(brand[kind])) for kind in appearance.IMAGE_FIELDS if brand[kind]
        }
        context = {
            "tenant": tenant,
            "brand": brand,
            "old_host": host_tenant.host,
            "address": hosts.get_tenant_url(tenant),
        }
        return render(request, "brands/moved.html", context | {"onward": onward})
    if "host" in changed:
        show_toast(request, f"Saved. Its address is now {hosts.get_tenant_url(tenant)}.")
    else:
        show_toast(request, "Saved." if changed else "Nothing changed.")
    return redirect(onward)


def build_context(request: StaffRequest, form: BrandForm) -> dict[str, Any]:
    tenant = form.tenant
    users = host_changes.count_users(request.full_access, tenant) if form.gives_up_host and not request.htmx else None
    return {"tenant": tenant, "form": form, "preview": form.preview(), "users": users}
