"""The Review section, and the tab of its rules."""

from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.backends.contract import Outcome, Status
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.templatetags.ui import counted
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import build_pager, get_cursor
from memadmin.core.web.responses import show_toast
from memadmin.insights.review import bulk_decisions, decisions, queue, rules, scans
from memadmin.insights.review.bulk_decisions import DECISIONS
from memadmin.insights.review.forms import QueueFilterForm, RulesForm
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.read import history
from memadmin.memories.stores import Stores
from memadmin.memories.views.detail import PENDING_DELETE, append_report
from memadmin.memories.views.empty_states import Remedy, pick_remedies, suggest_all_tenants
from memadmin.memories.views.lists import render_with_detail
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.permissions import find_only_project_or_app, select_managed_projects
from memadmin.tenants.search import paginate_tenants


@require_safe
@requires_permission(Permission.READ)
def review(request: StaffRequest) -> HttpResponse:
    def get_context() -> dict[str, Any]:
        form = QueueFilterForm(request.GET)
        filters = form.get_filters()
        by_age = bool(form.cleaned_data["sort"])
        page = queue.get_page(request.access, **filters, by_age=by_age, cursor=get_cursor(request))
        kinds = {kind for kind, count in page.counts if count.value and filters["kind"] in ("", kind)}
        return {
            "page": page,
            "pager": build_pager(request, page.next_cursor),
            "focus": _find_next_focus(request, page),
            "remedies": [] if page.entries or page.gaps else _list_remedies(request, filters),
            "matching": dict(page.counts)[ReviewItem.Kind(filters["kind"])] if filters["kind"] else page.total,
            "decisions": {name: one for name, one in DECISIONS.items() if not kinds.isdisjoint(one.kinds)},
        }

    return render_with_detail(request, "review/queue.html", get_context, searchable=False)


@require_POST
@requires_permission(Permission.WRITE)
def decide(request: StaffRequest, pk: int) -> HttpResponse:
    access = request.access
    undo = ""
    match request.POST.get("decision"):
        case "dismiss":
            decisions.dismiss(access, pk)
            message = "Dismissed. It will not come back."
        case "accept":
            left_out = decisions.accept(access, pk)
            message = f"Accepted. Agents get it from now on. {left_out}".strip()
        case "redact":
            decisions.redact(access, pk)
            message = "Redacted, with its revisions and all else that is kept about it."
        case "retract":
            outcome = decisions.retract(access, pk)
            message, undo = _describe_outcome(request, outcome, "Retracted, and moved to the trash.")
        case "delete":
            message, undo = _describe_outcome(request, decisions.delete(access, pk), "Moved to the trash.")
        case "supersede":
            undo = links.build_url(request, "memories:reinstate", decisions.supersede(access, pk).handle)
            message = "The older one is superseded. Prompts leave it out from now on."
        case "older" | "newer" as which:
            outcome = decisions.keep_one(access, pk, newer=which == "newer", retract=bool(request.POST.get("retract")))
            message, undo = _describe_outcome(request, outcome, "Kept one, and trashed the other.")
        case _:
            raise Invalid("Choose what to do with this item.")
    show_toast(request, message, undo=undo)
    back = links.get_back_url(request, links.build_url(request, "review:review"))
    return redirect(links.replace_params(back, done=request.POST.get("position"), open=None))


@require_POST
@requires_permission(Permission.WRITE)
def decide_many(request: StaffRequest) -> HttpResponse:
    """Show what a decision on the selected items would cover and, once that is confirmed, make it."""
    filters = QueueFilterForm(request.GET).get_filters()
    name = request.POST.get("decision", "")
    pks = [int(pk) for pk in dict.fromkeys(request.POST.getlist("item")) if links.is_row_number(pk)]
    if name not in DECISIONS or not (pks or "all" in request.POST):
        raise Invalid("Select some items, and choose what to do with them.")
    if len(pks) > bulk_decisions.MOST_AT_ONCE:
        raise Invalid(f"Up to {bulk_decisions.MOST_AT_ONCE} items can be decided at once.")
    back = links.build_url(request, "review:review", **filters, sort=request.GET.get("sort"))
    if "confirmed" in request.POST:
        result = bulk_decisions.decide_items(request.access, pks, DECISIONS[name])
        level = messages.SUCCESS if result.decided == len(pks) else messages.ERROR
        messages.add_message(request, level, _describe_result(result))
        return redirect(back)
    stores = Stores(request.access)
    matching = queue.select_items(stores, **filters)
    selected = matching if "all" in request.POST else matching.filter(pk__in=pks)
    preview = bulk_decisions.preview_decision(stores, selected, DECISIONS[name])
    context = {"name": name, "decision": DECISIONS[name], "preview": preview, "back": back}
    return render(request, "review/bulk.html", context)


