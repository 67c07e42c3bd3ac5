"""The settings page that says where a project's memories live."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from memadmin.agents.usage import monthly_usage
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.site import backend_change
from memadmin.site.forms import BackendForm
from memadmin.tenants import connections
from memadmin.tenants.connections import LOCAL, ConnectionSettings
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.permissions import list_managed_projects


@form_view
@requires_permission(Permission.MANAGE)
def backend(request: StaffRequest) -> HttpResponse:
    projects = list_managed_projects(request.access)
    if len(projects) != 1:
        return render(request, "settings/backends.html", {"projects": projects})
    [project] = projects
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
    projects = list_managed_projects(request.access)
    connection = projects[0].remote if len(projects) == 1 else None
    if not connection:
        return HttpResponse(status=204)
    connections.check_health(connection)
    return render(request, "settings/health.html", {"connection": connection})
