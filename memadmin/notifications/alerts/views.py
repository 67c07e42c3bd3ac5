"""The list of alerts."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from memadmin.core.access import Permission
from memadmin.core.web.pagination import paginate
from memadmin.notifications.alerts import evaluation, remedies
from memadmin.tenants.middleware import StaffRequest, requires_permission


@require_safe
@requires_permission(Permission.MONITOR)
def listing(request: StaffRequest) -> HttpResponse:
    shows_cleared = request.GET.get("show") == "cleared"
    page, pager = paginate(
        request, evaluation.select_alerts(request.access).filter(cleared_at__isnull=not shows_cleared)
    )
    rows = [(alert, remedies.get_remedy(alert, request.access)) for alert in page]
    context = {"rows": rows, "pager": pager, "shows_cleared": shows_cleared, "sends_mail": settings.SENDS_MAIL}
    return render(request, "alerts/list.html", context)
