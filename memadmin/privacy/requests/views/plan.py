"""The preview, where an officer ticks each match and chooses what happens to mentions."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.access import Access, Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.privacy.erasure import targets
from memadmin.privacy.erasure.mentions import preview as preview_mentions
from memadmin.privacy.requests import plans, records, subjects
from memadmin.privacy.requests.forms import PlanForm
from memadmin.privacy.requests.models import Request
from memadmin.tenants.middleware import StaffRequest, needs

MENTION = "mention:"


@form_view
@needs(Permission.PRIVACY)
def plan(request: StaffRequest, pk: int) -> HttpResponse:
    """Terms are personal, so they are posted, and never in a URL. New ones show what they find before a save."""
    access, case, page = (
        request.access,
        records.get_request(request.access, pk),
        links.href(request, "requests:request", pk),
    )
    if case.state != Request.State.VERIFIED:
        return redirect(page)
    fault, offered = plans.discover(access, case), subjects.options(access, case)
    if offered.nobody_is_left:
        return redirect(page)
    saved, words = plans.Plan(**case.plan), plans.terms(case)
    form = PlanForm(bound(request), initial={"terms": "\n".join(words), "stop": saved.stop})
    ticked = subjects.ticked_at_first(case, offered)
    choices = dict.fromkeys(saved.delete, plans.DELETE) | dict.fromkeys(saved.redact, plans.REDACT)
    if form.is_bound:
        ticked, words = request.POST.getlist("people"), form.cleaned_data["terms"] if form.is_valid() else []
        choices = {name.removeprefix(MENTION): act for name, act in request.POST.dict().items() if MENTION in name}
    searched, mentions, elsewhere = "\n".join(words), [], None
    with errors_on(form):
        apart = [person for person in offered.people if person.digest in ticked]
        if form.is_valid() and "save" in request.POST and request.POST.get("searched", "").splitlines() == words:
            if ticked:
                plans.choose(access, pk, ticked, words=words, mentions=choices, stop=form.cleaned_data["stop"])
                return redirect(page)
            form.add_error(None, "Tick at least one match.")
        mentions = targets.mentions(access, case.tenant, words, apart=apart)
        elsewhere = preview_mentions(access, case.tenant, words, apart=apart) if words else None
    context: dict[str, Any] = {"case": case, "form": form, "fault": fault, "ticked": ticked, "searched": searched}
    context["shares_address"] = subjects.shares_address_elsewhere(request.full_access, case, offered)
    if not form.is_bound:  # A saved plan keeps what it does not list.
        choices = {mention.shown.memory.handle: plans.KEEP for mention in mentions} | choices
    rows = [(mention, plans.act_for(mention, choices)) for mention in mentions]
    return render(
        request,
        "privacy/plan.html",
        context | options_shown(access, case, offered) | {"mentions": rows, "elsewhere": elsewhere},
    )


def options_shown(access: Access, case: Request, offered: subjects.Options) -> dict[str, Any]:
    """Return what `privacy/options.html` needs to list whom an officer may tick."""
    return {"offered": offered, "matches": targets.preview(access, case.tenant, offered.people)}
