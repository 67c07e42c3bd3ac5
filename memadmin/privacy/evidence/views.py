"""The Evidence tab."""

from datetime import UTC

from django.http import HttpResponseBase
from django.shortcuts import render

from memadmin.core import signatures
from memadmin.core.access import Permission
from memadmin.core.web.forms import day_end, day_start, form_view, show_errors_on
from memadmin.core.web.responses import stream_download
from memadmin.privacy.evidence import packs
from memadmin.privacy.evidence.forms import PackForm
from memadmin.tenants.middleware import StaffRequest, requires_permission


@form_view
@requires_permission(Permission.AUDIT)
def evidence(request: StaffRequest) -> HttpResponseBase:
    form = PackForm(request)
    if form.is_valid():
        data = form.cleaned_data
        tenant = data["tenant"]
        since = day_start(data["since"], UTC)
        with show_errors_on(form):
            parts = packs.stream_pack(request.access, tenant, since=since, until=day_end(data["until"], UTC))
            name = f"evidence-{'-'.join(tenant.parts)}-{data['since']}-{data['until']}.zip"
            return stream_download(name, "application/zip", parts)
    context = {"form": form, "fingerprint": signatures.get_fingerprint(signatures.get_public_key())}
    return render(request, "privacy/evidence.html", context)
