"""What every page of the portal shares: its brand, language, framing rules, session and errors."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from csp.decorators import csp_replace
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import translation
from django.utils.translation import gettext_lazy
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.csrf import csrf_exempt

from memadmin.core.errors import Forbidden, Problem, Unavailable
from memadmin.core.web.links import get_route_name
from memadmin.core.web.server_notes import report_tenant
from memadmin.privacy.portal import tokens, visits
from memadmin.privacy.portal.visits import Visitor, VisitOver
from memadmin.tenants.brands import hosts
from memadmin.tenants.middleware import public
from memadmin.tenants.models import DEFAULT_BRAND, Tenant
from memadmin.tenants.portal_settings import split_list
from memadmin.tenants.security_events import record_refusal
from memadmin.tenants.signin import throttle

View = Callable[..., HttpResponseBase]

COOKIE = "memadmin_portal"

# A service's own message is for staff. It is in English, and may name a legal hold or a backend.
_FAILED = gettext_lazy("That did not work. Please try again later.")
_IN_DOUBT = gettext_lazy("We could not confirm that. Look again in a few minutes to see whether it worked.")
_UNFIT = gettext_lazy("We cannot store that text. Please write a plain fact about yourself.")
_TOO_LONG = gettext_lazy("That is too long. Please shorten it.")
_MESSAGES = {
    "not_found": gettext_lazy("That is no longer there."),
    "not_offered": gettext_lazy("You cannot do that on this page."),
    "locked": gettext_lazy("This memory cannot be corrected on this page."),
    "stale": gettext_lazy("This memory has changed since you opened it. Check it, and save again."),
    "unchanged": gettext_lazy("That is the same text. Change it, or cancel."),
    "sensitive": gettext_lazy("We cannot store sensitive details, such as card numbers or passwords."),
    "injection": _UNFIT,
    "junk": _UNFIT,
    "retracted": gettext_lazy("Our staff have taken that statement back. If it is true, please contact us."),
    "unknown_person": gettext_lazy("Nothing is stored about you."),
    "throttled": gettext_lazy("That was too many requests. Please wait a minute."),
}


class PortalRequest(HttpRequest):
    token: str
    home: Tenant
    request_id: int | None  # The privacy request that the token confirms.
    visitor: Visitor  # Only in a session.


def describe_problem(request: HttpRequest, problem: Problem) -> str:
    if request.method == "POST" and isinstance(problem, Unavailable) and problem.in_doubt:
        return str(_IN_DOUBT)
    return str(_MESSAGES.get(problem.code, _FAILED))


def portal_page(view: View) -> View:
    """Run a view for the tenant that its token names. No form needs a CSRF token, since its address is a secret."""

    @wraps(view)
    def page(request: PortalRequest, token: str, **path: str) -> HttpResponseBase:
        found = tokens.read_token(token)
        if found and not hosts.serves_tenant(request, found.tenant):
            found = None
        language = translation.get_language_from_request(request)
        with translation.override(language):
            if found:
                request.token, request.home, request.request_id = token, found.tenant, found.request_id
                report_tenant(request, (found.tenant.lock_path[0], "~portal"))
                origins = split_list(found.tenant.policy("frame_origins"))
                response = _allow_framing(_answer_problems, origins)(request, view, path)
            else:
                response = _render_ended(request)
        response.headers["Content-Language"] = language
        response.headers["X-Robots-Tag"] = "noindex"
        return response

    return public(csrf_exempt(page))


def session_page(view: View) -> View:
    @wraps(view)
    def page(request: PortalRequest, **path: str) -> HttpResponseBase:
        resume_session(request)
        return view(request, **path)

    return portal_page(page)


def resume_session(request: PortalRequest) -> None:
    request.visitor = visits.resume_session(request.home, request.token, cookie=request.COOKIES.get(COOKIE, ""))
    throttle.PORTAL_PAGES.take(request.visitor.visit.person)


def render_page(request: HttpRequest, template: str, *, status: int = 200, **context: Any) -> HttpResponse:
    tenant = getattr(request, "home", None) or hosts.get_host_tenant(request)
    context["brand"] = tenant.brand if tenant else DEFAULT_BRAND
    return render(request, f"portal/{template}", context, status=status)


def _allow_framing(view: View, origins: list[str]) -> View:
    return xframe_options_exempt(csp_replace({"frame-ancestors": origins})(view)) if origins else view


def _answer_problems(request: PortalRequest, view: View, path: dict[str, str]) -> HttpResponseBase:
    try:
        return view(request, **path)
    except (RequestDataTooBig, TooManyFieldsSent):
        return render_page(request, "problem.html", status=400, message=_TOO_LONG)
    except VisitOver:
        return _render_ended(request)
    except Problem as problem:
        if problem.code in ("suspended", "closed"):
            return _render_ended(request)
        if isinstance(problem, Forbidden):
            record_refusal(request.visitor.access, code=problem.code, route=get_route_name(request))
        return render_page(request, "problem.html", status=problem.status, message=describe_problem(request, problem))


def _render_ended(request: HttpRequest) -> HttpResponse:
    vars(request).pop("visitor", None)
    return render_page(request, "ended.html", status=404)
