from datetime import timedelta

from django import forms
from django.utils import timezone

from memadmin.core.access import Permission
from memadmin.core.web.filter_forms import day_filter
from memadmin.core.web.forms import bound
from memadmin.tenants.forms import tenant_labels
from memadmin.tenants.middleware import StaffRequest
from memadmin.tenants.permissions import covered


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
