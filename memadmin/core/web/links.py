"""Builds the dashboard's URLs, in which all of a page's state lives, and names their routes."""

from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from memadmin.core.validation import REFERENCE

# Routes in this URL namespace take agents' keys, not sessions, and the API checks those itself.
API_NAMESPACE = "api"
# A ticket is about one person, so it is left behind on the way to any list, where it could reach another's memory.
_TICKET_ROUTES = {
    "memories:person",
    "memories:memory",
    "memories:correct",
    "memories:retract",
    "memories:delete",
    "requests:new_request",
    "masking:open_person",
    "masking:open_memory",
}


def get_route_name(request: Any) -> str:
    """Return the route's name for the logs, the metrics and the audit log, since its path may name a person.

    A page's name has no namespace, so that it stays the same if the page's feature moves.
    """
    match = getattr(request, "resolver_match", None)
    if not match:
        return "no route"
    return match.view_name if API_NAMESPACE in match.namespaces else match.url_name


def build_url(request: HttpRequest, route: str, *args: Any, **query: Any) -> str:
    """Return a route's URL, in the switcher's tenant, and with the ticket that is being worked on."""
    carried = {"at": request.GET.get("at"), "ticket": get_ticket(request) if route in _TICKET_ROUTES else None}
    return replace_params(reverse(route, args=args), **carried | query)


def get_ticket(request: HttpRequest) -> str:
    """Return the help desk's ticket. It travels in `?ticket=` and not in the session, so each tab has its own."""
    ticket = request.GET.get("ticket", "").strip()
    return ticket if REFERENCE.fullmatch(ticket) else ""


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


def get_base_url() -> str:
    """Return this installation's configured address, or else the one that `serve` last listened on."""
    if settings.BASE_URL:
        return settings.BASE_URL
    file = settings.DATA_DIR / "address"
    return file.read_text() if file.exists() else "http://127.0.0.1:8000"


def remember_address(url: str) -> None:
    (settings.DATA_DIR / "address").write_text(url)
