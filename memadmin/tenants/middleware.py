"""Denies by default: a view runs only if it says who may open it. Builds each request's `Access`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.middleware import HtmxDetails

from memadmin.core.access import ANONYMOUS, Access, Permission
from memadmin.core.errors import Forbidden, Problem
from memadmin.core.web import links
from memadmin.core.web.links import API_NAMESPACE, get_route_name
from memadmin.core.web.server_notes import report_tenant
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import IdentityProvider, Staff, Tenant, get_parts
from memadmin.tenants.permissions import get_access, get_tenant, require_unsuspended, split_path
from memadmin.tenants.security_events import record_refusal
from memadmin.tenants.signin import sessions, throttle, totp
from memadmin.tenants.sso import vouching
from memadmin.trail import sources

View = TypeVar("View", bound=Callable[..., Any])

ROUTES_WITHOUT_TOTP = ("totp_on", "account_logout")  # For staff who have yet to set up two-step sign-in.


class StaffRequest(HttpRequest):
    user: Staff
    htmx: HtmxDetails
    full_access: Access
    access: Access  # Narrowed to `tenant`.
    tenant: Tenant | None  # The one chosen in the switcher, which travels in `?at=`.


def public(view: View) -> View:
    return _set_rule(view, "public")


def signed_in(view: View) -> View:
    return _set_rule(view, "signed_in")


def requires_permission(permission: Permission) -> Callable[[View], View]:
    """Admit whoever has the permission anywhere in the chosen tenant. The service then checks exactly where."""
    return lambda view: _set_rule(view, permission)


def _set_rule(view: View, rule: str) -> View:
    vars(view)["access_rule"] = rule
    return view


def source_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        with note_source(request):
            return get_response(request)

    return middleware


def note_source(request: HttpRequest) -> AbstractContextManager[None]:
    """Keep the request's id and address beside the audit events of a block."""
    try:
        return sources.coming_from(throttle.get_client_address(request))
    except (ImproperlyConfigured, PermissionDenied):  # Sign-in reports a proxy that is set up wrongly.
        return sources.coming_from("")


class AccessMiddleware(MiddlewareMixin):
    def process_view(self, request: StaffRequest, view: Callable[..., Any], *args: Any) -> HttpResponse | None:
        rule = getattr(view, "access_rule", None)
        if rule == "public" or (request.resolver_match and API_NAMESPACE in request.resolver_match.namespaces):
            return None
        if not request.user.is_authenticated:
            return redirect_to_login(_get_return_url(request))
        # These are checked on each request, so that a tenant's new rule also applies to sessions that are open.
        voucher = request.session.get(vouching.SESSION_KEY)
        staff_access = get_access(request.user, voucher)
        on_host = hosts.restrict_to_host(request, staff_access)
        if provider := _find_needed_provider(request, on_host, voucher):
            if not on_host.grants:
                sessions.sign_out(request, request.user)
            return sessions.send_to_provider(provider, _get_return_url(request))
        lacks_totp = not request.user.encrypted_totp and get_route_name(request) not in ROUTES_WITHOUT_TOTP
        if rule and lacks_totp and totp.is_required(request.user):
            return redirect("signin:totp_on")
        try:
            _authorize(request, staff_access, rule)
        except Problem as problem:
            return self.process_exception(request, problem)
        return None

    def process_exception(self, request: StaffRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Problem):
            return None
        if (isinstance(error, Forbidden) or error.code == "bad_link") and request.resolver_match:
            record_refusal(getattr(request, "access", ANONYMOUS), code=error.code, route=get_route_name(request))
        return render_problem(request, str(error), status=error.status)


def render_problem(request: HttpRequest, message: str, *, status: int) -> HttpResponse:
    """Render an error as a page or, for htmx, as the plain text that the browser shows in a toast."""
    if getattr(request, "htmx", False):
        return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")
    return render(request, "problem.html", {"message": message, "status": status}, status=status)


def _get_return_url(request: StaffRequest) -> str:
    """Return the page to show after signing in. It is never a fragment, or an address that only takes a POST."""
    url = links.get_back_url(request, reverse("site:home")) if request.method == "POST" else request.get_full_path()
    return request.htmx.current_url_abs_path or url


def _find_needed_provider(request: StaffRequest, access: Access, voucher: vouching.Voucher) -> IdentityProvider | None:
    """Return where they must sign in to use the chosen tenant, or else the host's, if this session opens none of it."""
    at = request.GET.get("at")
    path = split_path(at) if at else get_parts(hosts.get_host_tenant(request))
    return None if access.within(path).grants else vouching.find_needed_provider(request.user, voucher, path)


def _authorize(request: StaffRequest, staff_access: Access, rule: str | None) -> None:
    request.access = request.full_access = hosts.restrict_to_host(request, staff_access)
    request.tenant = None
    # An org's staff have a share apart from its agents', so that they can still revoke a key that floods it.
    orgs = {org for path in staff_access.paths() for org in path[:1]}
    report_tenant(request, (orgs.pop() if len(orgs) == 1 else f"~{request.user.pk}", "~staff"))
    if isinstance(rule, Permission):
        require_unsuspended(staff_access)
    paths = {"/".join(path) for path in request.access.paths()}
    path = request.GET.get("at") or (paths.pop() if len(paths) == 1 else "")
    if path:
        request.tenant = get_tenant(request.access, path)
        request.access = request.access.within(request.tenant.parts)
    if isinstance(rule, Permission):
        request.access.require(rule)
    elif rule != "signed_in":
        raise Forbidden("This page has not said who may open it.", code="no_gate")
