"""The pages for requests that no view could answer. None repeats anything from the request."""

import sys
from collections.abc import Callable

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from memadmin.api.errors import SERVER_ERROR, build_error_response, build_problem_response
from memadmin.api.middleware import is_api_path
from memadmin.core.errors import Problem
from memadmin.core.outages import detect_outage
from memadmin.core.web.server_notes import REFUSAL_KEY
from memadmin.tenants.middleware import render_problem


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return render_problem(request, "This form has expired. Reload the page, and try again.", status=403)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request was too large or malformed."
    if isinstance(exception, DisallowedHost):
        message = "The request named a host that this server does not answer to (see MEMADMIN_BASE_URL)."
    return _render_error(request, message, "bad_request", 400)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return render_problem(request, "There is no page at this address.", status=404)


def server_error(request: HttpRequest) -> HttpResponse:
    problem = detect_outage(sys.exception())
    if not problem:
        return _render_error(request, SERVER_ERROR, "server_error", 500)
    return _render_without_database(request, problem)


def refusal_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Answer a request that the web server has refused. It writes nothing, so that a flood cannot fill the log."""

    def middleware(request: HttpRequest) -> HttpResponse:
        problem = request.META.get(REFUSAL_KEY)
        return _render_without_database(request, problem) if problem else get_response(request)

    return middleware


def _render_without_database(request: HttpRequest, problem: Problem) -> HttpResponse:
    if is_api_path(request.path_info):
        return build_problem_response(problem, None)
    headers = {"Retry-After": str(problem.retry_after)} if problem.retry_after else {}
    if "HX-Request" in request.headers:
        return HttpResponse(str(problem), "text/plain; charset=utf-8", problem.status, headers=headers)
    # The template gets no request, since the context processors would query the database.
    return HttpResponse(render_to_string("outage.html", {"message": problem}), status=problem.status, headers=headers)


def _render_error(request: HttpRequest, message: str, code: str, status: int) -> HttpResponse:
    if is_api_path(request.path_info):
        return build_error_response(message, code, status)
    return render_problem(request, message, status=status)
