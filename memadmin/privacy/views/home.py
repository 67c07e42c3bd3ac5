"""The section's front door."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from memadmin.core import links
from memadmin.core.access import Permission
from memadmin.tenants.gate import StaffRequest, needs


@require_safe
@needs(Permission.AUDIT)
def privacy(request: StaffRequest) -> HttpResponse:
    return redirect(links.href(request, "requests" if request.access.allows(Permission.PRIVACY) else "receipts"))
