"""Issuing, rotating and revoking an agent's keys."""

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents import overview
from memadmin.agents.keys.api_keys import get_key, issue_key, revoke_key, rotate_key
from memadmin.agents.models import Agent
from memadmin.agents.snippets import snippets
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.one_time_secrets import KEY, render_secret, shown_once


class KeyForm(forms.Form):
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), (7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")],
        coerce=int,
        empty_value=None,
        required=False,
    )
    rate_limit = forms.IntegerField(
        label="Calls a minute", min_value=1, required=False, help_text="Optional. It can only lower the tenant's limit."
    )


class RotateForm(forms.Form):
    overlap_hours = forms.TypedChoiceField(
        label="The old key stops",
        choices=[(0, "At once"), (1, "In an hour"), (24, "In a day"), (168, "In a week")],
        coerce=int,
        initial=24,
        help_text="Both work until then, so that the agent can be moved over with no gap.",
    )


@form_view
@needs(Permission.MANAGE)
@shown_once(KEY, onward="keys:agent_keys", with_pk=True)
def keys(request: StaffRequest, pk: int) -> HttpResponse:
    standing, form = overview.standing(request.access, pk), KeyForm(bound(request))
    agent = standing.agent
    if form.is_valid():
        with errors_on(form):
            with transaction.atomic():
                agent = overview.get_agent(request.access, pk)  # A name that has gone since would make a new agent.
                token = issue_key(request.access, agent.tenant, agent=agent.name, **form.cleaned_data)
            return _show_once(request, agent, token)
    return render(request, "agents/keys.html", {"agent": agent, "standing": standing, "form": form})


@form_view
@needs(Permission.MANAGE)
@shown_once(KEY, onward="agents:agents")
def rotate(request: StaffRequest, prefix: str) -> HttpResponse:
    key, form = get_key(request.access, prefix), RotateForm(bound(request))
    if form.is_valid():
        with errors_on(form):
            return _show_once(request, key.agent, rotate_key(request.access, prefix, **form.cleaned_data))
    return render(request, "agents/rotate.html", {"agent": key.agent, "key": key, "form": form})


@form_view
@needs(Permission.MANAGE)
def revoke(request: StaffRequest, prefix: str) -> HttpResponse:
    key = get_key(request.access, prefix)
    if request.method != "POST":
        return render(request, "agents/revoke.html", {"agent": key.agent, "key": key})
    toast(request, f"Revoked {revoke_key(request.access, prefix).prefix}.")
    return redirect(links.href(request, "keys:agent_keys", key.agent_id))


def _show_once(request: StaffRequest, agent: Agent, token: str) -> HttpResponse:
    context = {"agent": agent, "token": token, "snippets": snippets(agent, hosts.api_url(request, agent.tenant), token)}
    return render_secret(request, "agents/issued.html", context)
