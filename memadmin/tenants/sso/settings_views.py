"""The Single sign-on tab in Settings."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.tenants import policies
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.tenants.sso import providers, vouching
from memadmin.tenants.sso.forms import GroupRoleForm, ProviderForm
from memadmin.tenants.sso.views import build_test_url
from memadmin.tenants.views import get_managed_choice, render_tenant_choice


@form_view
@requires_permission(Permission.MANAGE)
def provider_settings(request: StaffRequest) -> HttpResponse:
    tenant = get_managed_choice(request)
    if not tenant:
        return render_tenant_choice(request, "sso/choose.html")
    form = ProviderForm(providers.find_provider(tenant), get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            provider = providers.save_provider(request.full_access, tenant, **form.cleaned_data)
            if provider.has_untested_changes:
                return _finish(request, "Saved. The change applies once you have tested it.")
            return _finish(request, "Saved." if provider.tested_at else "Saved. It signs nobody in until you test it.")
    return _render_settings(request, tenant, form=form)


@require_POST
@requires_permission(Permission.MANAGE)
def group_roles(request: StaffRequest) -> HttpResponse:
    tenant = _get_tenant(request)
    form = GroupRoleForm(request.access, request.POST)
    if form.is_valid():
        with show_errors_on(form):
            if "remove" in request.POST:
                providers.remove_group_role(request.full_access, tenant, form.build_mapping())
                return _finish(request, "The group no longer gives that role.")
            providers.add_group_role(request.full_access, tenant, form.build_mapping())
            return _finish(request, "The group's members get that role when they next sign in.")
    return _render_settings(request, tenant, group_form=form)


@require_POST
@requires_permission(Permission.MANAGE)
def requirement(request: StaffRequest) -> HttpResponse:
    required = "require" in request.POST
    voucher = request.session.get(vouching.SESSION_KEY)
    providers.set_required(request.full_access, _get_tenant(request), required=required, voucher=voucher)
    return _finish(request, "Single sign-on is required from now on." if required else "It is no longer required here.")


@require_POST
@requires_permission(Permission.MANAGE)
def remove(request: StaffRequest) -> HttpResponse:
    providers.remove_provider(request.full_access, _get_tenant(request))
    return _finish(request, "The provider is removed, with the roles that its groups gave.")


def _get_tenant(request: StaffRequest) -> Tenant:
    tenant = get_managed_choice(request)
    if not tenant:
        raise Invalid("Choose a tenant in the switcher first.")
    return tenant


def _finish(request: StaffRequest, message: str) -> HttpResponse:
    show_toast(request, message)
    return redirect(links.build_url(request, "sso:sso_settings"))


def _render_settings(request: StaffRequest, tenant: Tenant, **bound_forms: Any) -> HttpResponse:
    access = request.full_access
    provider = providers.find_provider(tenant)
    slug = provider.slug if provider else providers.get_slug(tenant)
    base = hosts.get_api_url(request, tenant)
    context: dict[str, Any] = {
        "tenant": tenant,
        "provider": provider,
        "form": ProviderForm(provider, None),
        "callback": base + reverse("sso:tenant_sso_return", args=[slug]),
        "address": base + reverse("sso:tenant_sso_start", args=[slug]),
        "required_above": vouching.find_requiring(tenant.parent),
        "hosted_below": select_accessible_tenants(access.within(tenant.parts)).exclude(host="").exclude(pk=tenant.pk),
    }
    if provider:
        context |= {
            "test_url": build_test_url(access, provider),
            "group_form": GroupRoleForm(request.access, None),
            "group_roles": providers.list_group_roles(provider),
            "unvouched": providers.list_unvouched(access, provider),
            "is_imposed": policies.get_imposed_limit(access, tenant, "require_sso") is not None,
            "could_lock_out": providers.could_lock_out(access, tenant, request.session.get(vouching.SESSION_KEY)),
        }
    return render(request, "sso/settings.html", context | bound_forms)
