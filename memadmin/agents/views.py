"""The list of agents, each one's activity, snippets, settings and playground, and its setup from a bot's `.env`."""

from dataclasses import replace
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_safe

from memadmin.agents import deletion, overview
from memadmin.agents.forms import DeleteAgentForm, EnvForm, MessageForm, RenameAgentForm, SignalForm
from memadmin.agents.messages.conversation import IncomingMessage
from memadmin.agents.models import Agent, Refusal
from memadmin.agents.profiles import eliza_env, profile_edits
from memadmin.agents.profiles.default_scope import Sender
from memadmin.agents.profiles.playground import guess_sender, try_message
from memadmin.agents.snippets import build_snippets
from memadmin.agents.usage import monthly_usage
from memadmin.backends.contract import Count
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid, Unavailable
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import paginate
from memadmin.core.web.responses import show_toast
from memadmin.memories.views.empty_states import pick_remedies, suggest_all_tenants
from memadmin.tenants.brands import hosts
from memadmin.tenants.forms import set_tenant_choices
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.tree import LIMITS

_QUESTION = "What do you remember?"


@require_safe
@requires_permission(Permission.DEVELOP)
def agents(request: StaffRequest) -> HttpResponse:
    managed = overview.select_agents(request.access)
    pks, pager = paginate(request, managed.values_list("pk", flat=True))
    summaries = overview.list_summaries(request.access, pks)
    remedies = []
    if not summaries:
        wider = suggest_all_tenants(request, lambda access: Count(overview.select_agents(access).count()))
        remedies = pick_remedies(wider)
    context = {"summaries": summaries, "total": managed.count(), "pager": pager, "remedies": remedies}
    return render(request, "agents/list.html", context)


@require_safe
@requires_permission(Permission.DEVELOP)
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
@requires_permission(Permission.DEVELOP)
def snippets(request: StaffRequest, pk: int) -> HttpResponse:
    agent = overview.get_agent(request.access, pk)
    context = {"agent": agent, "snippets": build_snippets(agent, hosts.get_api_url(request, agent.tenant))}
    return render(request, "agents/snippets.html", context)


@form_view
@requires_permission(Permission.DEVELOP)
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
@requires_permission(Permission.DEVELOP)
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


@form_view
@requires_permission(Permission.DEVELOP)
def playground(request: StaffRequest, pk: int) -> HttpResponse:
    agent = overview.get_agent(request.access, pk)
    is_signal = request.GET.get("send") == "signal"
    initial = {"app_id": agent.tenant.app_id or request.session.get(_get_session_key(agent))}
    form = (SignalForm if is_signal else MessageForm)(get_post_data(request), initial=initial)
    trial = None
    if form.is_valid():
        with show_errors_on(form):
            trial = form.attempt(request.access, agent)
    context = {"agent": agent, "form": form, "is_signal": is_signal, "trial": trial}
    return render(request, "agents/playground.html", context)


@sensitive_post_parameters("env")
@form_view
@requires_permission(Permission.DEVELOP)
def from_env(request: StaffRequest) -> HttpResponse:
    form = EnvForm(get_post_data(request), initial={name: request.GET.get(name) for name in ("tenant", "agent")})
    set_tenant_choices(form, request.access, Permission.DEVELOP)
    if form.is_valid():
        with show_errors_on(form):
            data = form.cleaned_data
            # The switcher may stand on an app, while the ids belong to its org and project.
            setup = eliza_env.set_up_agent(request.full_access, data["tenant"], data["agent"], data["env"])
            request.session[_get_session_key(setup.agent)] = setup.app_id
            context = {"setup": setup, "agent": setup.agent, "host": hosts.get_api_url(request, setup.agent.tenant)}
            return render(request, "agents/set_up.html", context | _try_recall(request.access, setup, data["user_id"]))
    return render(request, "agents/from_env.html", {"form": form})


def _get_session_key(agent: Agent) -> str:
    """Return where the session keeps the bot's app id. The bot sends it with each call, so the profile has none."""
    return f"playground_app_{agent.pk}"


def _try_recall(access: Access, setup: eliza_env.EnvSetup, user_id: str) -> dict[str, Any]:
    agent = setup.agent
    try:
        sender = guess_sender(access, agent, user_id=agent.user_id or user_id, app_id=setup.app_id) or Sender()
        sender = replace(sender, user_id=user_id or sender.user_id)
        if agent.scope_mode == Agent.ScopeMode.USER and not (agent.user_id or sender.user_id):
            return {}  # Nobody is remembered yet.
        return {"trial": try_message(access, agent, IncomingMessage(sender, _QUESTION, setup.app_id))}
    except (Invalid, Unavailable) as failure:  # The profile is saved all the same.
        return {"fault": str(failure)}
