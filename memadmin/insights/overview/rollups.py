"""Counts each project's memories by day, class and category, for the overview."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from memadmin.backends.contract import By, Share
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import write_last
from memadmin.core.web.forms import day_start
from memadmin.insights.overview.models import Figure, OverviewCount
from memadmin.insights.surveys.models import Survey
from memadmin.memories import hooks
from memadmin.memories.counters import ProjectCounter
from memadmin.memories.models import Redaction
from memadmin.memories.stores import Stores
from memadmin.people.data_registry import DataSource
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Suppression
from memadmin.tenants import connections
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.tenants.row_locks import lock_project_rows

DAYS = 13 * 7
CATEGORIES_KEPT = 25  # The commonest of the project, and of each app.
LONGEST_COMMIT = timedelta(hours=1)  # No row is committed later than this after the time that it carries.


class FigureCounter(ProjectCounter):
    """Adds up shares, with one figure for each app and value."""

    model = OverviewCount
    interval = timedelta(seconds=30)
    large = 20_000
    scheduled = Q(connection=None)

    def __init__(self, stores: Stores, project: Tenant) -> None:
        super().__init__(stores, project)
        self.started = timezone.now()
        self.figures: dict[tuple[str, By, str], Figure] = {}
        self.earlier_redactions: set[int] = set()

    def begin(self) -> None:
        # Neither its time nor its key tells whether a redaction was committed before the count began.
        self.earlier_redactions = set(self._select_recent_redactions().values_list("pk", flat=True))

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        self._add(_list_shares(memories))

    def count_local(self) -> int:
        self._add(self.stores.count_local_shares(_get_first_day()))
        return sum(figure.count for figure in self.figures.values() if figure.by == By.CLASS)

    def save(self, *, whole: bool) -> None:
        figures = self.figures.values()
        common = _find_commonest([figure for figure in figures if figure.by == By.CATEGORY])
        kept = [figure for figure in figures if figure.by != By.CATEGORY or figure.value in common]
        Figure.objects.filter(project=self.project).delete()
        Figure.objects.bulk_create(kept, batch_size=limits.CHUNK)
        self._drop_outdated()
        self.update_row(counted_at=self.started, whole=whole, fault="")

    def adjust(self, row: OverviewCount, left: list[Memory], arrived: list[Memory]) -> None:
        self._add(_list_shares(arrived))
        self._add(_list_shares(left, -1))
        for change in self.figures.values():
            if change.count:
                _apply_change(change)

    def _select_recent_redactions(self) -> QuerySet[Redaction]:
        return Redaction.objects.filter(handle__startswith=f"{self.project.pk}.", at__gte=self.started - LONGEST_COMMIT)

    def _drop_outdated(self) -> None:
        """Drop the figures of what was erased or redacted while the count ran."""
        erasures = Suppression.objects.filter(Q(erasing=True) | Q(erased_at__gte=self.started), project=self.project)
        redactions = self._select_recent_redactions().values_list("pk", "handle")
        redacted = {handle for pk, handle in redactions if pk not in self.earlier_redactions}
        is_outdated = Q(person__in=erasures.values("digest")) | Q(handle__in=redacted)
        _drop(Figure.objects.filter(is_outdated, project=self.project))

    def _add(self, shares: Iterable[Share]) -> None:
        for share in shares:
            app_id = self.stores.home(self.project.pk, share.app_id).app_id or ""
            name = app_id, share.by, share.value
            if name not in self.figures:
                figure = Figure(project=self.project, app_id=app_id, by=share.by, value=share.value, count=0)
                if share.example:
                    figure.handle = share.example.handle
                    figure.person = get_subject_digest(share.example) or ""
                self.figures[name] = figure
            self.figures[name].count += share.count


def _get_first_day() -> datetime:
    return day_start(timezone.now().astimezone(UTC).date() - timedelta(DAYS), UTC)


def _list_shares(memories: Iterable[Memory], count: int = 1) -> Iterator[Share]:
    since = _get_first_day()
    for memory in memories:
        if memory.created_at >= since:
            yield Share(memory.app_id, By.DAY, memory.created_at.astimezone(UTC).date().isoformat(), count)
        yield Share(memory.app_id, By.CLASS, memory.memory_class or "", count)
        yield from (Share(memory.app_id, By.CATEGORY, name, count, memory) for name in memory.all_categories)


def _outdate_surveys(stores: Stores, left: list[Memory], arrived: list[Memory]) -> None:
    projects = {memory.project_id for memory in (*left, *arrived)}
    # A listing that is under way may or may not see this write.
    Survey.objects.filter(project__in=projects, state=Survey.State.RUNNING).update(outdated=True)


def _apply_change(change: Figure) -> None:
    stored = Figure.objects.filter(project=change.project, app_id=change.app_id, by=change.by, value=change.value)
    if change.count < 0:
        stored.filter(count__lte=-change.count).delete()
    if not stored.update(count=F("count") + change.count) and change.count > 0:
        change.save()


def _estimate_count(tenant: Tenant) -> int | None:
    if not OverviewCount.objects.filter(project=tenant.project, whole=True).exclude(counted_at=None).exists():
        return None
    figures = Figure.objects.filter(project=tenant.project, app_id=tenant.app_id or "", by=By.CLASS)
    return sum(figures.values_list("count", flat=True))


def _has_records(tenants: AccessibleTenants) -> bool:
    return Figure.objects.filter(in_scopes(tenants.scopes), by=By.CLASS).exclude(value="").exists()


def _reset(project: Tenant) -> None:
    lock_project_rows([project.pk])
    for model in (Figure, Survey):
        model.objects.filter(project=project).delete()


def _find_commonest(categories: list[Figure]) -> set[str]:
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)  # By app. None stands for the whole project.
    for figure in categories:
        counts[None][figure.value] += figure.count
        counts[figure.app_id][figure.value] += figure.count
    return {name for counter in counts.values() for name, _ in counter.most_common(CATEGORIES_KEPT)}


def _purge(handles: Sequence[str]) -> None:
    write_last(_purge_now, handles)


def _purge_now(handles: list[str]) -> None:
    # The rows are locked even if no figure is found, since a count may be about to commit one.
    lock_project_rows({int(handle.partition(".")[0]) for handle in handles})
    for chunk in chunks(handles):
        _drop(Figure.objects.filter(handle__in=chunk))


def _drop(figures: QuerySet[Figure]) -> None:
    """Delete figures, and mark their surveys outdated: only a new count finds other memories with these categories."""
    projects = set(figures.values_list("project", flat=True))
    if projects:
        lock_project_rows(projects)
        Survey.objects.filter(project__in=projects).update(outdated=True)
        figures.delete()


FigureCounter.register()
hooks.COUNT_HOOKS.append(_outdate_surveys)
hooks.ESTIMATE_HOOKS.append(_estimate_count)
hooks.RECORD_HOOKS.append(_has_records)
connections.RESET_HOOKS.append(_reset)

DATA_SOURCE = DataSource(
    "Category names in the overview",
    (Figure,),
    lambda subject: subject.rows(Figure),
    None,
    erase=_drop,
    purge=_purge,
    redact=lambda handle, rewrite: _purge([handle]),
)
