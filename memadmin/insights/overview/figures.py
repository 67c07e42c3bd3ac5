"""Reads the overview's figures from the roll-ups, in a fixed number of queries, and lays out their SVG charts.

The figures name nobody. A chart's lengths are percentages, so it fits any width and its text never scales.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, timedelta

from django.db.models import Min, Sum
from django.utils import timezone

from memadmin.agents.models import DailyErrors
from memadmin.backends.contract import By, Count
from memadmin.backends.querysets import count_up_to, in_scopes
from memadmin.core.access import Access, Permission
from memadmin.insights.overview import partners
from memadmin.insights.overview.models import Figure, OverviewCount
from memadmin.insights.review import queue
from memadmin.insights.surveys import schedule
from memadmin.memories.stores import Stores
from memadmin.memories.traces.models import DailyRecall
from memadmin.privacy.requests import records

DAYS_SHOWN = 14
WEEKS_SHOWN = 13
RANKED = 10

THINNEST = 1.5  # So that one among thousands still shows.


@dataclass(frozen=True)
class DateRange:
    """Whole days in UTC."""

    first: date
    last: date

    def total(self, by_day: Counter[date]) -> int:
        return sum(count for day, count in by_day.items() if self.first <= day <= self.last)


@dataclass(frozen=True)
class AgentRecalls:
    agent: str
    count: int
    empty: int

    @property
    def share(self) -> float:
        return self.empty / self.count


@dataclass(frozen=True)
class AgentErrors:
    agent_id: int
    name: str
    tenant_name: str
    count: int


class OverviewFigures:
    """What the overview shows of the accessible tenants, by day or by week."""

    def __init__(self, access: Access, *, weekly: bool) -> None:
        stores = Stores(access)
        self.spans = _list_spans(7, WEEKS_SHOWN) if weekly else _list_spans(1, DAYS_SHOWN)
        self.period = DateRange(self.spans[0].first, self.spans[-1].last)

        recalls = DailyRecall.objects.filter(tenant__in=stores.select_tenants(), day__gte=self.period.first)
        self.recalls = Counter(dict(recalls.values_list("day").annotate(Sum("count"))))
        self.agents = [AgentRecalls(*row) for row in recalls.values_list("agent").annotate(Sum("count"), Sum("empty"))]
        self.agents.sort(key=lambda row: (-row.share, -row.count, row.agent))

        errors = DailyErrors.objects.filter(agent__tenant__in=stores.select_tenants(), day__gte=self.period.first)
        self.errors = Counter(dict(errors.values_list("day").annotate(Sum("count"))))
        by_agent = errors.values_list("agent", "agent__name", "agent__tenant__name").annotate(total=Sum("count"))
        self.failing_agents = [AgentErrors(*row) for row in by_agent.order_by("-total", "agent")[:RANKED]]

        figures = stores.hidden.narrow_rows(Figure.objects.filter(in_scopes(stores.scopes)))
        counts = {by: Counter[str]() for by in By}
        masked_tenants = stores.masking_policy.masked_tenants
        summed = figures.exclude(by=By.CATEGORY) if masked_tenants else figures
        for by, value, count in summed.values_list("by", "value").annotate(Sum("count")):
            counts[By(by)][value] += count
        categories = figures.filter(by=By.CATEGORY) if masked_tenants else figures.none()
        for project_id, app_id, value, count in categories.values_list("project", "app_id", "value", "count"):
            if stores.home(project_id, app_id) not in masked_tenants:
                counts[By.CATEGORY][value] += count
        self.skips_masked = bool(stores.masking_policy.masked_tenants)  # Categories tell what a memory says.
        self.writes = Counter({date.fromisoformat(day): count for day, count in counts[By.DAY].items()})
        self.classes = _rank(counts[By.CLASS])
        self.categories = _rank(counts[By.CATEGORY])

        projects = stores.select_projects()
        project_counts = OverviewCount.objects.filter(project__in=projects)
        self.incomplete = list(project_counts.exclude(whole=True, fault="").select_related("project"))
        self.counted_at = project_counts.aggregate(oldest=Min("counted_at"))["oldest"]
        self.uncounted = projects.filter(overviewcount__counted_at=None).exists()
        self.at_mem0 = stores.uses_mem0
        self.surveys = schedule.list_running(projects)
        self.partners = partners.rank_partners(stores, figures, recalls, errors, since=self.period.first)
        self.reviews = count_up_to(queue.get_open_items(stores))
        lists = records.get_lists(access) if access.allows(Permission.PRIVACY) else {}
        self.requests = {name: count_up_to(lists[name]) for name in ("soon", "overdue") if lists}

    def to_memory_count(self, count: int) -> Count:
        """Return a count of memories, which is exact only if every project was counted in full."""
        return Count(count, exact=not self.uncounted and all(row.whole for row in self.incomplete))


def _list_spans(days: int, count: int) -> list[DateRange]:
    """Return consecutive ranges of so many days, oldest first. The last ends today."""
    today = timezone.now().astimezone(UTC).date()
    ends = (today - timedelta(days * back) for back in reversed(range(count)))
    return [DateRange(end - timedelta(days - 1), end) for end in ends]


def _rank(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:RANKED]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str  # The value in words.
    url: str  # The list of the rows that it counts.
    length: float = 0


class ColumnChart:
    """Upright bars on a scale that ends at a round number, `top`."""

    def __init__(self, bars: Sequence[Bar]) -> None:
        highest = max(bar.value for bar in bars)
        ticks = (step * 10**power for power in itertools.count() for step in (2, 4, 6, 8, 10))
        self.top = next(tick for tick in ticks if tick >= highest)
        self.middle = self.top // 2
        self.bars = scale_bars(bars, self.top)
        self.width = 100 / len(bars)
        # Each bar's left edge, its upper edge, and the bar.
        self.placed = [(index * self.width, 100 - bar.length, bar) for index, bar in enumerate(self.bars)]


def scale_bars(bars: Sequence[Bar], full: float | None = None) -> list[Bar]:
    """Return the bars with their lengths relative to `full`, or else to the longest."""
    full = full or max((bar.value for bar in bars), default=0)
    return [replace(bar, length=max(100 * bar.value / full, THINNEST) if bar.value else 0) for bar in bars]
