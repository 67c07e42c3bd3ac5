"""The Evidence tab."""

from datetime import UTC, timedelta

from django import forms
from django.http import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from memadmin.core import signatures
from memadmin.core.access import Permission
from memadmin.core.web.downloads import download
from memadmin.core.web.filter_forms import day_end, day_filter, day_start
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.privacy.evidence import packs
from memadmin.tenants.forms import tenant_labels
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.permissions import covered, get_tenant


class PackForm(forms.Form):
    tenant = forms.ChoiceField(help_text="With all that lies below it.")
    since = day_filter("From")
    until = day_filter("To")

    def __init__(self, request: StaffRequest) -> None:
        today = timezone.now().date()
        super().__init__(bound(request), initial={"since": today - timedelta(days=365), "until": today})
        tenants = covered(request.access, Permission.AUDIT)
        self.fields["tenant"].choices = tenant_labels(tenants)  # type: ignore[attr-defined]
        self.fields["since"].required = self.fields["until"].required = True
        self.fields["until"].help_text = "Both days count, in UTC."


@form_view
@needs(Permission.AUDIT)
def evidence(request: StaffRequest) -> HttpResponseBase:
    form = PackForm(request)
    if form.is_valid():
        data = form.cleaned_data
        tenant = get_tenant(request.access, data["tenant"])
        since, until = day_start(data["since"], UTC), day_end(data["until"], UTC)
        with errors_on(form):
            parts = packs.pack(request.access, tenant, since=since, until=until)
            name = f"evidence-{'-'.join(tenant.parts)}-{data['since']}-{data['until']}.zip"
            return download(name, "application/zip", parts)
    context = {"form": form, "fingerprint": signatures.fingerprint(signatures.public_key())}
    return render(request, "privacy/evidence.html", context)
