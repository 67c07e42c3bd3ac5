"""What the Brand tab and a new partner's brand step share: saving the form, and the page that follows."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.web.responses import toast
from memadmin.tenants.brands import appearance, host_changes, hosts, images
from memadmin.tenants.brands.forms import BrandForm
from memadmin.tenants.middleware import StaffRequest


def save(request: StaffRequest, form: BrandForm, *, onward: str) -> HttpResponse:
    """Save a valid form, and lead to the path `onward`."""
    tenant, serving = form.tenant, hosts.tenant_of(request)
    changed = appearance.save(request.full_access, tenant, form.values(), leaving=form.cleaned_data["leaving"])
    if serving == tenant and serving and serving.host != tenant.host:
        return _moved(request, form, old_host=serving.host, onward=onward)
    if "host" in changed:
        toast(request, f"Saved. Its address is now {hosts.url_for(tenant)}.")
    else:
        toast(request, "Saved." if changed else "Nothing changed.")
    return redirect(onward)


def context_of(request: StaffRequest, form: BrandForm) -> dict[str, Any]:
    tenant = form.tenant
    users = host_changes.count_users(request.full_access, tenant) if form.gives_up_host and not request.htmx else None
    return {"tenant": tenant, "form": form, "preview": form.preview(), "users": users}


def _moved(request: StaffRequest, form: BrandForm, *, old_host: str, onward: str) -> HttpResponse:
    """Answer with a link, because the CSP lets no form be redirected to another host."""
    tenant = form.tenant
    brand = tenant.brand
    # The host that this page is on would refuse a request for an image.
    brand |= {kind: images.data_url(appearance.png(brand[kind])) for kind in appearance.IMAGES if brand[kind]}
    context = {"tenant": tenant, "brand": brand, "old_host": old_host, "address": hosts.url_for(tenant)}
    return render(request, "brands/moved.html", context | {"onward": onward})
