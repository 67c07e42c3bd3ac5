"""The settings page for a project's extractor."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents.extraction import backlog, configuration
from memadmin.agents.extraction.models import Extractor
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.permissions import managed_projects


class ExtractorForm(forms.Form):
    url = forms.CharField(
        label="URL",
        required=False,
        max_length=500,
        help_text="Of an OpenAI-compatible API, such as Ollama's http://localhost:11434/v1. Blank turns it off.",
    )
    model = forms.CharField(label="Model", required=False, help_text="As the endpoint names it.")
    key = forms.CharField(
        label="API key",
        required=False,
        max_length=2000,
        help_text="Optional. Stored encrypted, and never shown again. Blank keeps the stored key for the same URL.",
        widget=forms.PasswordInput({"autocomplete": "off", "hx-preserve": "true"}),
    )
    instructions = forms.CharField(
        label="Instructions",
        required=False,
        help_text="What to keep and what to leave out. Mem0's clients call this custom_instructions.",
        widget=forms.Textarea({"rows": 4}),
    )
    sample = forms.CharField(
        label="Message to test with", required=False, initial=configuration.SAMPLE, help_text="A test stores nothing."
    )


@form_view
@needs(Permission.MANAGE)
def extractor(request: StaffRequest) -> HttpResponse:
    projects = managed_projects(request.access)
    if len(projects) != 1:
        models = dict(Extractor.objects.filter(project__in=projects).values_list("project", "model"))
        return render(request, "settings/extractors.html", {"rows": [(each, models.get(each.pk)) for each in projects]})
    [project] = projects
    if "retry" in request.POST:
        toast(request, f"Adds queued again: {backlog.retry(request.access, project):,}.")
        return redirect(links.href(request, "extraction:extractor"))
    stored, facts = configuration.get_extractor(request.access, project), None
    form = ExtractorForm(bound(request), initial=vars(stored))
    if form.is_valid():
        sample = form.cleaned_data.pop("sample") or configuration.SAMPLE
        wanted = configuration.Wanted(**form.cleaned_data)
        with errors_on(form):
            if "test" not in request.POST:
                configuration.save(request.access, project, wanted)
                toast(request, "Saved.")
                return redirect(links.href(request, "extraction:extractor"))
            facts = configuration.try_out(request.access, project, wanted, sample)
    context = {
        "project": project,
        "extractor": stored,
        "form": form,
        "facts": facts,
        "backlog": backlog.count(request.access, project),
    }
    return render(request, "settings/extractor.html" + ("#form" if request.htmx else ""), context)
