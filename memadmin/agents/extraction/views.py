"""The settings page for a project's extractor."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents.extraction import backlog, configuration
from memadmin.agents.extraction.forms import ExtractorForm
from memadmin.agents.extraction.models import Extractor
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.permissions import managed_projects


@form_view
@needs(Permission.MANAGE)
def extractor(request: StaffRequest) -> HttpResponse:
    projects = managed_projects(request.access)
    if len(projects) != 1:
        models = dict(Extractor.objects.filter(project__in=projects).values_list("project", "model"))
        rows = [(project, models.get(project.pk)) for project in projects]
        return render(request, "settings/extractors.html", {"rows": rows})
    [project] = projects
    if "retry" in request.POST:
        toast(request, f"Adds queued again: {backlog.retry_failed(request.access, project):,}.")
        return redirect(links.href(request, "extraction:extractor"))
    stored = configuration.get_extractor(request.access, project)
    facts = None
    form = ExtractorForm(bound(request), initial=vars(stored))
    if form.is_valid():
        sample = form.cleaned_data.pop("sample") or configuration.SAMPLE
        settings = configuration.Wanted(**form.cleaned_data)
        with errors_on(form):
            if "test" not in request.POST:
                configuration.save(request.access, project, settings)
                toast(request, "Saved.")
                return redirect(links.href(request, "extraction:extractor"))
            facts = configuration.try_extractor(request.access, project, settings, sample)
    counts = backlog.count_backlog(request.access, project)
    context = {"project": project, "extractor": stored, "form": form, "facts": facts, "backlog": counts}
    return render(request, "settings/extractor.html" + ("#form" if request.htmx else ""), context)
