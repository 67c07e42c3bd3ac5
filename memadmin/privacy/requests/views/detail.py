"""One request's page, the actions on it, its plan, and its export."""

from typing import Any

from django.http import FileResponse, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from memadmin.audit.log import get_actor_names
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import is_htmx_target, show_toast
from memadmin.people.data_registry import DataSubject
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import FORMATS
from memadmin.privacy.erasure import mentions, targets
from memadmin.privacy.requests import (
    anonymization,
    automation,
    fulfilment,
    intake,
    opt_outs,
    plans,
    progress,
    records,
    subjects,
)
from memadmin.privacy.requests.forms import PlanForm
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.privacy.requests.progress import RequestStage
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.trail.actions import Action

Kind = PrivacyRequest.Kind
State = PrivacyRequest.State

_FOR_NOBODY: dict[str, str] = {
    Kind.ACCESS: "The export will say so.",
    Kind.ERASURE: "The receipt will say so.",
    Kind.CORRECTION: "Nothing was corrected, and the request is closed.",
    Kind.STOP: "New memories under it are refused.",
}
_PASSING_OBSTACLES = (RequestStage.UNVERIFIED, RequestStage.HELD, RequestStage.AWAITING_APPROVAL, RequestStage.RUNNING)
MENTION = "mention:"


@form_view
@requires_permission(Permission.PRIVACY)
def detail(request: StaffRequest, pk: int) -> HttpResponse:
    privacy_request = records.get_request(request.access, pk)
    problem = None
    if is_htmx_target(request, "progress"):
        context = _get_job_context(privacy_request)
        if context["busy"]:
            return render(request, "privacy/work.html#progress", context)
        return HttpResponseClientRefresh()
    if request.method == "POST":
        try:
            show_toast(request, _apply_action(request.access, privacy_request, request.POST))
            return redirect(links.build_url(request, "requests:request", pk))
        except (Invalid, Conflict, Unavailable) as refusal:
            problem = str(refusal)
    context = _get_page_context(request.access, privacy_request) | _get_job_context(privacy_request)
    return render(request, "privacy/request.html", context | {"problem": problem})


@form_view
@requires_permission(Permission.PRIVACY)
def plan(request: StaffRequest, pk: int) -> HttpResponse:
    """Show or save the plan. Terms are personal, so they are posted. New terms show what they find before a save."""
    access = request.access
    privacy_request = records.get_request(access, pk)
    page = links.build_url(request, "requests:request", pk)
    if privacy_request.state != State.VERIFIED:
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
        if words:
            elsewhere = mentions.preview_loose_text(access, privacy_request.tenant, words, except_for=except_for)
    context: dict[str, Any] = {"privacy_request": privacy_request, "form": form, "fault": fault, "ticked": ticked}
    context["shares_address"] = subjects.shares_address_elsewhere(request.full_access, privacy_request, offered)
    if not form.is_bound:  # A saved plan keeps what it does not list.
        choices = {mention.shown.memory.handle: plans.KEEP for mention in found} | choices
    rows = [(mention, plans.get_mention_action(mention, choices)) for mention in found]
    context |= {"searched": "\n".join(words), "mentions": rows, "elsewhere": elsewhere}
    context |= {"offered": offered, "matches": targets.preview_people(access, privacy_request.tenant, offered.people)}
    return render(request, "privacy/plan.html", context)


@require_safe
@requires_permission(Permission.EXPORT)
def download(request: StaffRequest, pk: int, format: str) -> FileResponse:
    file = exports.open_file(request.access, pk, format)
    return FileResponse(file, as_attachment=True, filename=f"REQ-{pk}.{format}", content_type=FORMATS[format])


