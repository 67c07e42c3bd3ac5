"""The queue's filters, and the form of a project's or an app's review rules."""

from django import forms
from django.http import QueryDict

from memadmin.core.access import Access
from memadmin.core.errors import Invalid
from memadmin.insights.review import rules
from memadmin.insights.review.models import ReviewItem
from memadmin.tenants.models import Tenant


class QueueFilterForm(forms.Form):
    kind = forms.ChoiceField(choices=ReviewItem.Kind.choices, required=False)
    person = forms.SlugField(required=False)
    sort = forms.ChoiceField(choices=[("", "Most severe"), ("newest", "Newest")], required=False)

    def get_filters(self) -> dict[str, str]:
        if not self.is_valid():
            raise Invalid(f"The queue has no such `{next(iter(self.errors))}`.")
        return {name: self.cleaned_data[name] for name in ("kind", "person")}


class RulesForm(forms.Form):
    def __init__(self, access: Access, tenant: Tenant, data: QueryDict | None) -> None:
        super().__init__(data, initial=rules.get_rules(tenant))
        for name, label in rules.LABELS.items():
            allowed = rules.list_allowed_choices(access, tenant, name)
            choices = [(rule.value, rule.label) for rule in allowed]
            is_free = tenant.app_id or allowed == rules.list_choices(name)  # An app's page says it once for all.
            note = "" if is_free else "It can be no looser than what is set above."
            self.fields[name] = forms.ChoiceField(label=label, choices=choices, help_text=note)
