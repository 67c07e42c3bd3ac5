"""The overview's page. It gives every figure the address of its rows."""

from collections import Counter
from collections.abc import Callable
from datetime import date

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.core.access import Permission
from memadmin.core.templatetags.ui import counted
from memadmin.core.web import links
from memadmin.core.web.responses import is_htmx_target
from memadmin.insights.overview.figures import (
    AgentErrors,
    AgentRecalls,
    Bar,
    ColumnChart,
    DateRange,
    OverviewFigures,
    scale_bars,
)
from memadmin.insights.overview.forms import PeriodForm
from memadmin.insights.surveys import schedule
from memadmin.insights.surveys.views import render_progress
from memadmin.memories.filter_forms import NO_CLASS
from memadmin.tenants.middleware import StaffRequest, requires_permission


@require_safe
@requires_permission(Permission.READ)
def overview(request: StaffRequest) -> HttpResponse:
    weekly = bool(PeriodForm(request).require_valid().cleaned_data["by"])
    data = OverviewFigures(request.access, weekly=weekly)
    if is_htmx_target(request, "surveys"):
        return render_progress(request, data.surveys)

    def link_writes(span: DateRange) -> str:
        return links.build_url(request, "memories:memories", created_from=span.first, created_to=span.last, utc=1)

    def link_traces(span: DateRange, **filters: str) -> str:
        return links.build_url(request, "explain:traces", since=span.first, until=span.last, **filters)

    def build_chart(by_day: Counter[date], nouns: str, link: Callable[[DateRange], str]) -> ColumnChart:
        totals = ((span, span.total(by_day)) for span in data.spans)
        bars = [Bar(_format_span(span), total, counted(total, nouns), link(span)) for span, total in totals]
        return ColumnChart(bars)

    def build_agent_bar(row: AgentRecalls) -> Bar:
        text = f"{row.share:.0%} · {row.empty:,} of {row.count:,}"
        return Bar(row.agent, row.share, text, link_traces(data.period, agent=row.agent, result="empty"))

    may_develop = request.access.allows(Permission.DEVELOP)
    errors_url = links.build_url(request, "agents:agents") if may_develop else "#errors"

    def build_error_bar(row: AgentErrors) -> Bar:
        url = links.build_url(request, "agents:agent", row.agent_id) if may_develop else errors_url
        return Bar(row.name, row.count, f"{row.count:,} in {row.tenant_name}", url)

    def build_bar(label: str, count: int, **filters: str) -> Bar:
        return Bar(label, count, f"{count:,}", links.build_url(request, "memories:memories", **filters))

    classes = [build_bar(name.title() or "No class", n, memory_class=name or NO_CLASS) for name, n in data.classes]
    context = {
        "overview": data,
        "weekly": weekly,
        "may_recount": data.at_mem0 and request.access.allows(Permission.MANAGE),
        "memories": data.to_memory_count(sum(count for _, count in data.classes)),
        "written": data.to_memory_count(data.period.total(data.writes)),
        "written_url": link_writes(data.period),
        "writes": build_chart(data.writes, "memory,memories", link_writes),
        "asked": data.recalls.total(),
        "asked_url": link_traces(data.period),
        "empty": sum(row.empty for row in data.agents),
        "empty_url": link_traces(data.period, result="empty"),
        "recalls": build_chart(data.recalls, "recall,recalls", link_traces),
        "agents": scale_bars([build_agent_bar(row) for row in data.agents], 1),
        "failed": data.errors.total(),
        "errors": build_chart(data.errors, "error,errors", lambda span: errors_url),
        "failing_agents": scale_bars([build_error_bar(row) for row in data.failing_agents]),
        "classes": scale_bars(classes) if any(name for name, _ in data.classes) else [],
        "categories": scale_bars([build_bar(name, count, category=name) for name, count in data.categories]),
    }
    return render(request, "insights/overview.html", context)


@require_POST
@requires_permission(Permission.MANAGE)
def recount(request: StaffRequest) -> HttpResponse:
    schedule.start_now(request.access)
    by = PeriodForm(request).require_valid().cleaned_data["by"]
    return redirect(links.build_url(request, "overview:overview", by=by or None))


def _format_span(span: DateRange) -> str:
    return f"{span.last:%-d %b}" if span.first == span.last else f"{span.first:%-d %b} to {span.last:%-d %b}"
