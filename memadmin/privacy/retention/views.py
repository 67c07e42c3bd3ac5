"""The Retention tab."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.backends.memory import CLASSES
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Unavailable
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.privacy.retention import rule_matches, rules, runs
from memadmin.tenants.forms import tenant_labels
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.permissions import covered, get_tenant

RUNS_SHOWN = 30


class RuleForm(forms.Form):
    tenant = forms.ChoiceField(label="Project or app", help_text="A project's rule covers all of its apps.")
    memory_class = forms.ChoiceField(
        label="Class",
        required=False,
        choices=[("", "Any"), *((name, name.capitalize()) for name in CLASSES)],
        help_text="Only records have one.",
    )
    category = forms.CharField(label="Category", required=False, help_text="Spelt exactly. Blank means any.")
    age_days = forms.IntegerField(label="Older than, in days", required=False, help_text="Since it was created.")
    idle_days = forms.IntegerField(
        label="Run idle for, in days", required=False, help_text="Since the last write with its run_id."
    )

    def __init__(self, data: Any, access: Access) -> None:
        super().__init__(data)
        tenants = [tenant for tenant in covered(access, Permission.PRIVACY) if tenant.parent]
        self.fields["tenant"].choices = tenant_labels(tenants)  # type: ignore[attr-defined]


@require_safe
@needs(Permission.PRIVACY)
def retention(request: StaffRequest) -> HttpResponse:
    context = {"rules": rules.listed(request.access), "from_above": rules.from_above(request.access)}
    return render(request, "retention/rules.html", context)


@form_view
@needs(Permission.PRIVACY)
def new_rule(request: StaffRequest) -> HttpResponse:
    """The button that adds a rule is only on its preview."""
    form = RuleForm(bound(request), request.access)
    if form.is_valid() and "change" not in request.POST:
        tenant = get_tenant(request.access, form.cleaned_data.pop("tenant"))
        with errors_on(form):
            if "add" in request.POST:
                rule = rules.add(request.access, tenant, form.cleaned_data)
                runs.start(request.access, rule.pk)
                toast(request, "Added the rule.")
                return redirect(links.href(request, "retention:retention_rule", rule.pk))
            rule = rules.draft(request.access, tenant, form.cleaned_data)
            context = {"form": form, "rule": rule, "preview": rule_matches.preview(request.access, rule)}
            return render(request, "retention/confirm.html", context)
    return render(request, "retention/new.html", {"form": form})


@require_safe
@needs(Permission.PRIVACY)
def retention_rule(request: StaffRequest, pk: int) -> HttpResponse:
    rule = rules.get_rule(request.access, pk)
    context: dict[str, Any] = {"rule": rule, "runs": list(rule.runs.order_by("-pk")[:RUNS_SHOWN])}
    context["imposed"] = rules.is_imposed(request.access, rule)
    if "preview" in request.GET:
        try:
            context["preview"] = rule_matches.preview(request.access, rule)
        except Unavailable as failure:
            context["fault"] = str(failure)
    return render(request, "retention/rule.html", context)


@require_POST
@needs(Permission.PRIVACY)
def run_rule(request: StaffRequest, pk: int) -> HttpResponse:
    runs.start(request.access, pk)
    return redirect(links.href(request, "retention:retention_rule", pk))


@require_POST
@needs(Permission.PRIVACY)
def remove_rule(request: StaffRequest, pk: int) -> HttpResponse:
    toast(request, f"Removed {rules.remove(request.access, pk).reference}.")
    return redirect(links.href(request, "retention:retention"))
