"""The django-ninja API and its URLs. `guard_view` wraps all of them but the OpenAPI page, which has no data."""

from typing import Any, NoReturn

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import URLPattern, get_script_prefix, re_path, register_converter
from django.urls.resolvers import RoutePattern
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.docs import DocsBase
from ninja.security import HttpBearer

from memadmin.api.agent import actions
from memadmin.api.auth import guard_view
from memadmin.api.errors import NotOffered, convert_validation_error
from memadmin.api.middleware import PREFIXES, LenientResolver, OpaqueConverter
from memadmin.api.routes import router
from memadmin.core.errors import Invalid
from memadmin.core.web.links import API_NAMESPACE

_PUBLIC = ("openapi-view", "openapi-json")

register_converter(OpaqueConverter, "opaque")


class AgentKey(HttpBearer):  # Its name is the security scheme's in the OpenAPI file.
    """Describes the key in the OpenAPI file. `guard_view` has checked it, and an unguarded route refuses every call."""

    openapi_description = "An agent's key, from `memadmin key add`. `Authorization: Token KEY` works too."

    def __call__(self, request: HttpRequest) -> Any:
        return self.authenticate(request, "")

    def authenticate(self, request: HttpRequest, token: str) -> Any:
        return getattr(request, "key", None)


class ReferencePage(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        settings = {"url": self.get_openapi_url(api, kwargs), "validatorUrl": None, "defaultModelsExpandDepth": -1}
        return HttpResponse(render_to_string("api/reference.html", {"title": api.title, "settings": settings}))


class AgentApi(NinjaAPI):
    def get_root_path(self, path_params: dict[str, Any]) -> str:
        return get_script_prefix()

    def get_openapi_operation_id(self, operation: Any) -> str:
        return operation.view_func.__name__

    def on_exception(self, request: HttpRequest, exc: Any) -> NoReturn:
        """Leave every failure to `guard_view`."""
        if isinstance(exc, ValidationError):
            raise convert_validation_error(exc.errors[0]) from None
        if isinstance(exc, HttpError):
            raise Invalid("The request could not be read.") from None
        raise exc


api = AgentApi(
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
