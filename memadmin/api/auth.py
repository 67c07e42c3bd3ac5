"""Guards every route: admits a live key within its limits, and turns every failure into the one JSON error."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import wraps
from typing import Any

from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.log import log_response
from django.views.decorators.csrf import csrf_exempt

from memadmin.agents.keys import rate_limits
from memadmin.agents.keys.api_keys import get_key_access
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import Key
from memadmin.agents.profiles.default_scope import Sender, confine_profile
from memadmin.agents.usage import activity
from memadmin.agents.usage.daily_reads import SeenPerson, identify_subjects
from memadmin.api import errors
from memadmin.api.arguments import read_arguments
from memadmin.api.errors import MethodNotAllowed, Unauthorized
from memadmin.backends.memory import Memory
from memadmin.core.access import ANONYMOUS, Access
from memadmin.core.errors import Forbidden, NotFound, Problem, Unavailable
from memadmin.core.outages import detect_outage
from memadmin.core.web.server_notes import report_tenant
from memadmin.memories.traces import recorder
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question
from memadmin.memories.traces.recorder import ScoredMemories
from memadmin.tenants import suspension
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import TenantAccess
from memadmin.tenants.security_events import ANONYMOUS_INTERVAL_SECONDS, record_refusal
from memadmin.tenants.tokens import service_tokens

View = Callable[..., HttpResponse]
JsonView = Callable[..., Any]

# Searches and lists are POSTs too, so the routes where one counts as a write are named.
_WRITE_ROUTES = frozenset({
    *("add_v3", "memories_v1", "feedback", "messages", "remember", "forget", "signals"),
    *("action_mem0_add_memories", "action_mem0_update_memory", "action_mem0_delete_memory"),
})  # fmt: skip


class AgentRequest(HttpRequest):
    key: Key
    access: Access
    tenant: Tenant  # The key's project or app.
    arguments: dict[str, Any]  # The query and the body, without the org's and the project's ids.
    started_at: datetime
    sender: Sender | None  # Of the message that an action came in.
    seen: set[SeenPerson]  # A route adds everyone whose stored data it answers with.
    unapplied: dict[str, str]  # The options that the call goes on without, each with the reason.


def note_read(request: AgentRequest, memories: Iterable[Memory]) -> None:
    """Note that the answer shows these memories, so that the call counts as a read of their people's data."""
    request.seen.update(identify_subjects(memories))


def record_trace(
    request: AgentRequest, kind: Trace.Kind, question: Question, found: ScoredMemories, sender: Sender | None = None
) -> None:
    """Record a search, a recall or a context that is about to be answered."""
    note_read(request, (memory for memory, _ in found))
    activity.count_traffic(request.key.pk, request.started_at, recalls=1, empty_recalls=not found)
    sender = sender or request.sender
    asked_by = [request.key.agent.user_id or sender.user_id] if sender else []
    recorder.record_trace(request.access, request.tenant, kind, question, found, by=asked_by)


def guard_view(view: View) -> View:
    return answer_failures(view, _run_view)


def answer_failures(view: View, run: Callable[[Any, View, dict[str, str]], HttpResponse]) -> View:
    """Return a view that has `run` call this one, and that answers even an unforeseen failure as JSON."""

    @csrf_exempt
    @wraps(view)
    def guarded_view(request: HttpRequest, **path: str) -> HttpResponse:
        try:
            return run(request, view, path)
        except Exception as error:
            response = errors.build_problem_response(to_problem(error), None)
            log_response("An API call failed.", response=response, request=request, exception=error)
            return response

    return guarded_view


def _run_view(request: AgentRequest, view: View, path: dict[str, str]) -> HttpResponse:
    request.started_at = timezone.now()
    token = get_token(request)
    key = find_key(token) if token else None
    if key and not hosts.serves_tenant(request, key.agent.tenant):
        key = None  # On a brand's host, another tenant's key is as unknown as a made-up one.
    if key:
        activity.count_traffic(key.pk, request.started_at, calls=1)
    try:
        _admit_request(request, key)
        response = view(request, **path)
        if response.status_code == MethodNotAllowed.status:
            raise MethodNotAllowed(response.headers["Allow"])
    except Problem as problem:
        report_refusal(request, key, problem)
        return errors.build_problem_response(problem, key.agent if key else None)
    except Exception as error:
        _note_refusal(request, key, to_problem(error))
        raise
    _report_unapplied(request, response)
    activity.count_read(request.key, request.started_at, request.seen)
    is_writing_post = request.method == "POST" and _get_url_name(request) in _WRITE_ROUTES
    if is_writing_post or request.method in ("PUT", "PATCH", "DELETE"):
        activity.count_write(request.key, request.started_at)
    return response


