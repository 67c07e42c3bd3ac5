"""The settings page that says where a project's memories live."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from memadmin.agents.usage import mem0_calls
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.site import backend_change
from memadmin.site.forms import BackendForm
from memadmin.tenants import connections
from memadmin.tenants.connections import LOCAL, Wanted
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.permissions import managed_projects


@form_view
@needs(Permission.MANAGE)
def backend(request: StaffRequest) -> HttpResponse:
    projects = managed_projects(request.access)
    if len(projects) != 1:
        return render(request, "settings/backends.html", {"projects": projects})
    [project] = projects
    stored = project.remote
    tested = None
    form = BackendForm(bound(request), initial=vars(stored) if stored else {})
    if form.is_valid():
        wanted = Wanted(**form.cleaned_data)
        with errors_on(form):
            if "test" not in request.POST:
                backend_change.connect(request.access, project, wanted)
                toast(request, "Saved.")
                return redirect(links.href(request, "site:backend"))
            if wanted.kind != LOCAL:
                tested, _ = connections.try_out(request.access, project, wanted)
    caveats = list(backend_change.list_warnings(request.full_access, project, tested or stored))
    months = mem0_calls.by_month(request.access, project)
    context = {"project": project, "form": form, "tested": tested, "caveats": caveats, "months": months}
    return render(request, "settings/backend.html" + ("#form" if request.htmx else ""), context)


@require_safe
@needs(Permission.MANAGE)
def health(request: StaffRequest) -> HttpResponse:
    """Check the backend. The page asks after it has loaded, so that a backend that is down does not delay it."""
    projects = managed_projects(request.access)
    connection = projects[0].remote if len(projects) == 1 else None
    if not connection:
        return HttpResponse(status=204)
    connections.check(connection)
    return render(request, "settings/health.html", {"connection": connection})
