"""Carries out a request that is verified, planned and approved, and closes it."""

from functools import partial

from memadmin.core.access import Access
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.jobs import Job
from memadmin.people import suppression
from memadmin.people.models import Person
from memadmin.privacy.access import exports
from memadmin.privacy.erasure import jobs, targets
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests import opt_outs, plans, records, subjects
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.trail.actions import Action

Kind = PrivacyRequest.Kind
State = PrivacyRequest.State

_CHANGED = "The matches have changed since they were ticked. Tick them again."


def carry_out(access: Access, pk: int, *, seen: str, typed: str = "") -> None:
    """Run the plan whose fingerprint is `seen`. An erasure closes itself once verified; a correction is manual."""
    with records.lock_tenant_of(access, pk):
        request = _lock_approved(access, pk, seen)
        people = plans.get_planned_people(access, request)
        if not people:
            if subjects.is_erased(access, request):
                raise Conflict(subjects.ERASED, code="erased")
            raise Conflict(_CHANGED, code="stale_plan")
        if request.kind != Kind.ERASURE:
            _begin_without_erasure(access, request, people)
            return
    if typed.split() != request.confirmation.split():
        raise Invalid("Nothing was erased, since what you typed does not match.", field="confirm")
    plan = plans.RequestPlan(**request.plan)
    try:  # Outside a transaction, since it first reads the mentions, which may be at Mem0.
        jobs.erase_people(
            access,
            request.tenant,
            people,
            mentions=jobs.MentionChoices(plans.decrypt_terms(request), plan.delete, plan.redact),
            reference=request.reference,
            stop=plan.stop,
            allow_unknown=plan.nobody,
            on_start=partial(_attach_erasure, access, pk, seen),
        )
    except NotFound:
        raise Conflict("A memory that mentions them has gone since. Review the choice.", code="stale_plan") from None


def export_again(access: Access, pk: int) -> None:
    """Replace an export that failed, expired, or was deleted with a memory that was in it."""
    with records.lock_tenant_of(access, pk):
        request = records.lock_request(access, pk, State.RUNNING)
        if request.kind != Kind.ACCESS:
            raise Conflict("Only an access request has an export.", code="wrong_kind")
        if subjects.is_erased(access, request):
            raise Conflict(subjects.ERASED, code="erased")
        exports.start_export(access, request)


def is_closable(access: Access, request: PrivacyRequest) -> bool:
    if request.state in (State.RECEIVED, State.VERIFIED):  # Another erasure may have removed them first.
        return subjects.get_options(access, request).nobody_is_left
    if request.erasure:  # One that cannot be verified may be closed on the receipt that says so.
        return request.is_open and not request.erasure.working and bool(request.erasure.receipt)
    return request.state == State.RUNNING and not request.exports.exclude(state=Job.State.DONE).exists()


def close_request(access: Access, pk: int) -> None:
    with records.lock_tenant_of(access, pk):
        request = records.get_request(access, pk)
        # With nobody left there is no identity to check, unless closing it would refuse their memories.
        needs_no_check = request.kind != Kind.STOP and is_closable(access, request)
        states = PrivacyRequest.OPEN if needs_no_check else (State.VERIFIED, State.RUNNING)
        request = records.lock_request(access, pk, *states)
        if not is_closable(access, request):
            raise Conflict("This request has yet to be carried out in full.", code="not_done")
        if request.state != State.RUNNING:
            erased = [digest for person in subjects.get_options(access, request).erased for digest in person.digests]
            request.chosen = request.people = sorted(erased) or request.people
            if request.kind == Kind.STOP or request.plan.get("stop"):
                opt_outs.set_stopped(access, erased, stop=True)
        records.end_request(access.actor, request)


def _lock_approved(access: Access, pk: int, seen: str) -> PrivacyRequest:
    request = records.lock_request(access, pk, State.VERIFIED)
    plans.require_unchanged(request, seen)
    if plans.needs_approval(request):
        raise Conflict("A second person must approve this request first.", code="not_approved")
    return request


def _begin_without_erasure(access: Access, request: PrivacyRequest, people: list[Person]) -> None:
    _mark_running(access, request)
    if request.kind == Kind.ACCESS:
        exports.start_export(access, request)
    elif request.kind == Kind.STOP:
        suppression.update_suppressions(subjects.expand_aliases(people))
        opt_outs.set_stopped(access, request.people, stop=True)
        records.end_request(access.actor, request)
    elif request.matched_nobody:  # There is nothing to correct.
        records.end_request(access.actor, request)


def _attach_erasure(access: Access, pk: int, seen: str, erasure: Erasure) -> None:
    """Refuse, inside the erasure's own transaction, unless it is of exactly those whom the plan covers."""
    request = _lock_approved(access, pk, seen)
    plan = plans.RequestPlan(**request.plan)
    if plan.nobody:  # The erasure has just listed the id itself, so only others count.
        found = targets.look_up_people(access, request.tenant, request.user_id).matches if request.user_id else []
        is_as_planned = erasure.unknown and all(person.digest in plan.people for person in found)
    else:
        is_as_planned = bool(plans.get_planned_people(access, request))
    if not is_as_planned or sorted(erasure.people) != plan.people:
        raise Conflict(_CHANGED, code="stale_plan")
    request.erasure = erasure
    _mark_running(access, request)


def _mark_running(access: Access, request: PrivacyRequest) -> None:
    request.state = State.RUNNING
    nobody = request.matched_nobody or None
    records.save_request(access.actor, request, Action.PRIVACY_STARTED, kind=request.kind, nobody=nobody)
