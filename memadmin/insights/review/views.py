"""The Review section, and the tab of its rules."""

from typing import Any

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.backends.contract import Outcome, Status
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.pagination import build_pager, get_number_cursor
from memadmin.core.web.responses import toast
from memadmin.insights.review import decisions, queue, rules, scans
from memadmin.insights.review.models import Item
from memadmin.memories.read import history
from memadmin.memories.views.detail import PENDING_DELETE, with_report
from memadmin.memories.views.empty_states import Remedy, helpful, in_all_tenants
from memadmin.memories.views.lists import beside_detail
from memadmin.tenants.middleware import StaffRequest, needs
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import managed_projects


class QueueFilterForm(forms.Form):
    kind = forms.ChoiceField(choices=Item.Kind.choices, required=False)
    person = forms.SlugField(required=False)


class RulesForm(forms.Form):
    def __init__(self, access: Access, project: Tenant, data: QueryDict | None) -> None:
        super().__init__(data, initial=rules.get_rules(project))
        for name, label in rules.LABELS.items():
            allowed = rules.list_allowed_choices(access, project, name)
            self.fields[name] = forms.ChoiceField(
                label=label,
                choices=[(rule.value, rule.label) for rule in allowed],
                help_text=""
                if allowed == rules.list_choices(name)
                else "Fixed from above. It can only be made stricter.",
            )


@require_safe
@needs(Permission.READ)
def review(request: StaffRequest) -> HttpResponse:
    def listing() -> dict[str, Any]:
        if not (filters := QueueFilterForm(request.GET)).is_valid():
            raise Invalid(f"The queue has no such `{next(iter(filters.errors))}`.")
        page = queue.page(request.access, **filters.cleaned_data, before=get_number_cursor(request))
        return {
            "page": page,
            "pager": build_pager(request, page.next_cursor),
            "focus": _find_next_focus(request, page),
            "remedies": [] if page.entries or page.gaps else _list_remedies(request, filters.cleaned_data),
        }

    return beside_detail(request, "review/queue.html", listing, searchable=False)


@require_POST
@needs(Permission.WRITE)
def decide(request: StaffRequest, pk: int) -> HttpResponse:
    access, undo = request.access, ""
    match request.POST.get("decision"):
        case "dismiss":
            decisions.dismiss(access, pk)
            done = "Dismissed. It will not come back."
        case "accept":
            left_out = decisions.accept(access, pk)
            done = f"Accepted. Agents get it from now on. {left_out}".strip()
        case "redact":
            decisions.redact(access, pk)
            done = "Redacted, with its revisions and all else that is kept about it."
        case "retract":
            done, undo = _describe_outcome(request, decisions.retract(access, pk), "Retracted, and moved to the trash.")
        case "older" | "newer" as which:
            outcome = decisions.keep_one(access, pk, newer=which == "newer", retract=bool(request.POST.get("retract")))
            done, undo = _describe_outcome(request, outcome, "Kept one, and trashed the other.")
        case _:
            raise Invalid("Choose what to do with this item.")
    toast(request, done, undo=undo)
    return redirect(links.changed(links.back(request, links.href(request, "review:review")), done=pk, open=None))


@form_view
@needs(Permission.MANAGE)
def settings(request: StaffRequest) -> HttpResponse:
    projects = managed_projects(request.access)
    if len(projects) != 1:
        return render(request, "review/rules.html", {"projects": projects})
    [project] = projects
    if "scan" in request.POST:
        scans.start_scan(request.access, project)
        return redirect(request.get_full_path())
    form = RulesForm(request.access, project, bound(request))
    if form.is_valid():
        with errors_on(form):
            rules.set_rules(request.access, project, form.cleaned_data)
            toast(request, "Saved.")
            return redirect(request.get_full_path())
    return render(
        request, "review/rules.html", {"project": project, "form": form, "job": scans.get_latest_scan(project)}
    )


def _describe_outcome(request: StaffRequest, outcome: Outcome, trashed: str) -> tuple[str, str]:
    """Return what to say of the memory that gave way, and where Undo leads."""
    memory = outcome.memory
    if outcome.status is Status.PENDING:
        return PENDING_DELETE, ""
    if not outcome.before:
        return with_report(trashed, memory.handle), links.href(request, "memories:restore", memory.handle)
    earlier = history.versions(memory)[-2]
    undo = links.href(request, "memories:revert", memory.handle, number=earlier.number, seen=memory.fingerprint)
    return with_report("Kept one, and took the part in conflict out of the other.", memory.handle), undo


def _list_remedies(request: StaffRequest, filters: dict[str, str]) -> list[Remedy]:
    def without(name: str, label: str) -> Remedy:
        url = links.here(request, after=None, done=None, open=None, **{name: None})
        return Remedy(label, url, queue.count_items(request.access, **filters | {name: ""}))

    # Deciding the last item of a later page leaves that page empty, too.
    first = Remedy(
        "Go to the first page", links.here(request, after=None), queue.count_items(request.access, **filters)
    )
    labels = {"kind": "Show all kinds", "person": "Show everyone's"}
    wider = (without(name, label) for name, label in labels.items() if filters[name])
    return helpful([first], wider, in_all_tenants(request, lambda access: queue.count_items(access, **filters)))


def _find_next_focus(request: StaffRequest, page: queue.QueuePage) -> int | None:
    """After a decision, the keyboard goes on with the item below it."""
    done = request.GET.get("done", "")
    if not (links.is_row_number(done) and page.entries) or request.GET.get("open"):
        return None
    return next((entry.pk for entry in page.entries if entry.pk < int(done)), page.entries[-1].pk)
