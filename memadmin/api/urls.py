"""The API's routes. `guard_view` wraps all of them but the OpenAPI page, which has no data."""

from typing import NoReturn

from django.http import HttpRequest
from django.urls import URLPattern, re_path, register_converter
from django.urls.resolvers import RoutePattern

from memadmin.api.agent import actions
from memadmin.api.app import api
from memadmin.api.auth import guard_view
from memadmin.api.errors import NotOffered
from memadmin.api.middleware import PREFIXES, LenientResolver, OpaqueConverter
from memadmin.core.web.links import API_NAMESPACE

_PUBLIC = ("openapi-view", "openapi-json")

register_converter(OpaqueConverter, "opaque")


def not_offered(request: HttpRequest) -> NoReturn:
    raise NotOffered


def _build_routes() -> list[URLPattern]:
    # Ninja repeats a path for each of its methods, and claims the site's root, which is the dashboard's.
    by_name = {route.name: route for route in api.urls[0] if isinstance(route, URLPattern) and route.name != "api-root"}
    routes = [*by_name.values(), re_path(f"^{PREFIXES}", not_offered, name="not_offered")]
    for route in routes:
        if route.name not in _PUBLIC:
            route.callback = guard_view(route.callback)
        if str(route.name).startswith(actions.ROUTE_PREFIX):
            route.callback = actions.flag_failures(route.callback)
    return routes


urlpatterns = [LenientResolver(RoutePattern(""), _build_routes(), app_name=API_NAMESPACE, namespace=API_NAMESPACE)]
