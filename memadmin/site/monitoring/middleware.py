"""Gives each request an id, and counts and logs its answer."""

import logging
import re
import secrets
import time
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from memadmin.core.logs import request_id
from memadmin.core.web.links import get_route_name
from memadmin.site.monitoring.metrics import count_request

logger = logging.getLogger("memadmin.requests")

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_ANY_HOST = {"/readyz", "/metrics"}  # They are asked by a machine's address, and repeat nothing of it.
_PROXYS_ID = re.compile(r"[0-9a-fA-F-]{32,36}")


def monitor_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        started = time.perf_counter()
        if request.path_info in _ANY_HOST:
            request.META["HTTP_HOST"] = "localhost"
        # A proxy's id is kept, so that the two logs can be joined. A caller's might be a person's.
        own_id = request.META.get("HTTP_X_REQUEST_ID", "")
        if not (settings.PROXY_COUNT and _PROXYS_ID.fullmatch(own_id)):
            own_id = secrets.token_hex(16)
        vars(request)["id"] = own_id
        token = request_id.set(own_id)
        try:
            response = get_response(request)
            response.headers["X-Request-ID"] = own_id
            _record(request, response.status_code, time.perf_counter() - started)
        finally:
            request_id.reset(token)
        return response

    return middleware


def _record(request: HttpRequest, status: int, seconds: float) -> None:
    route = get_route_name(request)
    method = request.method if request.method in _METHODS else "other"
    if settings.METRICS_TOKEN:
        count_request(route, method, status, seconds)
    if logger.isEnabledFor(logging.INFO):
        facts = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        logger.info("%(method)s %(route)s %(status)s in %(ms)s ms", facts, extra={"facts": facts})
