"""The list of requests, a new one, and the approval rule."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.backends.querysets import count_up_to
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, show_errors_on
from memadmin.core.web.pagination import paginate
from memadmin.core.web.responses import show_toast
from memadmin.memories import audit_events
from memadmin.memories.views.empty_states import Remedy, pick_remedies, suggest_all_tenants
from memadmin.privacy.requests import anonymization, intake, opt_outs, plans, records
from memadmin.privacy.requests.forms import PersonLookupForm, RequestForm
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import (
    AccessibleTenants,
    get_tenant,
    select_accessible_tenants,
)
from memadmin.trail.actions import Action

LISTS = {"open": "Open", "soon": "Due within a week", "overdue": "Overdue", "ended": "Ended"}
RULES_SHOWN = 10


@require_safe
@requires_permission(Permission.PRIVACY)
def listing(request: StaffRequest) -> HttpResponse:
    lists = records.get_lists(request.access)
    show = request.GET.get("show") or "open"
    if show not in lists:
        raise Invalid(f"`show` must be one of {', '.join(lists)}.")
    rows, pager = paginate(request, lists[show])
    records.record_shown(request.access, Action.PERSON_LISTED, rows)
    full_access = request.full_access
    orgs: dict[Tenant, Tenant] = {}  # Each goes by the highest tenant in it that the viewer may see.
    roots = ["/".join(path) for path in request.access.paths(Permission.PRIVACY)]
    tenants = select_accessible_tenants(request.access, Permission.PRIVACY)
    highest = list((tenants.filter(parent=None) if "" in roots else tenants.filter(path__in=roots))[: RULES_SHOWN + 1])
    for tenant in highest[:RULES_SHOWN]:
        orgs.setdefault(tenant.org, tenant.org if full_access.allows(Permission.PRIVACY, tenant.org.parts) else tenant)
    rules = []
    for org, shown in orgs.items():
        required = plans.requires_approval(org)
        rules.append((shown, required, plans.may_set_approval(full_access, org, to=not required)))
    tabs = [(name, label, lists[name].count()) for name, label in LISTS.items()]
    context: dict[str, Any] = {"rows": rows, "pager": pager, "show": show, "lists": tabs, "rules": rules}
    context["has_more_rules"] = len(highest) > RULES_SHOWN
    context["sends_mail"] = settings.SENDS_MAIL
    if not rows:
        urls = {name: links.build_url(request, "requests:requests", show=name) for name in LISTS}
        others = (Remedy(f"Show “{label}”", urls[name], count_up_to(lists[name])) for name, label in LISTS.items())
        everywhere = suggest_all_tenants(request, lambda access: count_up_to(records.get_lists(access)[show]))
        context["remedies"] = pick_remedies(everywhere, others)
    return render(request, "privacy/requests.html", context)


@form_view
@requires_permission(Permission.REQUEST)
def new(request: StaffRequest) -> HttpResponse:
    form = RequestForm(request, Permission.REQUEST)
    if form.is_valid():
        with show_errors_on(form):
            person = form.person.digest if form.person else ""
            raised = intake.raise_request(request.access, **form.cleaned_data, person=person)
            message = f"Raised {raised.reference}. It is due on {raised.due_on:%-d %b %Y}."
            if request.access.allows(Permission.PRIVACY, raised.tenant.parts):
                show_toast(request, message)
                return redirect(links.build_url(request, "requests:request", raised.pk))
            if not anonymization.is_of_one_person(raised):
                message += " Nobody matches, or several do, so a privacy officer will choose who is meant."
            show_toast(request, message)
            return redirect(links.get_back_url(request, links.build_url(request, "memories:people")))
    back = links.get_back_url(request, links.build_url(request, "site:home"))
    return render(request, "privacy/new.html", {"form": form, "back": back})


@form_view
@requires_permission(Permission.PRIVACY)
def lift(request: StaffRequest) -> HttpResponse:
    form = PersonLookupForm(request, Permission.PRIVACY)
    back = links.get_back_url(request, links.build_url(request, "requests:requests"))
    context: dict[str, Any] = {"form": form, "back": back}
    if form.is_valid():
        with show_errors_on(form):
            try:
                if form.person:
                    opt_outs.lift_person(request.access, form.person.digest)
                else:
                    opt_outs.lift_by_id(request.access, **form.cleaned_data, ticked=form.ticked)
            except opt_outs.OptOutNotChosen as problem:
                people = [stop.person for stop in problem.stops if stop.person]
                accessible = AccessibleTenants(request.access, Permission.PRIVACY)
                audit_events.record(accessible, Action.PERSON_LISTED, (), people)
                context |= {"question": str(problem), "stops": problem.stops}
            else:
                show_toast(request, "New memories of them are allowed again.")
                return redirect(back)
    return render(request, "privacy/lift.html", context)


@require_POST
@requires_permission(Permission.PRIVACY)
def approval(request: StaffRequest) -> HttpResponse:
    org = get_tenant(request.full_access, request.POST.get("org", ""))
    required = "require" in request.POST
    plans.set_approval(request.full_access, org, required=required)
    show_toast(request, f"Requests {'now' if required else 'no longer'} need a second person’s approval.")
    return redirect(links.build_url(request, "requests:requests"))
