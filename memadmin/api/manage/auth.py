"""Guards the management API: admits a live service token, and turns every failure into the one JSON error."""

from typing import Any

from django.core.cache import cache
from django.http import HttpRequest, HttpResponse

from memadmin.api import errors
from memadmin.api.arguments import read_arguments
from memadmin.api.auth import View, answer_failures, get_token
from memadmin.api.errors import MethodNotAllowed, Unauthorized
from memadmin.core.access import ANONYMOUS, Access, Grant
from memadmin.core.errors import Forbidden, Problem
from memadmin.core.web.links import get_route_name
from memadmin.core.web.server_notes import report_tenant
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import note_source
from memadmin.tenants.models import ServiceToken, get_parts
from memadmin.tenants.permissions import get_token_access
from memadmin.tenants.security_events import ANONYMOUS_INTERVAL_SECONDS, record_refusal
from memadmin.tenants.tokens import service_tokens


class TokenRequest(HttpRequest):
    token: ServiceToken
    access: Access
    arguments: dict[str, Any]  # The query and the body.


def guard_view(view: View) -> View:
    return answer_failures(view, _run_view)


def _run_view(request: TokenRequest, view: View, path: dict[str, str]) -> HttpResponse:
    token = service_tokens.find_token(get_token(request))
    if token and not hosts.serves_tenant(request, token.tenant):
        token = None  # On a brand's host, another tenant's token is as unknown as a made-up one.
    with note_source(request):
        try:
            _admit_request(request, token)
            response = view(request, **path)
            if response.status_code == MethodNotAllowed.status:
                raise MethodNotAllowed(response.headers["Allow"])
        except Problem as problem:
            if isinstance(problem, Forbidden | Unauthorized):
                _audit_refusal(request, token, problem)
            response = errors.build_problem_response(problem, None)
            if isinstance(problem, Unauthorized):
                response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _admit_request(request: TokenRequest, token: ServiceToken | None) -> None:
    if not get_token(request):
        raise Unauthorized("Send a service token in the header `Authorization: Bearer TOKEN`.", code="no_token")
    if not token:
        raise Unauthorized("This is no service token that is known here. An agent's key is none.", code="bad_token")
    if not token.live:
        raise Unauthorized(f"This token is {token.state}. An admin can issue another.", code=f"{token.state}_token")
    report_tenant(request, (get_parts(token.tenant)[0] if token.tenant else "~operators", "~tokens"))
    access = get_token_access(token)
    if token.tenant and token.tenant.is_inactive:
        raise Forbidden(f"This token's {token.tenant.level} is suspended or being deleted.", code="suspended")
    if not access.grants:
        raise Forbidden("Whoever made this token no longer has a role here. Ask an admin for another.", code="no_role")
    service_tokens.note_use(token)
    request.token = token
    request.access = access
    request.arguments = read_arguments(request)


def _audit_refusal(request: TokenRequest, token: ServiceToken | None, problem: Problem) -> None:
    """Record a refusal. A dead token can no more fill the log than a stranger can."""
    is_dead = token and not hasattr(request, "access")
    if (
        token
        and is_dead
        and not cache.add(f"refused:{token.actor.ref}:{problem.code}", True, ANONYMOUS_INTERVAL_SECONDS)
    ):
        return
    access = Access(token.actor, (Grant(get_parts(token.tenant), frozenset()),)) if token else ANONYMOUS
    record_refusal(access, code=problem.code, route=get_route_name(request))
