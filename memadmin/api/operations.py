"""Declares a path's methods on a router."""

from collections.abc import Callable
from typing import Any

from ninja import Router

from memadmin.api.errors import Error


def add_route(
    router: Router, path: str, name: str, tag: str, error: Any = Error, /, **methods: tuple[Callable[..., Any], Any]
) -> None:
    """Each method is a view, and the shape of its answer. With no shape, it is left out of the OpenAPI page."""
    for method, (view, shape) in methods.items():
        router.add_api_operation(
            path,
            [method],
            view,
            response={200: shape, frozenset({400, 401, 403}): error},
            url_name=name,
            tags=[tag],
            include_in_schema=shape is not None,
        )
