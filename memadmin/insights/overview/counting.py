"""Counts each project's memories in the background, so that the overview never waits for a store.

A project at Mem0 is counted by its surveys, and between them from memadmin's own writes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from memadmin.backends.contract import By, Share
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.core.errors import Problem
from memadmin.core.filtering import day_start
from memadmin.insights.overview.models import Figure, Stocktake
from memadmin.insights.surveys.models import Survey
from memadmin.memories import listeners
from memadmin.memories.listing_readers import OPENERS, ListingReader
from memadmin.memories.models import Redaction
from memadmin.memories.stores import Stores
from memadmin.people.directory import digest_of
from memadmin.people.holdings import Holding
from memadmin.people.models import Marker
from memadmin.tenants import connections
from memadmin.tenants.models import Tenant

DAYS = 13 * 7
OFTEN, SELDOM = timedelta(seconds=30), timedelta(minutes=15)
LARGE = 20_000  # Memories, past which a project in the own store is counted seldom.
CATEGORIES_KEPT = 25  # The commonest of the project, and of each app.


class Figures:
    """Adds up shares, with one figure for each app and value."""

    def __init__(self, stores: Stores, project: Tenant) -> None:
        self._stores, self._project = stores, project
        self._by_name: dict[tuple[str, By, str], Figure] = {}

    def __iter__(self) -> Iterator[Figure]:
        return iter(self._by_name.values())

    def add(self, shares: Iterable[Share]) -> None:
        for share in shares:
            app_id = self._stores.home(self._project.pk, share.app_id).app_id or ""
            name = app_id, share.by, share.value
            if name not in self._by_name:
                figure = Figure(project=self._project, app_id=app_id, by=share.by, value=share.value, count=0)
                if share.example:
                    figure.handle, figure.person = share.example.handle, digest_of(share.example) or ""
                self._by_name[name] = figure
            self._by_name[name].count += share.count


class FigureReader(ListingReader):
    def __init__(self, stores: Stores, project: Tenant) -> None:
        super().__init__(stores, project)
        self.started, self.figures = timezone.now(), Figures(stores, project)

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        self.figures.add(_shares(memories))

    def finish(self, *, whole: bool) -> None:
        _store(self.project, self.figures, self.started, whole=whole)

    def fail(self, problem: Problem) -> None:
        Stocktake.objects.update_or_create(project=self.project, defaults={"fault": str(problem)})


def count_due() -> int:
    """Count the project in the built-in store that has waited longest, and say whether there was one."""
    projects = Tenant.objects.filter(parent__isnull=False, parent__parent=None, deleted_at=None, connection=None)
    due = projects.filter(Q(stocktake=None) | Q(stocktake__due_at__lte=timezone.now()))
    if project := due.order_by(F("stocktake__due_at").asc(nulls_first=True)).first():
        count(project)
    return int(project is not None)


def count(project: Tenant) -> None:
    started = timezone.now()
    # Put off first, so that a project whose count crashes cannot keep the others from their turn.
    stocktake, _ = Stocktake.objects.update_or_create(project=project, defaults={"due_at": started + SELDOM})
    stores = Stores(SYSTEM.within(project.parts), brief=True)
    if stores.uses_mem0:
        return
    figures = Figures(stores, project)
    figures.add(stores.count_local_shares(_first_day()))
    total = sum(figure.count for figure in figures if figure.by == By.CLASS)
    due_at = timezone.now() + (SELDOM if total > LARGE else OFTEN)
    with transaction.atomic():
        if Stocktake.objects.filter(pk=stocktake.pk).update(due_at=due_at):  # A change of backend deletes the row.
            _store(project, figures, started, whole=True)


def _store(project: Tenant, figures: Figures, started: datetime, *, whole: bool) -> None:
    common = _common([figure for figure in figures if figure.by == By.CATEGORY])
    kept = [figure for figure in figures if figure.by != By.CATEGORY or figure.value in common]
    Figure.objects.filter(project=project).delete()
    Figure.objects.bulk_create(kept, batch_size=limits.CHUNK)
    _drop_outdated(project, started)
    Stocktake.objects.update_or_create(project=project, defaults={"counted_at": started, "whole": whole, "fault": ""})


def _first_day() -> datetime:
    return day_start(timezone.now().astimezone(UTC).date() - timedelta(DAYS), UTC)


def _shares(memories: Iterable[Memory], count: int = 1) -> Iterator[Share]:
    since = _first_day()
    for memory in memories:
        if memory.created_at >= since:
            yield Share(memory.app_id, By.DAY, memory.created_at.astimezone(UTC).date().isoformat(), count)
        yield Share(memory.app_id, By.CLASS, memory.memory_class or "", count)
        yield from (Share(memory.app_id, By.CATEGORY, name, count, memory) for name in memory.all_categories)


def _adjust(stores: Stores, left: list[Memory], arrived: list[Memory]) -> None:
    projects = {memory.project_id for memory in (*left, *arrived)}
    # A listing that is under way may or may not see this write.
    Survey.objects.filter(project__in=projects, state=Survey.State.RUNNING).update(outdated=True)
    counted = Stocktake.objects.filter(project__in=projects).exclude(counted_at=None)
    for project_id in counted.values_list("project", flat=True):
        changes = Figures(stores, stores.projects[project_id])
        changes.add(_shares(memory for memory in arrived if memory.project_id == project_id))
        changes.add(_shares((memory for memory in left if memory.project_id == project_id), -1))
        for change in changes:
            if change.count:
                _apply(change)


def _apply(change: Figure) -> None:
    stored = Figure.objects.filter(project=change.project, app_id=change.app_id, by=change.by, value=change.value)
    if change.count < 0:
        stored.filter(count__lte=-change.count).delete()
    if not stored.update(count=F("count") + change.count) and change.count > 0:
        change.save()


def _estimate(tenant: Tenant) -> int | None:
    if not Stocktake.objects.filter(project=tenant.project, whole=True).exclude(counted_at=None).exists():
        return None
    figures = Figure.objects.filter(project=tenant.project, app_id=tenant.app_id or "", by=By.CLASS)
    return sum(figures.values_list("count", flat=True))


def _reset(project: Tenant) -> None:
    for model in (Figure, Stocktake, Survey):
        model.objects.filter(project=project).delete()


def _common(categories: list[Figure]) -> set[str]:
    tallies: dict[str | None, Counter[str]] = {}
    for each in categories:
        for place in (None, each.app_id):
            tallies.setdefault(place, Counter())[each.value] += each.count
    return {name for tally in tallies.values() for name, _ in tally.most_common(CATEGORIES_KEPT)}


def _drop_outdated(project: Tenant, started: datetime) -> None:
    """What was erased or redacted while the count ran."""
    erased = Marker.objects.filter(Q(erasing=True) | Q(erased_at__gte=started), project=project).values("digest")
    redacted = Redaction.objects.filter(at__gte=started).values("handle")
    _drop(Figure.objects.filter(Q(person__in=erased) | Q(handle__in=redacted), project=project))


def _purge(handles: Sequence[str]) -> None:
    _drop(Figure.objects.filter(handle__in=handles))


def _drop(figures: QuerySet[Figure]) -> None:
    """Other memories may have these categories, which only a new count can find."""
    if projects := set(figures.values_list("project", flat=True)):
        Survey.objects.filter(project__in=projects).update(outdated=True)
        figures.delete()


OPENERS.append(lambda stores, project: [FigureReader(stores, project)])
listeners.ADJUSTERS.append(_adjust)
listeners.ESTIMATORS.append(_estimate)
connections.RESETTERS.append(_reset)

HOLDING = Holding(
    "Category names in the overview",
    (Figure,),
    lambda who: who.rows(Figure),
    None,
    purge=_purge,
    redact=lambda handle, rewrite: _purge([handle]),
)
