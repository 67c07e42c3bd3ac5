"""What the agents' API and the management API share: how routes are added, and their reference page."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.template.loader import render_to_string
from django.urls import URLPattern, get_script_prefix, register_converter
from ninja import NinjaAPI, Router
from ninja.errors import HttpError, ValidationError
from ninja.openapi.docs import DocsBase
from ninja.security import HttpBearer

from memadmin.api.auth import JsonView, View
from memadmin.api.errors import ErrorOut, convert_validation_error
from memadmin.api.middleware import OpaqueConverter
from memadmin.core.errors import Invalid

_PUBLIC = ("openapi-view", "openapi-json")

register_converter(OpaqueConverter, "opaque")


class GuardedBearer(HttpBearer):
    """Describes a credential in the OpenAPI file. A guard has checked it, and an unguarded route refuses every call."""

    def __call__(self, request: HttpRequest) -> Any:
        return self.authenticate(request, "")

    def authenticate(self, request: HttpRequest, token: str) -> Any:
        return getattr(request, "access", None)


class ReferencePage(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        settings = {"url": self.get_openapi_url(api, kwargs), "validatorUrl": None, "defaultModelsExpandDepth": -1}
        return HttpResponse(render_to_string("api/reference.html", {"title": api.title, "settings": settings}))


class GuardedApi(NinjaAPI):
    def get_root_path(self, path_params: dict[str, Any]) -> str:
        return get_script_prefix()

    def get_openapi_operation_id(self, operation: Any) -> str:
        return operation.view_func.__name__

    def on_exception(self, request: HttpRequest, exc: Any) -> NoReturn:
        """Leave every failure to the guard."""
        if isinstance(exc, ValidationError):
            raise convert_validation_error(exc.errors[0]) from None
        if isinstance(exc, HttpError):
            raise Invalid("The request could not be read.") from None
        raise exc

    def build_routes(self, guard: Callable[[View], View], *others: URLPattern) -> list[URLPattern]:
        """Return its routes and then the others, all guarded but the reference, which has no data."""
        # Ninja repeats a path for each of its methods, and claims the site's root, which is the dashboard's.
        by_name = {
            route.name: route for route in self.urls[0] if isinstance(route, URLPattern) and route.name != "api-root"
        }
        routes = [*by_name.values(), *others]
        for route in routes:
            if route.name not in _PUBLIC:
                route.callback = guard(route.callback)
        return routes


def add_route(router: Router, path: str, name: str, tag: str, error: Any = ErrorOut, /, **views: JsonView) -> None:
    """Add a view for each method. Its return type is what the OpenAPI page shows, and `NoReturn` leaves it out."""
    for method, view in views.items():
        schema = view.__annotations__["return"]
        documented = schema is not NoReturn
        is_json = documented and not (isinstance(schema, type) and issubclass(schema, HttpResponseBase))
        responses = {
            getattr(view, "status", 200): schema if is_json else None,
            frozenset({400, 401, 403, 404, 409}): error,
        }
        options: dict[str, Any] = {"url_name": name, "tags": [tag], "include_in_schema": documented}
        router.add_api_operation(path, [method], _answer_as_json(view), response=responses, **options)


def answers_created(view: JsonView) -> JsonView:
    vars(view)["status"] = 201
    return view


def _answer_as_json(view: JsonView) -> JsonView:
    """Send the view's value as it is. Ninja would validate it, and drop or demand fields that a caller may choose."""

    @wraps(view)
    def json_view(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        answer = view(request, **arguments)
        if isinstance(answer, HttpResponseBase):
            return answer
        return JsonResponse(
            answer, status=getattr(view, "status", 200), safe=False, json_dumps_params={"ensure_ascii": False}
        )

    return json_view
