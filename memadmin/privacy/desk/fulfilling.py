"""Carries out a request that is verified, planned and approved, and closes it."""

from functools import partial

from django.db import transaction

from memadmin.core.access import Access
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.jobs import Job
from memadmin.people import markers
from memadmin.people.models import Person
from memadmin.privacy.access import exports
from memadmin.privacy.desk import cases, intake, planning, stopping
from memadmin.privacy.desk.models import Request
from memadmin.privacy.erasure import starting
from memadmin.privacy.erasure.models import Erasure
from memadmin.trail.actions import Action

Kind, State = Request.Kind, Request.State


def carry_out(access: Access, pk: int, *, seen: str, typed: str = "") -> None:
    """`seen` is the plan's fingerprint. An erasure closes itself once verified; a correction is made by hand."""
    with transaction.atomic():
        request, people = _ready(access, pk, seen)
        if request.kind != Kind.ERASURE:
            _begin(access, pk, seen)
            return
    if typed.split() != request.confirmation.split():
        raise Invalid("Nothing was erased, since what you typed does not match.", field="confirm")
    plan = planning.Plan(**request.plan)
    try:  # Outside a transaction, since it first reads the mentions, which may be at Mem0.
        starting.erase(
            access,
            request.tenant,
            people,
            mentions=starting.Mentions(planning.terms(request), plan.delete, plan.redact),
            reference=request.reference,
            stop=plan.stop,
            begun=partial(_begin, access, pk, seen),
        )
    except NotFound:
        raise Conflict("A memory that mentions them has gone since. Review the choice.", code="stale_plan") from None


@transaction.atomic
def export_again(access: Access, pk: int) -> None:
    """For an export that failed, expired, or went with a memory that was in it."""
    request = cases.locked(access, pk, State.RUNNING)
    if request.kind != Kind.ACCESS:
        raise Conflict("Only an access request has an export.", code="wrong_kind")
    exports.begin(access, request)


def closable(access: Access, request: Request) -> bool:
    if request.state == State.VERIFIED:  # Another erasure got there first.
        return not planning.candidates(access, request)
    if request.erasure:  # One that cannot be verified may be closed on the receipt that says so.
        return request.is_open and not request.erasure.working and bool(request.erasure.receipt)
    return request.state == State.RUNNING and not request.exports.exclude(state=Job.State.DONE).exists()


@transaction.atomic
def close(access: Access, pk: int) -> None:
    request = cases.locked(access, pk, State.VERIFIED, State.RUNNING)
    if not closable(access, request):
        raise Conflict("This request has yet to be carried out in full.", code="not_done")
    if request.kind == Kind.STOP:
        stopping.switch(access, request.people, stop=True)
    cases.end(access.actor, request)


def _ready(access: Access, pk: int, seen: str) -> tuple[Request, list[Person]]:
    request = cases.locked(access, pk, State.VERIFIED)
    planning.require_seen(request, seen)
    if planning.needs_approval(request):
        raise Conflict("A second person must approve this request first.", code="not_approved")
    if not (people := planning.chosen(access, request)):
        raise Conflict("Their ids have changed since the matches were ticked. Tick them again.", code="stale_plan")
    return request, people


def _begin(access: Access, pk: int, seen: str, erasure: Erasure | None = None) -> None:
    request, people = _ready(access, pk, seen)
    request.state, request.erasure = State.RUNNING, erasure
    cases.save(access.actor, request, Action.PRIVACY_STARTED, kind=request.kind)
    if request.kind == Kind.ACCESS:
        exports.begin(access, request)
    elif request.kind == Kind.STOP:
        markers.mark(intake.family_of(people))
        stopping.switch(access, request.people, stop=True)
        cases.end(access.actor, request)
