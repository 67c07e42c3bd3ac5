"""The Retention tab."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.core.access import Permission
from memadmin.core.errors import Unavailable
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import paginate
from memadmin.core.web.responses import show_toast
from memadmin.privacy.retention import rules, runs
from memadmin.privacy.retention.forms import RuleForm
from memadmin.tenants.middleware import StaffRequest, requires_permission

RUNS_SHOWN = 30


@require_safe
@requires_permission(Permission.PRIVACY)
def retention(request: StaffRequest) -> HttpResponse:
    page, pager = paginate(request, rules.list_rules(request.access))
    context = {"rules": page, "pager": pager, "from_above": rules.list_inherited(request.access)}
    return render(request, "retention/rules.html", context)


@form_view
@requires_permission(Permission.PRIVACY)
def new_rule(request: StaffRequest) -> HttpResponse:
    """Preview a rule, or add it. The button that adds a rule is only on its preview."""
    form = RuleForm(get_post_data(request), request.access)
    if form.is_valid() and "change" not in request.POST:
        tenant = form.cleaned_data.pop("tenant")
        with show_errors_on(form):
            if "add" in request.POST:
                rule = rules.add_rule(request.access, tenant, form.cleaned_data)
                runs.start_run(request.access, rule.pk)
                show_toast(request, "Added the rule.")
                return redirect(links.build_url(request, "retention:retention_rule", rule.pk))
            rule = rules.draft_rule(request.access, tenant, form.cleaned_data)
            context = {"form": form, "rule": rule, "preview": rules.preview_rule(request.access, rule)}
            return render(request, "retention/confirm.html", context)
    return render(request, "retention/new.html", {"form": form})


@require_safe
@requires_permission(Permission.PRIVACY)
def retention_rule(request: StaffRequest, pk: int) -> HttpResponse:
    rule = rules.get_rule(request.access, pk)
    context: dict[str, Any] = {"rule": rule, "runs": list(rule.runs.order_by("-pk")[:RUNS_SHOWN])}
    context["imposed"] = rules.is_imposed(request.access, rule)
    if "preview" in request.GET:
        try:
            context["preview"] = rules.preview_rule(request.access, rule)
        except Unavailable as failure:
            context["fault"] = str(failure)
    return render(request, "retention/rule.html", context)


@require_POST
@requires_permission(Permission.PRIVACY)
def run_rule(request: StaffRequest, pk: int) -> HttpResponse:
    runs.start_run(request.access, pk)
    return redirect(links.build_url(request, "retention:retention_rule", pk))


@require_POST
@requires_permission(Permission.PRIVACY)
def remove_rule(request: StaffRequest, pk: int) -> HttpResponse:
    show_toast(request, f"Removed {rules.remove_rule(request.access, pk).reference}.")
    return redirect(links.build_url(request, "retention:retention"))
