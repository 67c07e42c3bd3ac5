"""The overview's page. It gives every figure the address of its rows."""

from collections import Counter
from collections.abc import Callable
from datetime import date

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from memadmin.core.access import Permission
from memadmin.core.templatetags.ui import counted
from memadmin.core.web import links
from memadmin.core.web.filter_forms import FilterForm
from memadmin.core.web.responses import wants
from memadmin.insights.overview import charts, figures
from memadmin.insights.overview.charts import Bar
from memadmin.insights.overview.figures import AgentRecalls, DateRange
from memadmin.insights.surveys import schedule
from memadmin.insights.surveys.views import render_progress
from memadmin.memories.filter_forms import NO_CLASS
from memadmin.tenants.middleware import StaffRequest, needs


class PeriodForm(FilterForm):
    by = forms.ChoiceField(required=False, choices=[("", "Day"), ("week", "Week")])


@require_safe
@needs(Permission.READ)
def overview(request: StaffRequest) -> HttpResponse:
    weekly = bool(PeriodForm(request).required().cleaned_data["by"])
    found = figures.get_figures(request.access, weekly=weekly)
    if wants(request, "surveys"):
        return render_progress(request, found.surveys)

    def written(span: DateRange) -> str:
        return links.href(request, "memories:memories", created_from=span.first, created_to=span.last, utc=1)

    def asked(span: DateRange, **filters: str) -> str:
        return links.href(request, "explain:traces", since=span.first, until=span.last, **filters)

    def over_time(by_day: Counter[date], nouns: str, url: Callable[[DateRange], str]) -> charts.ColumnChart:
        totals = ((span, span.total(by_day)) for span in found.spans)
        return charts.build_column_chart(
            [Bar(_format_span(span), total, counted(total, nouns), url(span)) for span, total in totals]
        )

    def of_agent(each: AgentRecalls) -> Bar:
        text = f"{each.share:.0%} · {each.empty:,} of {each.count:,}"
        return Bar(each.agent, each.share, text, asked(found.period, agent=each.agent, result="empty"))

    def of_memories(label: str, count: int, **filters: str) -> Bar:
        return Bar(label, count, f"{count:,}", links.href(request, "memories:memories", **filters))

    classes = [of_memories(name.title() or "No class", n, memory_class=name or NO_CLASS) for name, n in found.classes]
    context = {
        "overview": found,
        "weekly": weekly,
        "may_recount": found.at_mem0 and request.access.allows(Permission.MANAGE),
        "memories": found.floor(sum(count for _, count in found.classes)),
        "written": found.floor(found.period.total(found.writes)),
        "written_url": written(found.period),
        "writes": over_time(found.writes, "memory,memories", written),
        "asked": found.recalls.total(),
        "asked_url": asked(found.period),
        "empty": sum(each.empty for each in found.agents),
        "empty_url": asked(found.period, result="empty"),
        "recalls": over_time(found.recalls, "recall,recalls", asked),
        "agents": charts.scale_bars([*map(of_agent, found.agents)], 1),
        "classes": charts.scale_bars(classes),
        "categories": charts.scale_bars([of_memories(name, n, category=name) for name, n in found.categories]),
        "counted_at": min((each.counted_at for each in found.stocktakes if each.counted_at), default=None),
    }
    return render(request, "insights/overview.html", context)


@require_POST
@needs(Permission.MANAGE)
def recount(request: StaffRequest) -> HttpResponse:
    schedule.start_now(request.access)
    return redirect(
        links.href(request, "overview:overview", by=PeriodForm(request).required().cleaned_data["by"] or None)
    )


def _format_span(span: DateRange) -> str:
    return f"{span.last:%-d %b}" if span.first == span.last else f"{span.first:%-d %b} to {span.last:%-d %b}"
