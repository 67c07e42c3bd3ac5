"""Tells `serve`, or a load balancer, that the server is ready."""

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from memadmin.tenants.gate import public
from memadmin.tenants.models import Tenant


@public
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        Tenant.objects.exists()
    except DatabaseError:
        return HttpResponse("The database does not answer.\n", status=503, content_type="text/plain")
    return HttpResponse("ok\n", content_type="text/plain")
