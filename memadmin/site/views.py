"""The pages that belong to no feature: the home page, the switcher, the steps to a first memory, and the backend."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from memadmin.agents.extraction import configuration
from memadmin.agents.keys.api_keys import issue_key
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.usage import monthly_usage
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Forbidden
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import is_htmx_target, show_toast
from memadmin.memories.read import staff_reads
from memadmin.site import attention, backend_change, switcher
from memadmin.site.forms import AgentForm, BackendForm, Mem0ProjectForm, ProjectForm
from memadmin.site.sections import SECTIONS, list_sections
from memadmin.tenants import connections
from memadmin.tenants.brands import hosts
from memadmin.tenants.connections import LOCAL, ConnectionSettings
from memadmin.tenants.middleware import StaffRequest, requires_permission, signed_in
from memadmin.tenants.one_time_secrets import KEY, render_secret, shown_once
from memadmin.tenants.permissions import (
    find_only_project,
    require_unsuspended,
    select_accessible_tenants,
    select_managed_projects,
)
from memadmin.tenants.search import paginate_tenants


@require_safe
@signed_in
def home(request: StaffRequest) -> HttpResponse:
    require_unsuspended(request.full_access)
    if not list_sections(request.access):
        raise Forbidden("You have no role here. Ask your admin for one.", code="no_role")
    if _lacks_project(request.access):
        return redirect(links.build_url(request, "site:new_project"))
    rows = attention.list_attention_rows(request.access, request.user)
    linked = [(row, links.build_url(request, row.route, *row.args, **row.query)) for row in rows]
    return render(request, "site/home.html", {"rows": linked})


@require_safe
@signed_in
def switch(request: StaffRequest) -> HttpResponse:
    """Search the viewer's tenants: in the switcher while they type, or else on a page of its own."""
    section = next((section for section in SECTIONS if section.route == request.GET.get("section")), None)
    if is_htmx_target(request, "switcher-rows"):
        text = request.GET.get("q", "").strip()
        found = switcher.search_switcher(request, section, text) if text else switcher.build_switcher(request, section)
        return render(request, "ui/switcher.html#rows", {"switcher": found})
    page = paginate_tenants(request, select_accessible_tenants(request.full_access))
    return render(request, "site/switch.html", page | {"rows": switcher.build_rows(request, section, page["tenants"])})


@form_view
@requires_permission(Permission.MANAGE)
def new_project(request: StaffRequest) -> HttpResponse:
    if not _may_add_project(request.full_access):
        raise Forbidden("Only an org's admin may add a project.", code="needs_manage")
    access = request.full_access
    offer = backend_change.has_env_connection(access)
    initial = {"org": request.tenant and request.tenant.org.slug, "direct": True}
    form = (Mem0ProjectForm if offer else ProjectForm)(get_post_data(request), initial=initial)
    if form.is_valid():
        with show_errors_on(form):
            project = form.save(access)
            kind = form.cleaned_data.get("kind", LOCAL)
            if kind == LOCAL:
                return redirect(links.build_url(request, "site:connect_agent", at=project.path))
            tenant = backend_change.connect_from_env(access, project, kind=kind, direct=form.cleaned_data["direct"])
            return redirect(links.build_url(request, "memories:memories", at=tenant.path))
    mem0 = {name: value for name, value in settings.MEM0.items() if name != "API_KEY"} if offer else None
    return render(request, "site/project.html", {"form": form, "mem0": mem0})


@form_view
@requires_permission(Permission.DEVELOP)
@shown_once(KEY, onward="agents:agents")
def connect_agent(request: StaffRequest) -> HttpResponse:
    if _lacks_project(request.access):
        return redirect(links.build_url(request, "site:new_project"))
    form = AgentForm(request.access, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            tenant = form.cleaned_data["tenant"]
            token = issue_key(request.access, tenant, agent=form.cleaned_data["agent"])
            host = hosts.get_api_url(request, tenant)
            return render_secret(request, "site/key.html", {"token": token, "key": find_key(token), "host": host})
    project = find_only_project(request.access)
    lacks_extractor = project and not project.remote and not configuration.is_on(project)
    context = {"form": form, "project": project, "lacks_extractor": lacks_extractor}
    return render(request, "site/agent.html", context | {"may_add_project": _may_add_project(request.full_access)})


@require_safe
@requires_permission(Permission.DEVELOP)
def first_memory(request: StaffRequest, key_id: int) -> HttpResponse:
    """Answer the poll beside the snippet. A 204 leaves the page as it is."""
    handle = staff_reads.find_first_written(request.access, actor=f"key:{key_id}")
    return render(request, "site/key.html#arrived", {"handle": handle}) if handle else HttpResponse(status=204)


@form_view
@requires_permission(Permission.MANAGE)
def backend(request: StaffRequest) -> HttpResponse:
    project = find_only_project(request.access)
    if not project:
        page = paginate_tenants(request, select_managed_projects(request.access))
        return render(request, "settings/backends.html", page)
    stored = project.remote
    tested = None
    form = BackendForm(get_post_data(request), initial=vars(stored) if stored else {})
    if form.is_valid():
        wanted = ConnectionSettings(**form.cleaned_data)
        with show_errors_on(form):
            if "test" not in request.POST:
                backend_change.connect_project(request.access, project, wanted)
                show_toast(request, "Saved.")
                return redirect(links.build_url(request, "site:backend"))
            if wanted.kind != LOCAL:
                tested, _ = connections.verify_connection(request.access, project, wanted)
    caveats = list(backend_change.list_warnings(request.full_access, project, tested or stored))
    months = monthly_usage.list_mem0_calls(request.access, project)
    context = {"project": project, "form": form, "tested": tested, "caveats": caveats, "months": months}
    return render(request, "settings/backend.html" + ("#form" if request.htmx else ""), context)


@require_safe
@requires_permission(Permission.MANAGE)
def health(request: StaffRequest) -> HttpResponse:
    """Check the backend. The page asks after it has loaded, so that a backend that is down does not delay it."""
    project = find_only_project(request.access)
    connection = project.remote if project else None
    if not connection:
        return HttpResponse(status=204)
    connections.check_health(connection)
    return render(request, "settings/health.html", {"connection": connection})


def _may_add_project(access: Access) -> bool:
    return any(len(path) < 2 for path in access.paths(Permission.MANAGE))


def _lacks_project(access: Access) -> bool:
    return access.allows(Permission.MANAGE) and not select_accessible_tenants(access).exclude(parent=None).exists()
