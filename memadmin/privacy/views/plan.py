"""The preview, where an officer ticks each match and chooses what happens to mentions."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core import links
from memadmin.core.access import Permission
from memadmin.core.forms import bound, errors_on, form_view
from memadmin.privacy.desk import cases, planning
from memadmin.privacy.desk.models import Request
from memadmin.privacy.erasure import finding
from memadmin.privacy.views.forms import PlanForm
from memadmin.tenants.gate import StaffRequest, needs

MENTION = "mention:"


@form_view
@needs(Permission.PRIVACY)
def plan(request: StaffRequest, pk: int) -> HttpResponse:
    """Terms are personal, so they are posted, and never in a URL. New ones show what they find before a save."""
    access, case, page = request.access, cases.get_request(request.access, pk), links.href(request, "request", pk)
    if case.state != Request.State.VERIFIED:
        return redirect(page)
    matches, saved, words = planning.matches(access, case), planning.Plan(**case.plan), planning.terms(case)
    form = PlanForm(bound(request), initial={"terms": "\n".join(words), "stop": saved.stop})
    ticked = saved.people or [match.person.digest for match in matches if len(matches) == 1]
    choices = dict.fromkeys(saved.delete, planning.DELETE) | dict.fromkeys(saved.redact, planning.REDACT)
    if form.is_bound:
        ticked, words = request.POST.getlist("people"), form.cleaned_data["terms"] if form.is_valid() else []
        choices = {name.removeprefix(MENTION): act for name, act in request.POST.dict().items() if MENTION in name}
    searched, mentions = "\n".join(words), []
    with errors_on(form):
        apart = [match.person for match in matches if match.person.digest in ticked]
        if form.is_valid() and "save" in request.POST and request.POST.get("searched", "").splitlines() == words:
            if apart:
                planning.choose(access, pk, ticked, words=words, mentions=choices, stop=form.cleaned_data["stop"])
                return redirect(page)
            form.add_error(None, "Tick at least one match.")
        mentions = finding.mentions(access, case.tenant, words, apart=apart)
    context = {"case": case, "form": form, "matches": matches, "ticked": ticked, "searched": searched}
    rows = [(mention, choices.get(mention.shown.memory.handle, "")) for mention in mentions]
    return render(request, "privacy/plan.html", context | {"mentions": rows})
