"""The list of traces, and the page that explains a search."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from memadmin.core.access import Permission
from memadmin.core.errors import Conflict, NotFound, Unavailable
from memadmin.core.web import links
from memadmin.core.web.forms import show_errors_on
from memadmin.core.web.pagination import build_pager, get_number_cursor
from memadmin.core.web.responses import is_htmx_target
from memadmin.insights.explain import replay
from memadmin.insights.explain.forms import ReplayForm, ReplayStartForm, TraceFilters
from memadmin.memories.stores import Stores
from memadmin.memories.traces import staff_reads
from memadmin.memories.traces.queries import format_filter
from memadmin.memories.views.empty_states import suggest_remedies
from memadmin.tenants.middleware import StaffRequest, requires_permission


@require_safe
@requires_permission(Permission.READ)
def traces(request: StaffRequest) -> HttpResponse:
    context: dict[str, Any] = {"back": links.get_current_url(request)}
    opened = request.GET.get("open")
    if opened:
        try:
            if not links.is_row_number(opened):
                raise NotFound("There is no such trace here.")
            context["entry"], context["answers"] = staff_reads.get_detail(request.access, int(opened))
        except (NotFound, Unavailable) as problem:
            context["fault"] = str(problem)
    if is_htmx_target(request, "detail"):
        return render(request, "insights/trace.html", context)
    context["form"] = form = TraceFilters(request)
    if form.is_valid():
        before = get_number_cursor(request)
        entries, total, next_cursor = staff_reads.list_traces(request.access, form.build_criteria(), before=before)
        context |= {"entries": entries, "total": total, "pager": build_pager(request, next_cursor)}
        if not entries:
            context["remedies"] = suggest_remedies(
                request, form, lambda access, other: staff_reads.count_traces(access, other.build_criteria())
            )
    return render(request, "insights/traces.html", context)


@require_safe
@requires_permission(Permission.READ)
def explain(request: StaffRequest) -> HttpResponse:
    chosen = ReplayStartForm(request).require_valid().cleaned_data
    form = ReplayForm(request.GET)
    context: dict[str, Any] = {"form": form, "suggested": chosen["suggested"]}
    try:
        start = replay.load_start(request.access, trace=chosen["trace"], memory=chosen["memory"])
    except (NotFound, Conflict) as problem:
        start = replay.load_start(request.access, trace=chosen["trace"], memory="")
        context["missing"] = str(problem)
    context["entry"] = start.entry
    context["expected"] = replay.show_memory(request.access, start.memory) if start.memory else None
    if (start.entry or start.memory) and form.is_valid():
        [project] = Stores(start.access).projects.values()
        with show_errors_on(form):
            question = form.build_question(start.question, start.memory, project)
            if question:
                run = replay.run_search(request.access, start, question, suggested=chosen["suggested"])
                asked = {name: getattr(run.asked, name) for name in ("query", "limit", "threshold")}
                initial = request.GET.dict() | asked
                context |= {"run": run, "form": ReplayForm(initial=initial), "scope": format_filter(run.asked.where)}
                if run.explanation and run.explanation.suggestion:
                    context["better_scope"] = format_filter(run.explanation.suggestion.where)
    return render(request, "insights/explain.html", context)
