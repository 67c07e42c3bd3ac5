"""The pages that rename and delete an agent."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents import deletion, overview
from memadmin.agents.forms import DeleteAgentForm, RenameAgentForm
from memadmin.agents.profiles import profile_edits
from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.tenants.middleware import StaffRequest, needs


@form_view
@needs(Permission.MANAGE)
def settings(request: StaffRequest, pk: int) -> HttpResponse:
    agent = overview.get_agent(request.access, pk)
    form = RenameAgentForm(agent, bound(request))
    if form.is_valid():
        with errors_on(form):
            changed = profile_edits.rename_agent(request.access, pk, **form.cleaned_data)
            toast(request, "The agent is renamed." if changed else "Nothing changed.")
            return redirect(links.here(request))
    return render(request, "agents/settings.html", {"agent": agent, "form": form})


@form_view
@needs(Permission.MANAGE)
def delete(request: StaffRequest, pk: int) -> HttpResponse:
    standing = overview.standing(request.access, pk)
    agent = standing.agent
    form = DeleteAgentForm(agent, bound(request))
    if form.is_valid():
        with errors_on(form):
            deletion.delete_agent(request.access, pk, **form.cleaned_data)
            toast(request, "The agent is deleted, and its keys are revoked. What it stored is still here.")
            return redirect(links.href(request, "agents:agents"))
    context = {"agent": agent, "standing": standing, "unread": deletion.count_unread(agent), "form": form}
    return render(request, "agents/delete.html", context)