@form_view
@requires_permission(Permission.MANAGE)
def settings(request: StaffRequest) -> HttpResponse:
    tenant = find_only_project_or_app(request.access)
    if not tenant:
        return render(request, "review/rules.html", paginate_tenants(request, select_managed_projects(request.access)))
    if "scan" in request.POST:
        scans.start_scan(request.access, tenant.project)
        return redirect(request.get_full_path())
    form = RulesForm(request.access, tenant, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            rules.set_rules(request.access, tenant, form.cleaned_data)
            show_toast(request, "Saved.")
            return redirect(request.get_full_path())
    context = {"tenant": tenant, "form": form, "job": None if tenant.app_id else scans.get_latest_scan(tenant)}
    return render(request, "review/rules.html", context)


def _describe_outcome(request: StaffRequest, outcome: Outcome, trashed_message: str) -> tuple[str, str]:
    """Return the message about the memory that was trashed or shortened, and the URL that undoes it."""
    memory = outcome.memory
    if outcome.status is Status.PENDING:
        return PENDING_DELETE, ""
    if not outcome.before:
        undo = links.build_url(request, "memories:restore", memory.handle)
        return append_report(trashed_message, memory.handle), undo
    earlier = history.list_versions(memory)[-2]
    undo = links.build_url(request, "memories:revert", memory.handle, number=earlier.number, seen=memory.fingerprint)
    return append_report("Kept one, and took the part in conflict out of the other.", memory.handle), undo


def _describe_result(result: bulk_decisions.BulkResult) -> str:
    sentences = [f"Decided {counted(result.decided, 'item,items')}."]
    if result.pending:
        sentences.append(f"Mem0 has yet to confirm {counted(result.pending, 'delete,deletes')}.")
    if result.refusals:
        [(reason, count)] = result.refusals.most_common(1)
        cause = "" if count == result.refusals.total() else " The commonest cause:"
        sentences.append(f"{result.refusals.total():,} could not be decided.{cause} {reason}")
    if result.untried:
        sentences.append(f"It stopped before the last {result.untried:,}. Select those again.")
    return " ".join(sentences)


def _list_remedies(request: StaffRequest, filters: dict[str, str]) -> list[Remedy]:
    def without(name: str, label: str) -> Remedy:
        url = links.get_current_url(request, after=None, done=None, open=None, **{name: None})
        return Remedy(label, url, queue.count_items(request.access, **filters | {name: ""}))

    # Deciding the last item of a later page leaves that page empty, too.
    first_url = links.get_current_url(request, after=None)
    first = Remedy("Go to the first page", first_url, queue.count_items(request.access, **filters))
    labels = {"kind": "Show all kinds", "person": "Show everyone's"}
    wider = (without(name, label) for name, label in labels.items() if filters[name])
    elsewhere = suggest_all_tenants(request, lambda access: queue.count_items(access, **filters))
    return pick_remedies([first], wider, elsewhere)


def _find_next_focus(request: StaffRequest, page: queue.QueuePage) -> int | None:
    """Return the item below the one that was just decided, where the keyboard goes on."""
    if not (request.GET.get("done") and page.entries) or request.GET.get("open"):
        return None
    with suppress(Invalid):
        done = queue.QueuePosition.parse(request.GET["done"])
        return next((entry.pk for entry in page.entries if entry.position > done), page.entries[-1].pk)
    return None
