"""What `serve`, a load balancer and Prometheus ask."""

import hmac

from django.conf import settings
from django.db import DatabaseError, connection
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from memadmin.core.cli.base import is_migrated
from memadmin.core.db.locking import locked
from memadmin.core.db.timeouts import Timeouts, use_timeouts
from memadmin.core.outages import detect_outage
from memadmin.site.monitoring.metrics import render_metrics
from memadmin.tenants.middleware import public
from memadmin.tenants.models import Tenant

PROBE_TIMEOUTS = Timeouts(lock=2, answer=2)
_NO_DATABASE = "The database does not answer."
_seen_migrated = False  # Reading every migration is slow, and none is undone under a running server.


@public
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        with use_timeouts(PROBE_TIMEOUTS):
            Tenant.objects.exists()
    except DatabaseError:
        return _plain_response(_NO_DATABASE, 503)
    return _plain_response("ok")


@public
@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        with use_timeouts(PROBE_TIMEOUTS):
            fault = _find_fault()
    except DatabaseError as error:
        outage = detect_outage(error)
        fault = "The database is locked." if outage and outage.code == "database_busy" else _NO_DATABASE
    return _plain_response(fault, 503) if fault else _plain_response("ok")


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
    with use_timeouts(PROBE_TIMEOUTS):
        return HttpResponse(render_metrics(), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _find_fault() -> str:
    global _seen_migrated
    if _is_read_only():
        return "The database takes no writes."
    _seen_migrated = _seen_migrated or is_migrated()
    if not _seen_migrated:
        return "The database is not migrated."
    if connection.vendor == "sqlite":
        with locked():  # Beginning a transaction takes the one write lock.
            pass
    return ""


def _is_read_only() -> bool:
    """Return whether the database takes no writes, as a standby after a failover that the address did not follow."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA query_only" if connection.vendor == "sqlite" else "SHOW transaction_read_only")
        return cursor.fetchone()[0] in (1, "on")


def _plain_response(message: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{message}\n", status=status, content_type="text/plain")
