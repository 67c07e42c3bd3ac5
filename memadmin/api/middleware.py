"""Takes an agent's call straight to its route, past the middleware that only the dashboard needs."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.urls import resolve
from django.utils.cache import add_never_cache_headers

from memadmin.api.resolvers import is_api_path


def api_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not is_api_path(request.path_info):
            return get_response(request)
        match = request.resolver_match = resolve(request.path_info)
        response = match.func(request, **match.kwargs)
        add_never_cache_headers(response)
        return response

    return middleware
