"""Declares a path's methods on a router."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

from django.http import HttpRequest, JsonResponse
from ninja import Router

from memadmin.api.errors import ErrorOut

JsonView = Callable[..., Any]


def add_route(router: Router, path: str, name: str, tag: str, error: Any = ErrorOut, /, **views: JsonView) -> None:
    """Add a view for each method. Its return type is what the OpenAPI page shows, and `NoReturn` leaves it out."""
    for method, view in views.items():
        schema = view.__annotations__["return"]
        documented = schema is not NoReturn
        router.add_api_operation(
            path,
            [method],
            _answer_as_json(view),
            response={200: schema if documented else None, frozenset({400, 401, 403}): error},
            url_name=name,
            tags=[tag],
            include_in_schema=documented,
        )


def _answer_as_json(view: JsonView) -> JsonView:
    """Send the view's value as it is. Ninja would validate it, and drop or demand fields that a caller may choose."""

    @wraps(view)
    def json_view(request: HttpRequest, **arguments: Any) -> JsonResponse:
        return JsonResponse(view(request, **arguments), safe=False, json_dumps_params={"ensure_ascii": False})

    return json_view
