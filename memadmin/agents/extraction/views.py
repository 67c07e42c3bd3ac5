"""The settings page for a project's extractor."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents.extraction import backlog, configuration
from memadmin.agents.extraction.forms import AppInstructionsForm, ExtractorForm
from memadmin.agents.extraction.models import Extractor
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import find_only_project_or_app, select_managed_projects
from memadmin.tenants.search import paginate_tenants


@form_view
@requires_permission(Permission.MANAGE)
def extractor(request: StaffRequest) -> HttpResponse:
    project = find_only_project_or_app(request.access)
    if project and project.app_id:
        return _edit_app_instructions(request, project)
    if not project:
        page = paginate_tenants(request, select_managed_projects(request.access))
        models = dict(Extractor.objects.filter(project__in=page["tenants"]).values_list("project", "model"))
        rows = [(listed, models.get(listed.pk)) for listed in page["tenants"]]
        return render(request, "settings/extractors.html", page | {"rows": rows})
    if "retry" in request.POST:
        show_toast(request, f"Adds queued again: {backlog.retry_failed(request.access, project):,}.")
        return redirect(links.build_url(request, "extraction:extractor"))
    stored = configuration.get_extractor(request.access, project)
    facts = None
    form = ExtractorForm(get_post_data(request), initial=vars(stored))
    if form.is_valid():
        sample = form.cleaned_data.pop("sample") or configuration.SAMPLE
        settings = configuration.ExtractorSettings(**form.cleaned_data)
        with show_errors_on(form):
            if "test" not in request.POST:
                configuration.save_extractor(request.access, project, settings)
                show_toast(request, "Saved.")
                return redirect(links.build_url(request, "extraction:extractor"))
            facts = configuration.try_extractor(request.access, project, settings, sample)
    counts = backlog.count_backlog(request.access, project)
    context = {"project": project, "extractor": stored, "form": form, "facts": facts, "backlog": counts}
    return render(request, "settings/extractor.html" + ("#form" if request.htmx else ""), context)


def _edit_app_instructions(request: StaffRequest, app: Tenant) -> HttpResponse:
    initial = {"instructions": configuration.get_instructions(request.access, app)}
    form = AppInstructionsForm(get_post_data(request), initial=initial)
    if form.is_valid():
        with show_errors_on(form):
            configuration.save_instructions(request.access, app, form.cleaned_data["instructions"])
            show_toast(request, "Saved.")
            return redirect(links.build_url(request, "extraction:extractor"))
    context = {"app": app, "form": form, "is_on": configuration.is_on(app.project)}
    return render(request, "settings/app_instructions.html", context)
