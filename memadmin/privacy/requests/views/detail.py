"""One request's page, the acts on it, and its export."""

from typing import Any

from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from memadmin.audit.actors import names_of
from memadmin.core.access import Permission
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.core.web import links
from memadmin.core.web.forms import form_view
from memadmin.core.web.responses import toast, wants
from memadmin.people.data_registry import Subject
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import FORMATS
from memadmin.privacy.erasure import targets
from memadmin.privacy.requests import anonymization, fulfilment, intake, opt_outs, plans, records, subjects
from memadmin.privacy.requests.models import Request
from memadmin.privacy.requests.views.plan import options_shown
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.trail.actions import Action

_FOR_NOBODY: dict[str, str] = {
    Request.Kind.ACCESS: "The export will say so.",
    Request.Kind.ERASURE: "The receipt will say so.",
    Request.Kind.CORRECTION: "Nothing was corrected, and the request is closed.",
    Request.Kind.STOP: "New memories under it are refused.",
}


@form_view
@needs(Permission.PRIVACY)
def detail(request: StaffRequest, pk: int) -> HttpResponse:
    case, problem = records.get_request(request.access, pk), None
    if wants(request, "progress"):
        polled = _work(case)
        return render(request, "privacy/work.html#progress", polled) if polled["busy"] else HttpResponseClientRefresh()
    if request.method == "POST":
        try:
            toast(request, _act(request, case))
            return redirect(links.href(request, "requests:request", pk))
        except (Invalid, Conflict, Unavailable) as refusal:
            problem = str(refusal)
    return render(request, "privacy/request.html", _page(request, case) | _work(case) | {"problem": problem})


@require_safe
@needs(Permission.EXPORT)
def download(request: StaffRequest, pk: int, format: str) -> FileResponse:
    file = exports.open_file(request.access, pk, format)
    return FileResponse(file, as_attachment=True, filename=f"REQ-{pk}.{format}", content_type=FORMATS[format])


def _act(request: StaffRequest, case: Request) -> str:
    access, given = request.access, request.POST
    match given.get("act"):
        case "identify":
            subjects.identify(access, case.pk, given.getlist("people"))
            return "Saved. This request is now about them alone."
        case "verify":
            if "people" in given:  # The ticks are in the same form, and must not be lost.
                subjects.identify(access, case.pk, given.getlist("people"))
            intake.verify(access, case.pk)
            return "Identity verified."
        case "assign":
            intake.assign(access, case.pk, owner=given.get("owner", ""))
            return "Owner changed."
        case "extend":
            intake.extend(access, case.pk)
            return "Extended. Tell them so, and why."
        case "deny":
            intake.deny(access, case.pk, reason=given.get("reason", ""))
            return "Denied. Tell them why, and that they may complain."
        case "approve":
            plans.approve(access, case.pk, seen=given.get("seen", ""))
            return "Approved."
        case "run":
            fulfilment.carry_out(access, case.pk, seen=given.get("seen", ""), typed=given.get("confirm", ""))
            if case.matched_nobody:
                return f"Nobody is held here under that id. {_FOR_NOBODY[case.kind]}"
            return "New memories of them are refused." if case.kind == Request.Kind.STOP else "Started."
        case "export":
            fulfilment.export_again(access, case.pk)
            return "Started."
        case "close":
            fulfilment.close(access, case.pk)
            return "Closed."
        case "lift":
            opt_outs.switch(access, case.people, stop=False)
            return "New memories of them are allowed again."
    raise Invalid("Nothing was done, since the form did not say what to do.")


def _page(request: StaffRequest, case: Request) -> dict[str, Any]:
    access = request.access
    steps = [
        ("Raised", case.raised_by, case.raised_at),
        ("Identity verified", case.verified_by, case.verified_at),
        ("Approved", case.approved_by, case.approved_at),
        ("Denied" if case.denial else "Closed", case.closed_by, case.closed_at),
    ]
    offered = subjects.options(access, case)
    meant = subjects.ticked_at_first(case, offered)
    names = names_of(actor for _, actor, at in steps if at)
    context: dict[str, Any] = {
        "steps": [(label, names[actor], at) for label, actor, at in steps if at],
        "officers": records.officers(case.tenant),
        "denials": Request.Denial.choices,
        "closable": fulfilment.closable(access, case),
        "stopped": opt_outs.stopped(case.people).exists(),
        "people": [person for person in offered.matches if person.digest in meant],
        "offered": offered,
        "has_come_back": case.is_open and not case.erasure and subjects.has_come_back(case),
    }
    if case.state == Request.State.RECEIVED and subjects.is_in_doubt(case, offered):
        return context | options_shown(access, case, offered) | {"in_doubt": True}
    if case.state == Request.State.VERIFIED and (covered := plans.covered(access, case)):
        matches = targets.preview(access, case.tenant, covered)
        context |= {"matches": matches, "held": any(match.holds for match in matches)}
        if case.kind == Request.Kind.ERASURE:
            undecided = [other.pk for other in anonymization.undecided(Subject(subjects.family_of(covered)))]
            context["undecided"] = records.visible(access).filter(pk__in=undecided).exclude(pk=case.pk).order_by("pk")
        return context | {"seen": plans.fingerprint(case), "needs_approval": plans.needs_approval(case)}
    records.record_shown(access, Action.PERSON_VIEWED, [case])
    return context


def _work(case: Request) -> dict[str, Any]:
    job = case.erasure or case.exports.first()
    busy = case.erasure.working if case.erasure else job and job.state == job.State.RUNNING
    return {"case": case, "job": job, "busy": busy and case.is_open}
