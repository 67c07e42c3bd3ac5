"""Tells another system how far a request has come, and what stands in its way."""

from dataclasses import dataclass
from enum import StrEnum, auto

from memadmin.core.access import Access
from memadmin.core.jobs import Job
from memadmin.privacy.erasure.models import WAITING, Erasure
from memadmin.privacy.requests import automation, plans, subjects
from memadmin.privacy.requests.models import PrivacyRequest

State = PrivacyRequest.State

_FOR_AN_OFFICER = "A privacy officer has yet to carry it out."


class RequestStage(StrEnum):
    UNVERIFIED = auto()
    NO_MATCH = auto()
    AMBIGUOUS = auto()
    HELD = auto()
    AWAITING_APPROVAL = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()


@dataclass(frozen=True)
class RequestProgress:
    stage: RequestStage
    detail: str = ""


def get_progress(access: Access, request: PrivacyRequest) -> RequestProgress:
    if request.state == State.DENIED:
        return RequestProgress(RequestStage.FAILED, f"It was denied. {request.get_denial_display()}.")
    if request.erasure:
        return get_erasure_progress(request.erasure)
    if request.state == State.CLOSED:
        return RequestProgress(RequestStage.DONE, "Nobody was known under that id." if request.matched_nobody else "")
    if request.state == State.RECEIVED:
        return RequestProgress(RequestStage.UNVERIFIED, "Their identity has yet to be verified.")
    if request.state == State.RUNNING:
        return _get_export_progress(request)
    return _find_obstacle(access, request)


def get_erasure_progress(erasure: Erasure) -> RequestProgress:
    receipt = erasure.receipt
    if receipt and receipt.verified:
        return RequestProgress(RequestStage.DONE, "Nobody was known under that id." if receipt.nobody_held else "")
    if erasure.waiting or (receipt and receipt.only_held):
        return RequestProgress(RequestStage.HELD, WAITING)
    if erasure.state == Job.State.FAILED:
        return RequestProgress(RequestStage.FAILED, f"The erasure stopped, and will be tried again. {erasure.error}")
    if receipt and not erasure.working:
        return RequestProgress(RequestStage.FAILED, "It is not verified: the receipt says why. It will be tried again.")
    return RequestProgress(RequestStage.RUNNING)


def _get_export_progress(request: PrivacyRequest) -> RequestProgress:
    export = request.exports.first()
    if request.kind != PrivacyRequest.Kind.ACCESS or (export and export.state == Job.State.RUNNING):
        return RequestProgress(RequestStage.RUNNING)
    if export and export.ready:
        return RequestProgress(RequestStage.DONE)
    return RequestProgress(RequestStage.FAILED, "The export failed or is gone. A privacy officer can make it again.")


def _find_obstacle(access: Access, request: PrivacyRequest) -> RequestProgress:
    runs_itself = request.runs_as and not automation.is_taken_over(request)
    if runs_itself and request.stalled:
        return RequestProgress(RequestStage.RUNNING, f"It will be tried again. {request.stalled}")
    if not (request.plan and plans.get_planned_people(access, request)):
        offered = subjects.get_options(access, request)
        if not offered.matches:
            detail = subjects.ERASED if offered.erased else "Nobody is known here under that id or email address."
            return RequestProgress(RequestStage.NO_MATCH, detail)
        if request.plan or not subjects.get_default_ticks(request, offered):
            return RequestProgress(RequestStage.AMBIGUOUS, "It is not clear who is meant. Name them in `matches`.")
    elif automation.is_held(access, request):
        return RequestProgress(RequestStage.HELD, "A legal hold stands on this person.")
    elif plans.needs_approval(request):
        return RequestProgress(RequestStage.AWAITING_APPROVAL, "A second person must approve it in the dashboard.")
    if runs_itself and request.check_at:
        return RequestProgress(RequestStage.RUNNING)
    return RequestProgress(RequestStage.AWAITING_APPROVAL, _FOR_AN_OFFICER)
