"""The forms that create and change an endpoint."""

from typing import Any

from django import forms

from memadmin.core.access import Access, Permission
from memadmin.notifications.webhooks.models import Endpoint, EventType
from memadmin.tenants.forms import TenantField, get_tenant_field


class EndpointForm(forms.Form):
    url = forms.CharField(
        label="New URL",
        required=False,
        help_text="Blank keeps the stored one.",
        widget=forms.URLInput({"autocomplete": "off", "placeholder": "https://"}),
    )
    name = forms.CharField(required=False, max_length=100, help_text="Blank means the URL's host.")
    format = forms.ChoiceField(
        choices=Endpoint.Format.choices, help_text="A Slack-style incoming hook gets a sentence, and never a memory."
    )
    event_types = forms.MultipleChoiceField(  # type: ignore[call-arg]  # The stubs lack `template_name`.
        label="Events", choices=EventType.choices, widget=forms.CheckboxSelectMultiple, template_name="ui/choices.html"
    )


class NewEndpointForm(EndpointForm):
    url = forms.CharField(
        label="URL",
        help_text="It is stored encrypted. Saving contacts nobody.",
        widget=EndpointForm.base_fields["url"].widget,
    )
    tenant = TenantField(label="Where", help_text="It gets the events of this tenant, and of all that lies below it.")

    field_order = ["url", "tenant"]

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        get_tenant_field(self).offer(access, Permission.SUBSCRIBE, closing=False)
