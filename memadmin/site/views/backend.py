"""The settings page that says where a project's memories live."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from memadmin.agents.usage import mem0_calls
from memadmin.core.access import Permission
from memadmin.core.private_network import MEM0_URL
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.site import backend_change
from memadmin.tenants import connections
from memadmin.tenants.connections import LOCAL, Wanted
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.models import Connection
from memadmin.tenants.permissions import managed_projects


class BackendForm(forms.Form):
    kind = forms.ChoiceField(label="Backend", choices=[(LOCAL, "The built-in store"), *Connection.Kind.choices])
    url = forms.CharField(
        label="URL", required=False, max_length=500, help_text=f"For Mem0 Platform, blank means {MEM0_URL}."
    )
    key = forms.CharField(
        label="API key",
        required=False,
        max_length=2000,
        help_text="Stored encrypted, and never shown again. Blank keeps the stored key.",
        widget=forms.PasswordInput({"autocomplete": "off", "hx-preserve": "true"}),
    )
    direct = forms.BooleanField(
        label="Agents also call Mem0 directly",
        required=False,
        help_text="Then the audit log, locks, holds and receipts say that they cannot cover those calls.",
    )


@form_view
@needs(Permission.MANAGE)
def backend(request: StaffRequest) -> HttpResponse:
    projects = managed_projects(request.access)
    if len(projects) != 1:
        return render(request, "settings/backends.html", {"projects": projects})
    [project] = projects
    stored, tested = project.remote, None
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
    caveats = list(backend_change.caveats(request.full_access, project, tested or stored))
    months = mem0_calls.by_month(request.access, project)
    context = {"project": project, "form": form, "tested": tested, "caveats": caveats, "months": months}
    return render(request, "settings/backend.html" + ("#form" if request.htmx else ""), context)


@require_safe
@needs(Permission.MANAGE)
def health(request: StaffRequest) -> HttpResponse:
    """Asked for after the page has loaded, so that a backend that is down does not hold up its own settings."""
    projects = managed_projects(request.access)
    if len(projects) != 1 or not (connection := projects[0].remote):
        return HttpResponse(status=204)
    connections.check(connection)
    return render(request, "settings/health.html", {"connection": connection})
