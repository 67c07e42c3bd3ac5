"""Builds the dashboard's URLs, in which all of a page's state lives."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from memadmin.core.errors import Invalid

PAGES_REMEMBERED = 20


def href(request: HttpRequest, route: str, *args: Any, **query: Any) -> str:
    """A route's URL, in the tenant that the switcher has chosen."""
    return changed(reverse(route, args=args), **{"at": request.GET.get("at")} | query)


def here(request: HttpRequest, **changes: Any) -> str:
    return changed(request.get_full_path(), **changes)


def changed(url: str, **changes: Any) -> str:
    """The URL with these parameters replaced. Blank ones, given or already there, are dropped."""
    parts = urlsplit(url)
    query = [
        (name, item)
        for name, value in (parse_qs(parts.query) | changes).items()
        for item in (value if isinstance(value, list) else [value])
        if item not in (None, "")
    ]
    return f"{parts.path}?{urlencode(query, safe='/', quote_via=quote)}" if query else parts.path


def back(request: HttpRequest, default: str) -> str:
    """The page that an act was started from, which travels in `?back=`."""
    url = request.GET.get("back", "")
    safe = url.startswith("/") and url.isprintable() and url_has_allowed_host_and_scheme(url, allowed_hosts=None)
    return url if safe else default


def cursor(request: HttpRequest) -> str:
    return request.GET.get("after", "")


def number_cursor(request: HttpRequest) -> int | None:
    if (text := cursor(request)) and not is_row_number(text):
        raise damaged_cursor()
    return int(text) if text else None


def is_row_number(text: str) -> bool:
    """Whether a database could hold it."""
    return text.isdecimal() and len(text) < 19


def damaged_cursor() -> Invalid:
    return Invalid("This page's address is damaged. Go back to the first page.")


@dataclass(frozen=True)
class Pager:
    previous: str
    next: str


def pager(request: HttpRequest, next_cursor: str) -> Pager:
    """A keyset only leads forward, so the URL keeps the last few cursors to go back by."""
    trail = request.GET.getlist("after")
    return Pager(
        previous=here(request, after=trail[:-1], open=None) if trail else "",
        next=here(request, after=[*trail, next_cursor][-PAGES_REMEMBERED:], open=None) if next_cursor else "",
    )
