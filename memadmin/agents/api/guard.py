"""Stands before every route: lets in only a live key, and turns every failure into the one JSON error."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any

from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from memadmin.agents.api.arguments import read_arguments
from memadmin.agents.api.errors import NotAllowed, Unauthorized, error_response, explained
from memadmin.agents.keys import access_for_key, find_key
from memadmin.agents.models import Key
from memadmin.core.access import STRANGER, Access
from memadmin.core.errors import NotFound, Problem, Unavailable
from memadmin.tenants.events import STRANGER_INTERVAL_SECONDS, record_refusal
from memadmin.tenants.models import Tenant

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]


class AgentRequest(HttpRequest):
    key: Key
    access: Access
    tenant: Tenant  # The key's project or app.
    arguments: dict[str, Any]  # The query and the body, without the org's and the project's ids.
    started_at: datetime


def guarded(view: View) -> View:
    @csrf_exempt
    @wraps(view)
    def answer(request: AgentRequest, **path: str) -> HttpResponse:
        try:
            return _answer(request, view, path)
        except Exception:
            logger.exception("An API call failed.", extra={"request": request, "status_code": 500})
            return error_response("Something went wrong on our side. The server's log has more.", "server_error", 500)

    return answer


def _answer(request: AgentRequest, view: View, path: dict[str, str]) -> HttpResponse:
    request.started_at = timezone.now()
    key = find_key(token) if (token := _token(request)) else None
    try:
        _admit(request, key)
        response = view(request, **path)
        if response.status_code == NotAllowed.status:
            raise NotAllowed(response.headers["Allow"])
    except Problem as problem:
        _record(request, key, problem)
        return explained(problem, key.agent if key else None)
    return response


def _token(request: HttpRequest) -> str:
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() in ("token", "bearer") else ""


def _admit(request: AgentRequest, key: Key | None) -> None:
    if not _token(request):
        raise Unauthorized("Send an agent's key in the header `Authorization: Token KEY`.", code="no_key")
    if key is None:
        raise Unauthorized("This key is not known here. `memadmin key add` issues one.", code="bad_key")
    if key.revoked_at:
        raise Unauthorized("This key has been revoked. `memadmin key add` issues another.", code="revoked_key")
    request.key, request.access, request.tenant = key, access_for_key(key), key.agent.tenant
    request.arguments = read_arguments(request, request.tenant)


def _record(request: HttpRequest, key: Key | None, problem: Problem) -> None:
    # A backend's failure is no refusal. Where it stopped a change, the service has recorded that.
    if isinstance(problem, NotFound | Unavailable) or not request.resolver_match:
        return
    # Whoever holds a revoked key can no more fill the log than a stranger can.
    if key and key.revoked_at and not cache.add(f"refused:{key.ref}", True, STRANGER_INTERVAL_SECONDS):
        return
    record_refusal(access_for_key(key) if key else STRANGER, code=problem.code, route=request.resolver_match.view_name)
