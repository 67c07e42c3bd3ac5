"""Takes a program's call straight to its route, past the middleware that only the dashboard needs.

Paths are matched as clients really send them, because they all break on a redirect.
"""

import re
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.urls import ResolverMatch, URLResolver, resolve
from django.urls.converters import StringConverter
from django.utils.cache import add_never_cache_headers

# All below these prefixes is the API's, whether or not a route is offered there.
PREFIXES = r"(?:api/v1|agent/v1|manage/v1|mcp|v[123])/"
_PAGES = ("manage/v1/docs", "manage/v1/openapi.json")


def is_api_path(path: str) -> bool:
    return bool(re.match(PREFIXES, f"{path.lstrip('/')}/"))


class LenientResolver(URLResolver):
    """Forgives the extra slash that a host ending in one gives, and a missing slash at the end."""

    def resolve(self, path: str) -> ResolverMatch:
        if is_api_path(path) and path not in _PAGES:
            path = f"{path.lstrip('/').removesuffix('/')}/"
        return super().resolve(path)


class OpaqueConverter(StringConverter):
    """An id may contain any character, and some clients leave its slashes as they are."""

    regex = r"[\s\S]+"


def api_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not is_api_path(request.path_info):
            return get_response(request)
        match = request.resolver_match = resolve(request.path_info)
        response = match.func(request, **match.kwargs)
        add_never_cache_headers(response)
        return response

    return middleware
