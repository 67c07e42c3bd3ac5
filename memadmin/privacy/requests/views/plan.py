"""The preview, where an officer ticks each match and chooses what happens to mentions."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.privacy.erasure import mentions, targets
from memadmin.privacy.requests import plans, records, subjects
from memadmin.privacy.requests.forms import PlanForm
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.middleware import StaffRequest, requires_permission

MENTION = "mention:"


@form_view
@requires_permission(Permission.PRIVACY)
def plan(request: StaffRequest, pk: int) -> HttpResponse:
    """Show or save the plan. Terms are personal, so they are posted. New terms show what they find before a save."""
    access = request.access
    privacy_request = records.get_request(access, pk)
    page = links.build_url(request, "requests:request", pk)
    if privacy_request.state != PrivacyRequest.State.VERIFIED:
        return redirect(page)
    fault = plans.discover_matches(access, privacy_request)
    offered = subjects.get_options(access, privacy_request)
    if offered.nobody_is_left:
        return redirect(page)
    saved = plans.RequestPlan(**privacy_request.plan)
    words = plans.decrypt_terms(privacy_request)
    form = PlanForm(get_post_data(request), initial={"terms": "\n".join(words), "stop": saved.stop})
    ticked = subjects.get_default_ticks(privacy_request, offered)
    choices = dict.fromkeys(saved.delete, plans.DELETE) | dict.fromkeys(saved.redact, plans.REDACT)
    if form.is_bound:
        ticked = request.POST.getlist("people")
        words = form.cleaned_data["terms"] if form.is_valid() else []
        choices = {name.removeprefix(MENTION): act for name, act in request.POST.dict().items() if MENTION in name}
    found = []
    elsewhere = None
    with show_errors_on(form):
        except_for = [person for person in offered.people if person.digest in ticked]
        if form.is_valid() and "save" in request.POST and request.POST.get("searched", "").splitlines() == words:
            if ticked:
                plans.save_plan(access, pk, ticked, words=words, mentions=choices, stop=form.cleaned_data["stop"])
                return redirect(page)
            form.add_error(None, "Tick at least one match.")
        found = targets.find_mentions(access, privacy_request.tenant, words, except_for=except_for)
        elsewhere = (
            mentions.preview_loose_text(access, privacy_request.tenant, words, except_for=except_for) if words else None
        )
    context: dict[str, Any] = {"privacy_request": privacy_request, "form": form, "fault": fault, "ticked": ticked}
    context["shares_address"] = subjects.shares_address_elsewhere(request.full_access, privacy_request, offered)
    if not form.is_bound:  # A saved plan keeps what it does not list.
        choices = {mention.shown.memory.handle: plans.KEEP for mention in found} | choices
    rows = [(mention, plans.get_mention_action(mention, choices)) for mention in found]
    context |= {"searched": "\n".join(words), "mentions": rows, "elsewhere": elsewhere}
    context |= {"offered": offered, "matches": targets.preview_people(access, privacy_request.tenant, offered.people)}
    return render(request, "privacy/plan.html", context)
