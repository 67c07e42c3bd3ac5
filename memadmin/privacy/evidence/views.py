"""The Evidence tab."""

from datetime import UTC

from django.http import HttpResponseBase
from django.shortcuts import render

from memadmin.core import signatures
from memadmin.core.access import Permission
from memadmin.core.web.downloads import download
from memadmin.core.web.filter_forms import day_end, day_start
from memadmin.core.web.forms import errors_on, form_view
from memadmin.privacy.evidence import packs
from memadmin.privacy.evidence.forms import PackForm
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.permissions import get_tenant


@form_view
@needs(Permission.AUDIT)
def evidence(request: StaffRequest) -> HttpResponseBase:
    form = PackForm(request)
    if form.is_valid():
        data = form.cleaned_data
        tenant = get_tenant(request.access, data["tenant"])
        since = day_start(data["since"], UTC)
        with errors_on(form):
            parts = packs.pack(request.access, tenant, since=since, until=day_end(data["until"], UTC))
            name = f"evidence-{'-'.join(tenant.parts)}-{data['since']}-{data['until']}.zip"
            return download(name, "application/zip", parts)
    context = {"form": form, "fingerprint": signatures.fingerprint(signatures.public_key())}
    return render(request, "privacy/evidence.html", context)
