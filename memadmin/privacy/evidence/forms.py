"""The form that chooses an evidence pack's tenant and period."""

from datetime import timedelta

from django import forms
from django.utils import timezone

from memadmin.core.access import Permission
from memadmin.core.web.forms import day_filter, get_post_data
from memadmin.tenants.forms import TenantField, get_tenant_field
from memadmin.tenants.middleware import StaffRequest


class PackForm(forms.Form):
    tenant = TenantField(help_text="With all that lies below it.")
    since = day_filter("From")
    until = day_filter("To")

    def __init__(self, request: StaffRequest) -> None:
        today = timezone.now().date()
        super().__init__(get_post_data(request), initial={"since": today - timedelta(days=365), "until": today})
        get_tenant_field(self).offer(request.access, Permission.AUDIT)
        self.fields["since"].required = self.fields["until"].required = True
        self.fields["until"].help_text = "Both days count, in UTC."
