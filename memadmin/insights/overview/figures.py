"""Reads the overview's figures from the roll-ups, in a fixed number of queries. They name nobody."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, timedelta

from django.db.models import Sum
from django.utils import timezone

from memadmin.backends.contract import By, Count
from memadmin.backends.querysets import capped, in_scopes
from memadmin.core.access import Access, Permission
from memadmin.insights.overview.models import Figure, Stocktake
from memadmin.insights.review import queue
from memadmin.insights.surveys import schedule
from memadmin.insights.surveys.models import Survey
from memadmin.memories.stores import Stores
from memadmin.memories.traces.models import DailyRecall
from memadmin.privacy.requests import records

DAYS_SHOWN, WEEKS_SHOWN = 14, 13
RANKED = 10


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
class OverviewFigures:
    spans: list[DateRange]
    writes: Counter[date]
    recalls: Counter[date]
    agents: list[AgentRecalls]  # The most often empty first.
    classes: list[tuple[str, int]]
    categories: list[tuple[str, int]]
    skips_masked: bool  # Categories tell what a memory says.
    stocktakes: list[Stocktake]
    uncounted: bool  # A project has yet to be counted for the first time.
    at_mem0: bool  # A project is at Mem0.
    surveys: list[Survey]  # Those that are running.
    reviews: Count
    requests: dict[str, Count]  # By the name of their list. Empty for those who may not see requests.

    @property
    def period(self) -> DateRange:
        return DateRange(self.spans[0].first, self.spans[-1].last)

    def floor(self, count: int) -> Count:
        """A count of memories, which may be short."""
        return Count(count, exact=not self.uncounted and all(each.whole for each in self.stocktakes))


def get_figures(access: Access, *, weekly: bool = False) -> OverviewFigures:
    stores, spans = Stores(access), _list_spans(weekly)
    asked = DailyRecall.objects.filter(tenant__in=stores.tenants, day__gte=spans[0].first)
    agents = (AgentRecalls(*row) for row in asked.values_list("agent").annotate(Sum("count"), Sum("empty")))
    figures = Figure.objects.filter(in_scopes(stores.scopes))
    tallies = {by: Counter[str]() for by in By}
    for project_id, app_id, by, value, count in figures.values_list("project", "app_id", "by", "value", "count"):
        if by != By.CATEGORY or stores.home(project_id, app_id) not in stores.veil.homes:
            tallies[By(by)][value] += count
    stocktakes = list(Stocktake.objects.filter(project__in=stores.projects).select_related("project"))
    lists = records.lists(access) if access.allows(Permission.PRIVACY) else {}
    return OverviewFigures(
        spans=spans,
        writes=Counter({date.fromisoformat(day): count for day, count in tallies[By.DAY].items()}),
        recalls=Counter(dict(asked.values_list("day").annotate(Sum("count")))),
        agents=sorted(agents, key=lambda each: (-each.share, -each.count, each.agent)),
        classes=_rank(tallies[By.CLASS]),
        categories=_rank(tallies[By.CATEGORY]),
        skips_masked=bool(stores.veil.homes),
        stocktakes=stocktakes,
        uncounted=sum(each.counted_at is not None for each in stocktakes) < len(stores.projects),
        at_mem0=stores.uses_mem0,
        surveys=schedule.running(stores.projects.values()),
        reviews=capped(queue.get_open_items(stores)),
        requests={name: capped(lists[name]) for name in ("soon", "overdue") if lists},
    )


def _list_spans(weekly: bool) -> list[DateRange]:
    """Oldest first. The last ends today."""
    today, (days, count) = timezone.now().astimezone(UTC).date(), (7, WEEKS_SHOWN) if weekly else (1, DAYS_SHOWN)
    ends = (today - timedelta(days * back) for back in reversed(range(count)))
    return [DateRange(end - timedelta(days - 1), end) for end in ends]


def _rank(tally: Counter[str]) -> list[tuple[str, int]]:
    return sorted(tally.items(), key=lambda pair: (-pair[1], pair[0]))[:RANKED]
