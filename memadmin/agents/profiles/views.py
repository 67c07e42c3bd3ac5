"""The page that edits an agent's profile, and offers the presets."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.agents import overview
from memadmin.agents.profiles.forms import ProfileForm
from memadmin.agents.profiles.profile_edits import PRESETS, save_profile
from memadmin.core.access import Permission
from memadmin.core.templatetags.ui import as_json
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.tenants.middleware import StaffRequest, requires_permission


@form_view
@requires_permission(Permission.DEVELOP)
def profile(request: StaffRequest, pk: int) -> HttpResponse:
    agent = overview.get_agent(request.access, pk)
    preset = PRESETS.get(request.GET.get("preset", ""))
    initial: dict[str, Any] = vars(agent) | (preset.settings(agent) if preset else {})
    initial["capture_patterns"] = "\n".join(initial["capture_patterns"])
    initial["capture_rules"] = as_json(initial["capture_rules"]) if initial["capture_rules"] else ""
    form = ProfileForm(get_post_data(request), initial=initial)
    if form.is_valid():
        # It is read again, because a name that has gone since would make a new agent.
        with show_errors_on(form), overview.lock_agent(request.access, pk) as agent:
            save_profile(request.access, agent.tenant, agent.name, form.cleaned_data)
            show_toast(request, "Saved.")
            return redirect(links.build_url(request, "profiles:agent_profile", pk))
    return render(request, "agents/profile.html", {"agent": agent, "form": form, "presets": PRESETS, "chosen": preset})