def report_refusal(request: AgentRequest, key: Key | None, problem: Problem) -> None:
    """Put a refusal on the agent's page, and in the audit log."""
    _note_refusal(request, key, problem)
    _audit_refusal(request, key, problem)


def to_problem(error: Exception) -> Problem:
    return detect_outage(error) or Unavailable(errors.SERVER_ERROR, code="server_error", status=500)


def get_token(request: HttpRequest) -> str:
    scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    return token.strip() if scheme.lower() in ("token", "bearer") else ""


def _admit_request(request: AgentRequest, key: Key | None) -> None:
    if not get_token(request):
        raise Unauthorized("Send an agent's key in the header `Authorization: Token KEY`.", code="no_key")
    if get_token(request).startswith(f"{service_tokens.KIND}_"):
        raise Unauthorized("A service token is no agent's key. It works only below /manage/v1.", code="bad_key")
    if key is None:
        raise Unauthorized("This key is not known here. An admin can issue one, under Agents.", code="bad_key")
    if key.revoked_at:
        raise Unauthorized("This key has been revoked. An admin can issue another, under Agents.", code="revoked_key")
    if not key.live:
        remedy = "It was rotated: use the new one." if key.rotated else "An admin can issue another, under Agents."
        raise Unauthorized(f"This key has expired. {remedy}", code="expired_key")
    tenant = key.agent.tenant
    report_tenant(request, tenant.lock_path)
    if tenant.is_inactive:
        state = "being deleted" if tenant.deletion_started else "suspended"
        raise Forbidden(f"This key's {tenant.level} is {state}. Ask whoever runs this service.", code="suspended")
    rate_limits.enforce_rate_limit(key, request.started_at)
    counted = rate_limits.enforce_call_quota(tenant, request.started_at)
    activity.count_call(key, request.started_at, counted=counted)
    request.access = TenantAccess.from_access(get_key_access(key), tenant, since=request.started_at)
    confine_profile(key)
    request.key = key
    request.tenant = tenant
    request.arguments = {} if _get_url_name(request) == "mcp" else read_arguments(request, tenant)
    request.sender = None
    request.seen = set()
    request.unapplied = {}
    app_id = request.arguments.get("app_id")
    if request.method == "DELETE" and isinstance(app_id, str) and not tenant.app_id:
        # Such an app looks empty to this key, so the delete would otherwise claim success.
        suspension.require_active(request.access, (tenant, app_id))


def _get_url_name(request: HttpRequest) -> str | None:
    return request.resolver_match.url_name if request.resolver_match else None


def _note_refusal(request: AgentRequest, key: Key | None, error: Problem) -> None:
    if key:
        route = _get_route(request)
        activity.count_refusal(key, request.started_at, route=route, status=error.status, message=str(error))
        is_outage = (
            isinstance(error, Unavailable) and error.code.startswith("backend_") and bool(key.agent.tenant.remote)
        )
        activity.count_traffic(key.pk, request.started_at, errors=1, outages=is_outage)


def _report_unapplied(request: AgentRequest, response: HttpResponse) -> None:
    """Report unapplied options on the agent's page, and in a header, since many answers are bare arrays."""
    messages = errors.format_notices(request.unapplied)
    if messages:
        response.headers[errors.NOTICE_HEADER] = " ".join(messages)
    for message in messages:
        activity.count_notice(request.key, request.started_at, route=_get_route(request), message=message)


def _get_route(request: HttpRequest) -> str:
    """Return the route's pattern, because the path itself may contain a person's id."""
    pattern = request.resolver_match.route if request.resolver_match else ""
    return "Another route" if _get_url_name(request) == "not_offered" else f"/{pattern.replace('opaque:', '')}"


def _audit_refusal(request: HttpRequest, key: Key | None, problem: Problem) -> None:
    # A backend's failure is no refusal. Where it stopped a change, the service has recorded that.
    if isinstance(problem, NotFound | Unavailable) or not request.resolver_match:
        return
    # A key that is dead, or past a limit, can no more fill the log than a stranger can.
    admitted = hasattr(request, "key")
    if key and not admitted and not cache.add(f"refused:{key.ref}:{problem.code}", True, ANONYMOUS_INTERVAL_SECONDS):
        return
    record_refusal(get_key_access(key) if key else ANONYMOUS, code=problem.code, route=request.resolver_match.view_name)
