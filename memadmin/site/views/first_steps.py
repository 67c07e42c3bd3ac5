"""From an empty installation to a first memory: a project, a key, and a snippet."""

from typing import Any

from django import forms
from django.conf import settings
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from memadmin.agents.keys.api_keys import find_key, issue_key
from memadmin.core.access import Access, Permission, TenantPath
from memadmin.core.errors import Forbidden, Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.memories.read import staff_reads
from memadmin.site import backend_change
from memadmin.site.context_processors import sections
from memadmin.site.views.backend import BackendForm
from memadmin.tenants import tree
from memadmin.tenants.brands import hosts
from memadmin.tenants.connections import LOCAL
from memadmin.tenants.forms import TenantField, offer_tenants
from memadmin.tenants.middleware import StaffRequest, needs, signed_in
from memadmin.tenants.models import Connection, Tenant
from memadmin.tenants.one_time_secrets import KEY, render_secret, shown_once
from memadmin.tenants.permissions import covered, require_unsuspended


class ProjectForm(forms.Form):
    org = forms.CharField(
        label="Organisation", max_length=64, help_text="Your company.", widget=forms.TextInput({"autofocus": True})
    )
    project = forms.CharField(max_length=64, help_text="One product, whose agents share a store of memories.")

    @transaction.atomic
    def save(self, access: Access) -> Tenant:
        known = {tenant for reached in covered(access, Permission.MANAGE) for tenant in reached.lineage}
        parts: TenantPath = ()
        for field in ("org", "project"):
            siblings = sorted((each for each in known if each.parts[:-1] == parts), key=lambda each: each.pk)
            parts = (*parts, _slug_among(siblings, self.cleaned_data[field], field))
        project = tree.add_tenant(access, "/".join(parts))
        for tenant in project.lineage:
            if tenant not in known:
                tree.configure(access, tenant, {"name": self.cleaned_data[tenant.level]})
        return project


class Mem0ProjectForm(ProjectForm):
    """Where the environment names a connection to Mem0."""

    kind = forms.ChoiceField(label="Backend", choices=[*Connection.Kind.choices, (LOCAL, "The built-in store")])
    direct = BackendForm.base_fields["direct"]


class AgentForm(forms.Form):
    tenant = TenantField(
        label="Where", help_text="An app's key is confined to that app. A project's reaches all of it."
    )
    agent = forms.CharField(label="Agent's name", initial="assistant", widget=forms.TextInput({"autofocus": True}))

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        offer_tenants(self, access, Permission.MANAGE)


@require_safe
@signed_in
def home(request: StaffRequest) -> HttpResponse:
    require_unsuspended(request.full_access)
    if not (offered := sections(request.access)):
        raise Forbidden("You have no role here. Ask your admin for one.", code="no_role")
    return redirect(links.href(request, "site:new_project" if _lacks_project(request.access) else offered[0].route))


@form_view
@needs(Permission.MANAGE)
def new_project(request: StaffRequest) -> HttpResponse:
    if not _may_add_project(request.full_access):
        raise Forbidden("Only an org's admin may add a project.", code="needs_manage")
    access, offer = request.full_access, backend_change.has_offer(request.full_access)
    initial = {"org": request.tenant and request.tenant.org.slug, "direct": True}
    form = (Mem0ProjectForm if offer else ProjectForm)(bound(request), initial=initial)
    if form.is_valid():
        with errors_on(form):
            project, kind = form.save(access), form.cleaned_data.get("kind", LOCAL)
            if kind == LOCAL:
                return redirect(links.href(request, "site:connect_agent", at=project.path))
            tenant = backend_change.accept_offer(access, project, kind=kind, direct=form.cleaned_data["direct"])
            return redirect(links.href(request, "memories:memories", at=tenant.path))
    mem0 = {name: value for name, value in settings.MEM0.items() if name != "API_KEY"} if offer else None
    return render(request, "site/project.html", {"form": form, "mem0": mem0})


@form_view
@needs(Permission.MANAGE)
@shown_once(KEY, onward="agents:agents")
def connect_agent(request: StaffRequest) -> HttpResponse:
    if _lacks_project(request.access):
        return redirect(links.href(request, "site:new_project"))
    form = AgentForm(request.access, bound(request))
    if form.is_valid():
        with errors_on(form):
            tenant = form.cleaned_data["tenant"]
            token = issue_key(request.access, tenant, agent=form.cleaned_data["agent"])
            host = hosts.api_url(request, form.cleaned_data["tenant"])
            return render_secret(request, "site/key.html", {"token": token, "key": find_key(token), "host": host})
    return render(request, "site/agent.html", {"form": form, "may_add_project": _may_add_project(request.full_access)})


@require_safe
@needs(Permission.MANAGE)
def first_memory(request: StaffRequest, key_id: int) -> HttpResponse:
    """Polled beside the snippet. 204 leaves the page as it is."""
    handle = staff_reads.first_written(request.access, actor=f"key:{key_id}")
    return render(request, "site/key.html#arrived", {"handle": handle}) if handle else HttpResponse(status=204)


def _may_add_project(access: Access) -> bool:
    return any(len(path) < 2 for path in access.paths(Permission.MANAGE))


def _lacks_project(access: Access) -> bool:
    return access.allows(Permission.MANAGE) and not any(tenant.parent for tenant in covered(access))


def _slug_among(siblings: list[Tenant], name: str, field: str) -> str:
    """The slug of the tenant that is called this, in any letter case, or else a new one."""
    for attribute in ("slug", "name"):
        if same := [each for each in siblings if getattr(each, attribute).casefold() == name.casefold()]:
            return same[0].slug
    slug = name.lower() if tree.SLUG.fullmatch(name) else tree.slug_for(name)
    if taken := [each for each in siblings if each.slug.lower() == slug]:
        message = f"“{taken[0].name}” already has the short form “{slug}”. Type that name to use it, or choose another."
        raise Invalid(message, field=field)
    return slug
