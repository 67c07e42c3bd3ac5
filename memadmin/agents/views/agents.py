"""The list of agents, and each agent's activity, snippets and settings."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from memadmin.agents import deletion, overview
from memadmin.agents.forms import DeleteAgentForm, RenameAgentForm
from memadmin.agents.models import Refusal
from memadmin.agents.profiles import profile_edits
from memadmin.agents.snippets import build_snippets
from memadmin.agents.usage import monthly_usage
from memadmin.backends.contract import Count
from memadmin.core.access import Permission
from memadmin.core.errors import Unavailable
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.memories.views.empty_states import pick_remedies, suggest_all_tenants
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.tree import LIMITS


@require_safe
@requires_permission(Permission.MANAGE)
def agents(request: StaffRequest) -> HttpResponse:
    summaries = overview.list_summaries(request.access)
    remedies = []
    if not summaries:
        remedies = pick_remedies(
            suggest_all_tenants(request, lambda access: Count(len(overview.list_summaries(access))))
        )
    return render(request, "agents/list.html", {"summaries": summaries, "remedies": remedies})


@require_safe
@requires_permission(Permission.MANAGE)
def agent(request: StaffRequest, pk: int) -> HttpResponse:
    summary = overview.get_summary(request.access, pk)
    agent = summary.agent
    refusals = overview.list_refusals(request.access, agent)
    context = {
        "agent": agent,
        "summary": summary,
        "refusals": [refusal for refusal in refusals if refusal.status != Refusal.NOTICE],
        "notices": [refusal for refusal in refusals if refusal.status == Refusal.NOTICE],
        "usage": monthly_usage.get_current_usage(request.access.within(agent.tenant.parts))[agent.tenant],
        "limits": {name: agent.tenant.policy(name) for name in LIMITS},
    }
    try:
        context["written"] = overview.list_written_memories(request.access, agent)
    except Unavailable as failure:  # The refusals matter most just when the backend is down.
        context["fault"] = str(failure)
    return render(request, "agents/activity.html", context)


@require_safe
@requires_permission(Permission.MANAGE)
def snippets(request: StaffRequest, pk: int) -> HttpResponse:
    agent = overview.get_agent(request.access, pk)
    context = {"agent": agent, "snippets": build_snippets(agent, hosts.get_api_url(request, agent.tenant))}
    return render(request, "agents/snippets.html", context)


@form_view
@requires_permission(Permission.MANAGE)
def settings(request: StaffRequest, pk: int) -> HttpResponse:
    agent = overview.get_agent(request.access, pk)
    form = RenameAgentForm(agent, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            changed = profile_edits.rename_agent(request.access, pk, **form.cleaned_data)
            show_toast(request, "The agent is renamed." if changed else "Nothing changed.")
            return redirect(links.get_current_url(request))
    return render(request, "agents/settings.html", {"agent": agent, "form": form})


@form_view
@requires_permission(Permission.MANAGE)
def delete(request: StaffRequest, pk: int) -> HttpResponse:
    summary = overview.get_summary(request.access, pk)
    agent = summary.agent
    form = DeleteAgentForm(agent, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            deletion.delete_agent(request.access, pk, **form.cleaned_data)
            show_toast(request, "The agent is deleted, and its keys are revoked. What it stored is still here.")
            return redirect(links.build_url(request, "agents:agents"))
    context = {"agent": agent, "summary": summary, "unread": deletion.count_unfinished_adds(agent), "form": form}
    return render(request, "agents/delete.html", context)
