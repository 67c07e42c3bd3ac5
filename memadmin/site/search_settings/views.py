"""The Search tab of the settings."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.backends.inference import catalogue, choices
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, show_errors_on
from memadmin.core.web.responses import is_htmx_target, show_toast
from memadmin.site.search_settings import configuration
from memadmin.site.search_settings.forms import EmbeddingEndpointForm
from memadmin.tenants.middleware import StaffRequest, requires_permission

_MODELS = {"english": catalogue.ENGLISH, "multilingual": catalogue.MULTILINGUAL}


@form_view
@requires_permission(Permission.MANAGE)
def search_settings(request: StaffRequest) -> HttpResponse:
    access = request.full_access
    status = configuration.read_status(access)
    chosen = status.embedding.source if status.embedding else None
    initial = {"url": chosen.url, "model": chosen.name} if chosen and chosen.url else {}
    form = EmbeddingEndpointForm(request.POST if "url" in request.POST else None, initial=initial)
    if request.POST.get("use") in _MODELS:
        configuration.switch_to_model(access, _MODELS[request.POST["use"]])
        return _confirm(request, "The switch has begun.")
    if "reranks" in request.POST:
        configuration.set_reranking(access, reranks=request.POST["reranks"] == "on")
        return _confirm(request, "Saved.")
    if form.is_valid():
        with show_errors_on(form):
            configuration.switch_to_endpoint(access, **form.cleaned_data)
            return _confirm(request, "The endpoint works, and the switch has begun.")
    context = {"status": status, "chosen": chosen, "form": form, "models": _MODELS, "is_pinned": choices.is_pinned()}
    fragment = "#status" if is_htmx_target(request, "search-status") else ""
    return render(request, f"settings/search.html{fragment}", context)


def _confirm(request: StaffRequest, message: str) -> HttpResponse:
    show_toast(request, message)
    return redirect(links.build_url(request, "site:search_settings"))
