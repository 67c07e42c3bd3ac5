"""The page that raises many requests from a pasted list."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.privacy.requests import intake, pasted_lists
from memadmin.privacy.requests.forms import RequestListForm
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.middleware import StaffRequest, requires_permission

CONFIRMATION = "erase"


@form_view
@requires_permission(Permission.PRIVACY)
def paste(request: StaffRequest) -> HttpResponse:
    form = RequestListForm(request)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        with show_errors_on(form):
            data = dict(form.cleaned_data)
            tenant = data.pop("tenant")
            intake.require_past(data["received_on"])
            rows = pasted_lists.preview_list(
                request.access, tenant, pasted_lists.parse_list(data.pop("people")), kind=data["kind"]
            )
            erases = data["verified"] and data["kind"] == PrivacyRequest.Kind.ERASURE
            is_previewed = request.POST.get("seen") == form.fingerprint
            is_confirmed = not erases or request.POST.get("confirm", "").strip().lower() == CONFIRMATION
            if is_previewed and is_confirmed:
                count = pasted_lists.raise_list(request.access, tenant, rows, **data)
                show_toast(request, f"Requests raised: {count}. Raised before: {len(rows) - count}.")
                return redirect(links.build_url(request, "requests:requests"))
            context |= {"rows": rows, "new": sum(not row.earlier for row in rows), "mistyped": is_previewed}
            context["confirmation"] = CONFIRMATION if erases else ""
    return render(request, "privacy/paste.html", context)
