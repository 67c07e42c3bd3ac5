"""Builds the dashboard's URLs, in which all of a page's state lives."""

from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme


def build_url(request: HttpRequest, route: str, *args: Any, **query: Any) -> str:
    """Return a route's URL, in the tenant that is chosen in the switcher."""
    return replace_params(reverse(route, args=args), **{"at": request.GET.get("at")} | query)


def get_current_url(request: HttpRequest, **changes: Any) -> str:
    return replace_params(request.get_full_path(), **changes)


def replace_params(url: str, **changes: Any) -> str:
    """Return the URL with these parameters replaced. Blank ones, given or already there, are dropped."""
    parts = urlsplit(url)
    query = [
        (name, item)
        for name, value in (parse_qs(parts.query) | changes).items()
        for item in (value if isinstance(value, list) else [value])
        if item not in (None, "")
    ]
    return f"{parts.path}?{urlencode(query, safe='/', quote_via=quote)}" if query else parts.path


def get_back_url(request: HttpRequest, default: str) -> str:
    """Return the page that an action was started from, which travels in `?back=`."""
    url = request.GET.get("back", "")
    safe = url.startswith("/") and url.isprintable() and url_has_allowed_host_and_scheme(url, allowed_hosts=None)
    return url if safe else default


def is_row_number(text: str) -> bool:
    """Return whether the text is a number that fits a database's integer column."""
    return text.isdecimal() and len(text) < 19