def _apply_action(access: Access, privacy_request: PrivacyRequest, data: QueryDict) -> str:
    """Do what the form asks, and return the message to show."""
    pk = privacy_request.pk
    match data.get("act"):
        case "identify":
            subjects.identify_subject(access, pk, data.getlist("people"))
            return "Saved. This request is now about them alone."
        case "verify":
            if "people" in data:  # The ticks are in the same form, and must not be lost.
                subjects.identify_subject(access, pk, data.getlist("people"))
            intake.verify_identity(access, pk)
            return "Identity verified."
        case "assign":
            intake.assign_owner(access, pk, owner=data.get("owner", ""))
            return "Owner changed."
        case "acknowledge":
            intake.acknowledge_receipt(access, pk)
            return "Marked as acknowledged."
        case "extend":
            intake.extend_deadline(access, pk)
            return "Extended. Tell them so, and why."
        case "deny":
            intake.deny_request(access, pk, reason=data.get("reason", ""))
            return "Denied. Tell them why, and that they may complain."
        case "approve":
            plans.approve_plan(access, pk, seen=data.get("seen", ""))
            return "Approved."
        case "run":
            fulfilment.carry_out(access, pk, seen=data.get("seen", ""), typed=data.get("confirm", ""))
            if privacy_request.matched_nobody:
                return f"Nobody is known here under that id. {_FOR_NOBODY[privacy_request.kind]}"
            return "New memories of them are refused." if privacy_request.kind == Kind.STOP else "Started."
        case "export":
            fulfilment.export_again(access, pk)
            return "Started."
        case "close":
            fulfilment.close_request(access, pk)
            return "Closed."
        case "lift":
            opt_outs.set_stopped(access, privacy_request.people, stop=False)
            return "New memories of them are allowed again."
    raise Invalid("Nothing was done, since the form did not say what to do.")


def _get_page_context(access: Access, privacy_request: PrivacyRequest) -> dict[str, Any]:
    steps = [
        ("Raised", privacy_request.raised_by, privacy_request.raised_at),
        ("Identity verified", privacy_request.verified_by, privacy_request.verified_at),
        ("Approved", privacy_request.approved_by, privacy_request.approved_at),
        ("Denied" if privacy_request.denial else "Closed", privacy_request.closed_by, privacy_request.closed_at),
    ]
    offered = subjects.get_options(access, privacy_request)
    ticked = subjects.get_default_ticks(privacy_request, offered)
    names = get_actor_names(actor for _, actor, at in steps if at)
    may_have_come_back = privacy_request.is_open and not privacy_request.erasure
    context: dict[str, Any] = {
        "steps": [(label, names[actor], at) for label, actor, at in steps if at],
        "officers": records.list_officers(privacy_request.tenant),
        "denials": PrivacyRequest.Denial.choices,
        "closable": fulfilment.is_closable(access, privacy_request),
        "stopped": opt_outs.find_stopped(privacy_request.people).exists(),
        "people": [person for person in offered.matches if person.digest in ticked],
        "offered": offered,
        "has_come_back": may_have_come_back and subjects.has_come_back(privacy_request),
    }
    if privacy_request.runs_as and privacy_request.state in (State.RECEIVED, State.VERIFIED):
        stage = progress.get_progress(access, privacy_request)
        context["waits_for"] = (
            stage.detail if stage.stage in _PASSING_OBSTACLES and not automation.is_taken_over(privacy_request) else ""
        )
    needs_choice = offered.people and not privacy_request.chosen and not ticked
    if privacy_request.state == State.RECEIVED and needs_choice:  # Staff must choose before the identity check.
        matches = targets.preview_people(access, privacy_request.tenant, offered.people)
        return context | {"matches": matches, "in_doubt": True}
    planned = plans.get_planned_people(access, privacy_request) if privacy_request.state == State.VERIFIED else []
    if planned:
        matches = targets.preview_people(access, privacy_request.tenant, planned)
        context |= {"matches": matches, "held": any(match.holds for match in matches)}
        if privacy_request.kind == Kind.ERASURE:
            undecided = anonymization.find_undecided(DataSubject(subjects.expand_aliases(planned)))
            others = records.get_visible_requests(access).exclude(pk=privacy_request.pk)
            context["undecided"] = others.filter(pk__in=[other.pk for other in undecided]).order_by("pk")
        context["seen"] = plans.compute_fingerprint(privacy_request)
        context["needs_approval"] = plans.needs_approval(privacy_request)
        return context
    records.record_shown(access, Action.PERSON_VIEWED, [privacy_request])
    return context


def _get_job_context(privacy_request: PrivacyRequest) -> dict[str, Any]:
    erasure = privacy_request.erasure
    job = erasure or privacy_request.exports.first()
    busy = erasure.working if erasure else job is not None and job.state == job.State.RUNNING
    return {"privacy_request": privacy_request, "job": job, "busy": busy and privacy_request.is_open}
