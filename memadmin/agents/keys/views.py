"""The pages that issue, rotate and revoke an agent's keys."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents import overview
from memadmin.agents.keys.api_keys import get_key, issue_key, revoke_key, rotate_key
from memadmin.agents.keys.forms import IssueKeyForm, RotateKeyForm
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import Agent
from memadmin.agents.snippets import build_snippets
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.one_time_secrets import KEY, render_secret, shown_once


@form_view
@requires_permission(Permission.DEVELOP)
@shown_once(KEY, onward="keys:agent_keys", with_pk=True)
def keys(request: StaffRequest, pk: int) -> HttpResponse:
    summary = overview.get_summary(request.access, pk)
    form = IssueKeyForm(get_post_data(request))
    agent = summary.agent
    if form.is_valid():
        with show_errors_on(form):
            # It is read again, because a name that has gone since would make a new agent.
            with overview.lock_agent(request.access, pk) as agent:
                token = issue_key(request.access, agent.tenant, agent=agent.name, **form.cleaned_data)
            return _render_new_key(request, agent, token)
    return render(request, "agents/keys.html", {"agent": agent, "summary": summary, "form": form})


@form_view
@requires_permission(Permission.DEVELOP)
@shown_once(KEY, onward="agents:agents")
def rotate(request: StaffRequest, prefix: str) -> HttpResponse:
    key = get_key(request.access, prefix)
    form = RotateKeyForm(get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            return _render_new_key(request, key.agent, rotate_key(request.access, prefix, **form.cleaned_data))
    return render(request, "agents/rotate.html", {"agent": key.agent, "key": key, "form": form})


@form_view
@requires_permission(Permission.DEVELOP)
def revoke(request: StaffRequest, prefix: str) -> HttpResponse:
    key = get_key(request.access, prefix)
    if request.method != "POST":
        return render(request, "agents/revoke.html", {"agent": key.agent, "key": key})
    show_toast(request, f"Revoked {revoke_key(request.access, prefix).prefix}.")
    return redirect(links.build_url(request, "keys:agent_keys", key.agent_id))


def _render_new_key(request: StaffRequest, agent: Agent, token: str) -> HttpResponse:
    key = find_key(token)
    snippets = build_snippets(
        agent, hosts.get_api_url(request, agent.tenant), token, user_id=key.user_id if key else ""
    )
    return render_secret(request, "agents/issued.html", {"agent": agent, "token": token, "snippets": snippets})
