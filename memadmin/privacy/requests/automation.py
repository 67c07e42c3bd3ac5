"""Runs a request by itself once identity is verified, exactly one person matches, and nothing stands in its way.

It takes the same steps as an officer, in the name of whoever asked for that, and with the rights that they have now.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from django.utils import timezone

from memadmin.core.access import ANONYMOUS, THE_PERSON, Access, Permission, on_behalf_of
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, Problem, Unavailable
from memadmin.core.jobs import Job
from memadmin.people import legal_holds
from memadmin.privacy.requests import fulfilment, intake, plans, records, subjects
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.permissions import find_current_access

Kind = PrivacyRequest.Kind
State = PrivacyRequest.State

_RETRY = timedelta(minutes=1)
_SOON = timedelta(seconds=3)
_EXPORT_RETRY = timedelta(minutes=15)
_AT_ONCE = 20


def automate(access: Access, pk: int, *, verified: bool) -> None:
    """Have a request run by itself as soon as it can. `verified` says that the caller has checked who is asking."""
    with locked():
        request = records.lock_request(access, pk, *State.values)
        verifies = verified and request.state == State.RECEIVED  # It runs as whoever vouches for the requester.
        if request.is_open and (verifies or not request.runs_as) and request.kind != Kind.CORRECTION:
            PrivacyRequest.objects.filter(pk=pk).update(runs_as=access.actor.ref, check_at=timezone.now())
        if verifies:
            intake.verify_identity(access, pk)


def choose_matches(access: Access, pk: int, digests: Sequence[str]) -> None:
    """Say who is meant. With nobody, the answer will be that nobody is known under the id."""
    request = records.get_request(access, pk)
    offered = subjects.get_options(access, request)
    if _is_chosen(access, request, offered, digests):
        return
    known = {person.digest for person in offered.people}
    if not known.issuperset(digests):
        raise Invalid("`matches` names someone who is not among this request's matches.", field="matches")
    if not digests and offered.nobody_is_left:
        fulfilment.close_request(access, pk)
    elif digests and request.state == State.RECEIVED:
        subjects.identify_subject(access, pk, digests)
    else:
        plans.save_plan(access, pk, digests or [subjects.NOBODY])
        PrivacyRequest.objects.filter(pk=pk).update(runs_as=access.actor.ref, check_at=timezone.now())


def advance_due() -> int:
    """Advance some of the requests that are due for it, and return how many."""
    due = list(PrivacyRequest.objects.filter(check_at__lte=timezone.now()).order_by("check_at")[:_AT_ONCE])
    for request in due:
        advance(request.pk)
    return len(due)


def advance(pk: int) -> None:
    """Take a request as far as it can go now."""
    row = PrivacyRequest.objects.filter(pk=pk)
    claim = timezone.now() + _RETRY  # Every step, here or by staff, sets the time anew, so none goes unseen.
    if not row.exclude(runs_as="").update(check_at=claim):
        return
    request = row.get()
    access = _find_runner(request)
    if not access.allows(Permission.PRIVACY, request.tenant.parts):
        if not request.tenant.is_inactive:  # A suspension only postpones it.
            row.update(runs_as="", check_at=None, stalled="")
        return
    try:
        check_at = _take_steps(access, request)
    except Problem as problem:
        row.update(stalled=str(problem) if isinstance(problem, Unavailable) else "")
    else:
        row.update(stalled="")
        row.filter(check_at=claim).update(check_at=check_at)


def is_held(access: Access, request: PrivacyRequest) -> bool:
    return request.kind == Kind.ERASURE and bool(legal_holds.find_holds(plans.get_planned_people(access, request)))


def is_taken_over(request: PrivacyRequest) -> bool:
    """Return whether an officer has chosen what it covers. They then carry it out themselves."""
    return bool(request.plan) and request.planned_by != request.runs_as


def _find_runner(request: PrivacyRequest) -> Access:
    """Return the access that a request runs with. A person has no role, but their own request was theirs to make."""
    if request.runs_as != THE_PERSON.ref:
        return find_current_access(request.runs_as)
    if request.tenant.is_inactive:
        return ANONYMOUS
    return on_behalf_of(THE_PERSON.ref, THE_PERSON.label).within(request.tenant.parts)


def _is_chosen(
    access: Access, request: PrivacyRequest, offered: subjects.SubjectOptions, digests: Sequence[str]
) -> bool:
    """Return whether this choice has been made already, and still stands."""
    if request.state == State.VERIFIED and request.plan and not plans.get_planned_people(access, request):
        return False
    if digests:
        return request.chosen == sorted(set(digests))
    return request.matched_nobody or (offered.nobody_is_left and not request.is_open)


def _take_steps(access: Access, request: PrivacyRequest) -> datetime | None:
    """Return when to look again, or None if it waits for an act that will say so."""
    if request.state == State.RUNNING and request.kind == Kind.ACCESS:
        return _close_if_exported(access, request)
    if request.state != State.VERIFIED or is_taken_over(request):
        return None
    if not (plans.get_planned_people(access, request) if request.plan else _plan(access, request)):
        return None
    request = records.get_request(access, request.pk)
    if plans.needs_approval(request):
        return None
    if is_held(access, request):
        return timezone.now() + _SOON
    fulfilment.carry_out(access, request.pk, seen=plans.compute_fingerprint(request), typed=request.confirmation)
    return None


def _plan(access: Access, request: PrivacyRequest) -> bool:
    """Plan for whoever is plainly meant, and return whether someone is."""
    fault = plans.discover_matches(access, request)
    if fault:
        raise Unavailable(fault, code="backend_unavailable")
    offered = subjects.get_options(access, request)
    ticked = subjects.get_default_ticks(request, offered) if offered.matches else []
    if ticked:
        plans.save_plan(access, request.pk, ticked)
    return bool(ticked)


def _close_if_exported(access: Access, request: PrivacyRequest) -> datetime | None:
    export = request.exports.first()
    if export and export.state == Job.State.DONE:
        with suppress(Conflict):  # An officer has just closed it.
            fulfilment.close_request(access, request.pk)
    elif request.from_portal and (not export or export.state == Job.State.FAILED):  # The person has no way to retry.
        if export and export.created_at + _EXPORT_RETRY > timezone.now():
            return export.created_at + _EXPORT_RETRY
        fulfilment.export_again(access, request.pk)
        return timezone.now() + _SOON
    return timezone.now() + _SOON if export and export.state == Job.State.RUNNING else None
