"""Sends the viewer to the first tab of the Privacy section that they may see."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.tenants.middleware import StaffRequest, requires_permission


@require_safe
@requires_permission(Permission.AUDIT)
def privacy(request: StaffRequest) -> HttpResponse:
    first_tab = "requests:requests" if request.access.allows(Permission.PRIVACY) else "erasure:receipts"
    return redirect(links.build_url(request, first_tab))
