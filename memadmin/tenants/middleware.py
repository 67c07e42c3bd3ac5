"""Denies by default: a view runs only if it says who may reach it. Builds each request's `Access`."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.middleware import HtmxDetails

from memadmin.core.access import STRANGER, Access, Permission
from memadmin.core.errors import Forbidden, Problem
from memadmin.core.web import links
from memadmin.core.web.routes import API_NAMESPACE, get_route_name
from memadmin.tenants.brands import hosts
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import access_for, get_tenant, require_unsuspended
from memadmin.tenants.security_events import record_refusal

View = TypeVar("View", bound=Callable[..., Any])


class StaffRequest(HttpRequest):
    user: Staff
    htmx: HtmxDetails
    full_access: Access
    access: Access  # Narrowed to `tenant`.
    tenant: Tenant | None  # The one chosen in the switcher, which travels in `?at=`.


def public(view: View) -> View:
    return _mark(view, "public")


def signed_in(view: View) -> View:
    return _mark(view, "signed_in")


def needs(permission: Permission) -> Callable[[View], View]:
    """Let in whoever holds the permission somewhere in the chosen tenant. The service then checks exactly where."""
    return lambda view: _mark(view, permission)


def _mark(view: View, gate: str) -> View:
    vars(view)["gate"] = gate
    return view


class GateMiddleware(MiddlewareMixin):
    def process_view(self, request: StaffRequest, view: Callable[..., Any], *args: Any) -> HttpResponse | None:
        gate = getattr(view, "gate", None)
        if gate == "public" or (request.resolver_match and API_NAMESPACE in request.resolver_match.namespaces):
            return None
        if not request.user.is_authenticated:
            return redirect_to_login(_page_to_return_to(request))
        try:
            _admit(request, gate)
        except Problem as problem:
            return self.process_exception(request, problem)
        return None

    def process_exception(self, request: StaffRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Problem):
            return None
        if (isinstance(error, Forbidden) or error.code == "bad_link") and request.resolver_match:
            record_refusal(getattr(request, "access", STRANGER), code=error.code, route=get_route_name(request))
        return problem_page(request, str(error), status=error.status)


def problem_page(request: HttpRequest, message: str, *, status: int) -> HttpResponse:
    """An error as a page or, for htmx, as the plain text that the browser shows in a toast."""
    if getattr(request, "htmx", False):
        return HttpResponse(message, status=status, content_type="text/plain; charset=utf-8")
    return render(request, "problem.html", {"message": message, "status": status}, status=status)


def _page_to_return_to(request: StaffRequest) -> str:
    """Neither a fragment nor an address that only takes a POST is a page."""
    plain = links.back(request, reverse("site:home")) if request.method == "POST" else request.get_full_path()
    return request.htmx.current_url_abs_path or plain


def _admit(request: StaffRequest, gate: str | None) -> None:
    request.access = request.full_access = hosts.confine(request, held := access_for(request.user))
    request.tenant = None
    if isinstance(gate, Permission):
        require_unsuspended(held)
    paths = {"/".join(path) for path in request.access.paths()}
    if path := request.GET.get("at") or (paths.pop() if len(paths) == 1 else ""):
        request.tenant = get_tenant(request.access, path)
        request.access = request.access.within(request.tenant.parts)
    if isinstance(gate, Permission):
        request.access.require(gate)
    elif gate != "signed_in":
        raise Forbidden("This page has not said who may open it.", code="no_gate")
