"""What `serve`, a load balancer and Prometheus ask."""

import hmac

from django.conf import settings
from django.db import DatabaseError, connection
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from memadmin.core.cli.base import is_migrated
from memadmin.site.monitoring.metrics import render_metrics
from memadmin.tenants.middleware import public
from memadmin.tenants.models import Tenant

_NO_DATABASE = "The database does not answer."
_seen_migrated = False  # Reading every migration is slow, and none is undone under a running server.


@public
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        Tenant.objects.exists()
    except DatabaseError:
        return _plain_response(_NO_DATABASE, 503)
    return _plain_response("ok")


@public
@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    global _seen_migrated
    try:
        if _is_read_only():
            return _plain_response("The database takes no writes.", 503)
        _seen_migrated = _seen_migrated or is_migrated()
        if not _seen_migrated:
            return _plain_response("The database is not migrated.", 503)
    except DatabaseError:
        return _plain_response(_NO_DATABASE, 503)
    return _plain_response("ok")


@public
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        raise Http404
    given = request.headers.get("Authorization", "")
    if not hmac.compare_digest(given.encode(), f"Bearer {settings.METRICS_TOKEN}".encode()):
        refusal = _plain_response("Send MEMADMIN_METRICS_TOKEN as a bearer token.", 401)
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal
    return HttpResponse(render_metrics(), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _is_read_only() -> bool:
    """Return whether the database takes no writes, as a standby after a failover that the address did not follow."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA query_only" if connection.vendor == "sqlite" else "SHOW transaction_read_only")
        return cursor.fetchone()[0] in (1, "on")


def _plain_response(message: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{message}\n", status=status, content_type="text/plain")
