"""The list of agents, one agent's activity, and its snippets."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from memadmin.agents import overview
from memadmin.agents.models import Refusal
from memadmin.agents.snippets import snippets as snippets_for
from memadmin.agents.usage import monthly_usage
from memadmin.backends.contract import Count
from memadmin.core.access import Permission
from memadmin.core.errors import Unavailable
from memadmin.memories.views.empty_states import helpful, in_all_tenants
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.tree import LIMITS


@require_safe
@needs(Permission.MANAGE)
def agents(request: StaffRequest) -> HttpResponse:
    standings = overview.standings(request.access)
    remedies = (
        [] if standings else helpful(in_all_tenants(request, lambda access: Count(len(overview.standings(access)))))
    )
    return render(request, "agents/list.html", {"standings": standings, "remedies": remedies})


@require_safe
@needs(Permission.MANAGE)
def agent(request: StaffRequest, pk: int) -> HttpResponse:
    standing = overview.standing(request.access, pk)
    agent, tenant = standing.agent, standing.agent.tenant
    refusals = overview.refusals(request.access, agent)
    context = {
        "agent": agent,
        "standing": standing,
        "refusals": [refusal for refusal in refusals if refusal.status != Refusal.NOTICE],
        "notices": [refusal for refusal in refusals if refusal.status == Refusal.NOTICE],
        "usage": monthly_usage.this_month(request.access.within(tenant.parts))[tenant],
        "limits": {name: tenant.policy(name) for name in LIMITS},
    }
    try:
        context["written"] = overview.written(request.access, agent)
    except Unavailable as failure:  # The refusals matter most just when the backend is down.
        context["fault"] = str(failure)
    return render(request, "agents/activity.html", context)


@require_safe
@needs(Permission.MANAGE)
def snippets(request: StaffRequest, pk: int) -> HttpResponse:
    agent = overview.get_agent(request.access, pk)
    return render(
        request,
        "agents/snippets.html",
        {"agent": agent, "snippets": snippets_for(agent, hosts.api_url(request, agent.tenant))},
    )
