"""The URLs of the agents' API, of MCP and of the management API. Each is behind a guard."""

from typing import NoReturn

from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, include, path, re_path
from django.urls.resolvers import RoutePattern

from memadmin.api.agent import actions
from memadmin.api.auth import guard_view
from memadmin.api.errors import NotOffered
from memadmin.api.manage import routes as manage_routes
from memadmin.api.mcp.views import serve_mcp
from memadmin.api.middleware import PREFIXES, LenientResolver
from memadmin.api.openapi import GuardedApi, GuardedBearer, ReferencePage
from memadmin.api.routes import router
from memadmin.core.web.links import API_NAMESPACE


class AgentKey(GuardedBearer):  # Its name is the security scheme's in the OpenAPI file.
    openapi_description = "An agent's key, from Agents in the dashboard. `Authorization: Token KEY` works too."


api = GuardedApi(
    title="memadmin API",
    description=(
        "Mem0's routes, served by memadmin. Give a Mem0 client this server as its host, and an agent's key. "
        "The routes below `/agent/v1` take the same key, and fill in the scope from the agent's profile.\n\n"
        "## Routes\n\n"
        "To try one here, choose Authorize and paste a key. The calls are real."
    ),
    urls_namespace=API_NAMESPACE,
    docs=ReferencePage(),
    docs_url="/api/docs",
    openapi_url="/api/openapi.json",
    auth=AgentKey(),
)
api.add_router("", router)


def not_offered(request: HttpRequest) -> NoReturn:
    raise NotOffered


def _build_routes() -> list[URLPattern]:
    others = path("mcp/", serve_mcp, name="mcp"), re_path(f"^(?!manage/){PREFIXES}", not_offered, name="not_offered")
    routes = api.build_routes(guard_view, *others)
    for route in routes:
        if str(route.name).startswith(actions.ROUTE_PREFIX):
            route.callback = actions.flag_failures(route.callback)
    return routes


_patterns: list[URLPattern | URLResolver] = [
    *_build_routes(),
    path("", include((manage_routes.urlpatterns, manage_routes.NAMESPACE))),
]
urlpatterns = [LenientResolver(RoutePattern(""), _patterns, app_name=API_NAMESPACE, namespace=API_NAMESPACE)]
