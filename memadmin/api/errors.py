"""Tells a caller what went wrong, in the API's one error shape, or which options a call went on without."""

from collections.abc import Mapping
from typing import Any

from django.http import JsonResponse
from typing_extensions import TypedDict

from memadmin.agents.filters.conditions import quote_name
from memadmin.agents.mem0_options import ATTACHMENTS
from memadmin.agents.models import Agent
from memadmin.core.errors import Invalid, NotFound, Problem

SERVER_ERROR = "Something went wrong on our side. The server's log has more."
NOTICE_HEADER = "Memadmin-Notice"
_MAX_NAMES = 5


class ErrorOut(TypedDict):
    """`detail` and `error` have the same sentence, because Mem0's clients differ in which they read."""

    detail: str
    error: str
    code: str


class Unauthorized(Problem):
    status = 401


class MethodNotAllowed(Problem):
    status = 405
    code = "method_not_allowed"

    def __init__(self, allowed: str) -> None:
        self.allowed = ", ".join(sorted(allowed.split(", ")))
        super().__init__(f"memadmin does not offer this method on this route. It takes {self.allowed}.")


class NotOffered(NotFound):
    code = "not_offered"

    def __init__(self, reference: str = "/api/docs") -> None:
        super().__init__(f"memadmin does not offer this route. {reference} lists those that it does.")


def build_error_response(message: str, code: str, status: int) -> JsonResponse:
    return JsonResponse(ErrorOut(detail=message, error=message, code=code), status=status)


def build_problem_response(problem: Problem, agent: Agent | None) -> JsonResponse:
    message = str(problem) + _get_remedy(problem, agent)
    if problem.changed:
        message += f" Memories changed before it stopped: {problem.changed}."
    response = build_error_response(message, problem.code, problem.status)
    if problem.retry_after is not None:
        response.headers["Retry-After"] = str(problem.retry_after)
    if isinstance(problem, Unauthorized):
        response.headers["WWW-Authenticate"] = "Token"
    if isinstance(problem, MethodNotAllowed):
        response.headers["Allow"] = problem.allowed
    return response


def convert_validation_error(error: Mapping[str, Any]) -> Invalid:
    """Convert one of Pydantic's errors. The message says what was expected, and never what was sent."""
    source, *steps = error["loc"]
    if source == "body" or len(steps) > 1:  # The view's parameter, which ninja leaves out before a query's option.
        steps = steps[1:]
    if not steps:
        return Invalid(f"This route needs its arguments in a JSON {source}.")
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if error["type"] == "missing":
        return Invalid(f"`{field}` is missing.", field=field)
    if error["type"] == "extra_forbidden":
        return Invalid(f"This route has no option {quote_name(field)}.", code="unknown_option")
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):  # Pydantic's words are Python's.
        return Invalid(f"`{field}` must be a JSON object.", field=field)
    return Invalid(f"`{field}` {error['msg'].removeprefix('Input ')}.", field=field)


def _get_remedy(problem: Problem, agent: Agent | None) -> str:
    if not agent or not problem.code.startswith("needs_"):
        return ""
    if problem.code == "needs_subscribe":
        return " That takes a key that is not confined to one person, and `allow_webhooks` in its agent's profile."
    if agent.read_only:
        return " This key's agent is read-only."
    return " An admin can turn on `allow_wipe` in the agent's profile." if problem.code == "needs_wipe" else ""


def format_notices(unapplied: Mapping[str, str]) -> list[str]:
    """Return one notice for each reason. `unapplied` gives the reason for each option."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in unapplied.items():
        label = "images and documents" if name == ATTACHMENTS else quote_name(name)
        names_by_reason.setdefault(reason, []).append(label)
    return [f"Not applied: {_join_names(names)}. {reason}" for reason, names in names_by_reason.items()]


def _join_names(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more
