"""Sets each page's time zone and cache headers, and turns redirects into ones that htmx follows."""

from collections.abc import Callable
from functools import cache
from urllib.parse import unquote
from zoneinfo import ZoneInfo, available_timezones

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.cache import add_never_cache_headers

_list_zones = cache(available_timezones)


def page_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        zone = unquote(request.COOKIES.get("zone", ""))  # The browser sets it.
        with timezone.override(ZoneInfo(zone) if zone and zone in _list_zones() else None):
            response = get_response(request)
        # htmx would follow a redirect, and swap the whole next page, even the sign-in form, into a fragment's place.
        if getattr(request, "htmx", False) and response.status_code == 302:
            response.status_code = 200
            response.headers["HX-Redirect"] = response.headers["Location"]
        if "immutable" not in response.get("Cache-Control", ""):
            add_never_cache_headers(response)  # Nearly every answer contains personal data.
        return response

    return middleware
