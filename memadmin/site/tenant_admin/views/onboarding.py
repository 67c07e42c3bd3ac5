"""A new partner, step by step. Each step is saved as it is done, and any after the first can be skipped."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents.keys.api_keys import issue_key
from memadmin.agents.keys.lookup import find_key
from memadmin.core.access import Permission
from memadmin.core.errors import NotFound
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.site.tenant_admin import partners
from memadmin.site.tenant_admin.forms import PartnerAdminForm, PartnerForm, PartnerKeyForm
from memadmin.tenants import tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.brands.forms import BrandForm
from memadmin.tenants.brands.views import build_brand_context, save_brand_form
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.one_time_secrets import INVITATION, KEY, render_secret, shown_once
from memadmin.tenants.roles import Role
from memadmin.tenants.team.invitations import invite


@form_view
@requires_permission(Permission.MANAGE)
def app(request: StaffRequest) -> HttpResponse:
    """Create the app. Links can fill in `like`, or `parent` and `adopt` for an `app_id` that is in the data."""
    chosen = request.tenant
    project_path = chosen.project.path if chosen and chosen.parent else None
    initial = {"parent": request.GET.get("parent") or project_path, "like": request.GET.get("like")}
    initial |= dict.fromkeys(("name", "slug", "adopt"), request.GET.get("adopt"))
    form = PartnerForm(request.full_access, get_post_data(request), initial=initial)
    if form.is_valid():
        with show_errors_on(form):
            tenant, left_out = partners.create_partner(request.full_access, **form.cleaned_data)
            return redirect(_build_step_url(request, "tenant_admin:partner_brand", tenant, left_out=left_out))
    return render(request, "tenants/partner/app.html", {"form": form})


@form_view
@requires_permission(Permission.MANAGE)
def brand(request: StaffRequest, pk: int) -> HttpResponse:
    tenant = _get_partner(request, pk)
    form = BrandForm(get_post_data(request), request.FILES or None, tenant=tenant)
    if form.is_valid():
        with show_errors_on(form):
            return save_brand_form(request, form, onward=_build_step_url(request, "tenant_admin:partner_admin", tenant))
    left_out = [label for kind, label in partners.KINDS.items() if kind in request.GET.getlist("left_out")]
    return render(request, "tenants/partner/brand.html", build_brand_context(request, form) | {"left_out": left_out})


@form_view
@requires_permission(Permission.MANAGE)
@shown_once(INVITATION, onward="tenant_admin:partner_key", with_pk=True)
def admin(request: StaffRequest, pk: int) -> HttpResponse:
    tenant = _get_partner(request, pk)
    form = PartnerAdminForm(get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            invited = invite(request.full_access, tenant, form.cleaned_data["email"], Role.ADMIN)
            if invited.link:
                return render_secret(request, "tenants/partner/admin.html", {"tenant": tenant, "invited": invited})
            show_toast(request, "The invitation is on its way.")
            return redirect(_build_step_url(request, "tenant_admin:partner_key", tenant))
    context = {"tenant": tenant, "form": form, "mails": settings.SENDS_MAIL}
    return render(request, "tenants/partner/admin.html", context)


@form_view
@requires_permission(Permission.MANAGE)
@shown_once(KEY, onward="tenant_admin:tenant", with_pk=True)
def key(request: StaffRequest, pk: int) -> HttpResponse:
    tenant = _get_partner(request, pk)
    agents = list(tenant.agents.filter(deleted_at=None).order_by("read_only", "pk").values_list("name", flat=True))
    form = PartnerKeyForm(get_post_data(request), initial={"agent": next(iter(agents), "assistant")})
    if form.is_valid():
        with show_errors_on(form):
            token = issue_key(request.full_access, tenant, agent=form.cleaned_data["agent"])
            host = hosts.get_api_url(request, tenant)
            context = {"tenant": tenant, "token": token, "key": find_key(token), "host": host}
            return render_secret(request, "tenants/partner/first_memory.html", context)
    return render(request, "tenants/partner/key.html", {"tenant": tenant, "form": form, "agents": agents})


def _get_partner(request: StaffRequest, pk: int) -> Tenant:
    tenant = tree.get_managed_tenant(request.full_access, pk)
    if not tenant.app_id:
        raise NotFound("There is no such app.")
    tree.require_not_deleted(tenant)
    return tenant


def _build_step_url(request: StaffRequest, step: str, tenant: Tenant, **query: object) -> str:
    """Return a step's path, with the app chosen in the switcher, so that the step already shows its brand."""
    return links.build_url(request, step, tenant.pk, at=tenant.path, **query)
