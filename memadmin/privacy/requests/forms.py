"""The forms of privacy requests and legal holds."""

from typing import Any

from django import forms
from django.utils import timezone

from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.secrets import keyed_hash
from memadmin.core.web import links
from memadmin.core.web.forms import get_post_data
from memadmin.memories.read import staff_reads
from memadmin.people.models import Person
from memadmin.privacy.erasure import targets
from memadmin.privacy.requests.models import Law, PrivacyRequest
from memadmin.tenants.forms import TenantField, get_tenant_field
from memadmin.tenants.middleware import StaffRequest


class PersonLookupForm(forms.Form):
    """An id or an address in a tenant. With `?person=`, both are that person's, and are not asked for."""

    tenant = TenantField(label="Where", help_text="It includes all that lies below it.")
    user_id = forms.CharField(
        label="User id or email address",
        help_text="An alias works too.",
        widget=forms.TextInput({"autocomplete": "off"}),
    )

    def __init__(self, request: StaffRequest, permission: Permission) -> None:
        super().__init__(get_post_data(request))
        get_tenant_field(self).offer(request.access, permission)
        self.ticked = request.POST.getlist("people")  # Among the candidates that the page offered.
        self.person: Person | None = None
        digest = request.GET.get("person")
        if digest:
            self.person, self.home = staff_reads.get_person(request.access, digest, permission)
            del self.fields["tenant"], self.fields["user_id"]

    def clean(self) -> dict[str, Any]:
        if self.person:
            return self.cleaned_data | {"tenant": self.home, "user_id": self.person.user_id}
        return self.cleaned_data


class RequestForm(PersonLookupForm):
    kind = forms.ChoiceField(label="They ask for", choices=PrivacyRequest.Kind.choices)
    law = forms.ChoiceField(choices=Law.choices, help_text="GDPR allows one month, and CCPA 45 days.")
    received_on = forms.DateField(initial=timezone.localdate, widget=forms.DateInput({"type": "date"}))
    reference = forms.CharField(required=False, help_text="Optional. Its number in your helpdesk or privacy platform.")
    note = forms.CharField(
        required=False,
        help_text="For a correction, what is wrong and what it should be. It is erased with the person.",
        widget=forms.Textarea({"rows": 3}),
    )

    def __init__(self, request: StaffRequest, permission: Permission) -> None:
        super().__init__(request, permission)
        self.initial["reference"] = links.get_ticket(request)


class RequestListForm(forms.Form):
    tenant = PersonLookupForm.base_fields["tenant"]
    kind = forms.ChoiceField(
        label="They ask for",
        choices=[choice for choice in PrivacyRequest.Kind.choices if choice[0] != PrivacyRequest.Kind.CORRECTION],
    )
    law = RequestForm.base_fields["law"]
    received_on = RequestForm.base_fields["received_on"]
    people = forms.CharField(
        label="The list",
        strip=False,
        help_text="An id or an email address on each line. A reference and a date may follow it, as in a spreadsheet.",
        widget=forms.Textarea({"rows": 8, "class": "code", "spellcheck": "false"}),
    )
    verified = forms.BooleanField(
        label="I have verified each identity",
        required=False,
        help_text="Then each request that matches exactly one person runs by itself. The others wait on the desk.",
    )

    def __init__(self, request: StaffRequest) -> None:
        super().__init__(get_post_data(request))
        get_tenant_field(self).offer(request.access, Permission.PRIVACY)

    @property
    def fingerprint(self) -> str:
        """Return a hash of what was filled in, so that only what was previewed is raised."""
        return keyed_hash("list", *(" ".join(self.data.get(name, "").splitlines()) for name in self.fields))


class HoldForm(PersonLookupForm):
    reference = forms.CharField(help_text="A case number, such as CASE-1042.")

    def is_confirmed(self, name: str) -> bool:
        """Return whether a box was ticked for the very id that is typed now, and not for an earlier one."""
        return self.data.get(name) == self.cleaned_data["user_id"]


class PlanForm(forms.Form):
    """The ticks and the choices for mentions are not fields: each is rendered in its row, and read from the POST."""

    terms = forms.CharField(
        label="Terms to look for",
        required=False,
        help_text="One on each line: a name, an email address, a phone number. Whole words match, in any letter case.",
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
    )
    stop = forms.BooleanField(
        label="Also stop remembering them", required=False, help_text="Otherwise agents may store new memories."
    )

    def clean_terms(self) -> list[str]:
        try:
            return targets.clean_terms(self.cleaned_data["terms"].splitlines())
        except Invalid as problem:
            raise forms.ValidationError(str(problem).replace("`terms`", "A term")) from None
