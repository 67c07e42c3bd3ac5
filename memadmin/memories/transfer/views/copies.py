"""The pages of a copy: what to copy where, then its progress and its report."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render

from memadmin.core.access import Access, Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import wants
from memadmin.memories.models import Copy
from memadmin.memories.transfer import copy_jobs
from memadmin.tenants.forms import TenantField, offer_tenants
from memadmin.tenants.middleware import StaffRequest, needs

RECENT = 10


class CopyForm(forms.Form):
    source = TenantField(label="From")
    target = TenantField(label="To", help_text="An app takes the source's memories that have no app.")
    assign_app = forms.CharField(
        label="App for memories that have none",
        required=False,
        help_text="Optional, from one project to another: the app's short name, which is its app_id.",
    )

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        offer_tenants(self, access, Permission.EXPORT, "source")
        offer_tenants(self, access, Permission.IMPORT, "target")


@form_view
@needs(Permission.IMPORT)
def new_copy(request: StaffRequest) -> HttpResponse:
    """A copy spans two tenants, so the switcher only suggests its source."""
    form = CopyForm(request.full_access, bound(request), initial={"source": request.tenant and request.tenant.path})
    if form.is_valid():
        with errors_on(form):
            job = copy_jobs.begin(
                request.full_access, request.user, **form.cleaned_data, dry_run="real" not in request.POST
            )
            return redirect(links.href(request, "transfer:copy", job.pk))
    recent = Copy.objects.filter(staff=request.user).select_related("source", "target").order_by("-pk")[:RECENT]
    return render(request, "transfer/copy_form.html", {"form": form, "recent": recent})


@form_view
@needs(Permission.IMPORT)
def copy(request: StaffRequest, pk: int) -> HttpResponse:
    job = copy_jobs.get_copy(request.full_access, request.user, pk)
    if request.method == "POST":
        job.start()
        return redirect(request.get_full_path())
    return render(request, "transfer/copy.html" + ("#progress" if wants(request, "progress") else ""), {"job": job})
