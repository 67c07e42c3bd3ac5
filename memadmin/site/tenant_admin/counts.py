"""Counts each project's memories and people, app by app, for the Tenants view."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count
from django.utils import timezone

from memadmin.backends.filters import EVERYTHING, Field
from memadmin.backends.memory import Memory
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.insights.surveys import schedule
from memadmin.memories.counters import ProjectCounter
from memadmin.memories.stores import Stores
from memadmin.people.models import Person
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.tenants.row_locks import lock_project_rows

MAX_UNREGISTERED_APPS = 50  # A project's key may make up any number of `app_id`s. Only the largest are kept.


@dataclass(frozen=True)
class AppCounts:
    memories: int = 0
    people: int = 0
    exact: bool = True  # False where Mem0's listing was cut short, and there may be more memories.
    written: float | None = None  # The time of the last write, in seconds.

    @property
    def written_at(self) -> datetime | None:
        return datetime.fromtimestamp(self.written, timezone.get_current_timezone()) if self.written else None

    def plus(self, memories: int, written: float | None) -> "AppCounts":
        latest = max(filter(None, [self.written, written]), default=None)
        return replace(self, memories=max(self.memories + memories, 0), written=latest)


@dataclass
class ProjectCounts:
    """A project's total, and the counts for each `app_id` in its data."""

    total: AppCounts = AppCounts()
    apps: dict[str, AppCounts] = field(default_factory=dict)

    @classmethod
    def load(cls, stored_count: TenantCount) -> "ProjectCounts":
        apps = {app_id: AppCounts(**counts) for app_id, counts in stored_count.apps.items()}
        return cls(AppCounts(**stored_count.total), apps)

    def add(self, memories: Iterable[Memory], count: int = 1) -> None:
        for memory in memories:
            written = memory.updated_at.timestamp()
            self.total = self.total.plus(count, written)
            if memory.app_id:
                self.apps[memory.app_id] = self.apps.get(memory.app_id, AppCounts()).plus(count, written)

    def to_fields(self, project: Tenant) -> dict[str, Any]:
        """Return the fields of a `TenantCount`, with every app of the project and the largest unregistered ones."""
        registered = {app.slug for app in project.children.filter(deleted_at=None)}
        unregistered = sorted(self.apps.keys() - registered, key=lambda app_id: (-self.apps[app_id].memories, app_id))
        kept = registered.union(unregistered[:MAX_UNREGISTERED_APPS])
        apps = {app_id: replace(self.apps.get(app_id, AppCounts()), exact=self.total.exact) for app_id in kept}
        return {"total": asdict(self.total), "apps": {app_id: asdict(counts) for app_id, counts in apps.items()}}

    def set_people(self, people: dict[str, int]) -> None:
        self.total = replace(self.total, people=sum(people.values()))
        for app_id in filter(None, {*self.apps, *people}):
            self.apps[app_id] = replace(self.apps.get(app_id, AppCounts()), people=people.get(app_id, 0))


def _count_people(project: Tenant) -> dict[str, int]:
    """Return the number of people for each `app_id`."""
    mains = Person.objects.filter(project=project, alias_of=None)
    return dict(mains.values_list("app_id").annotate(Count("pk")).order_by())


class TenantCounter(ProjectCounter):
    model = TenantCount
    interval = timedelta(minutes=1)
    large = 50_000

    def __init__(self, stores: Stores, project: Tenant) -> None:
        super().__init__(stores, project)
        self.counts = ProjectCounts()

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        self.counts.add(memories)

    def work(self) -> Iterator[object]:
        self.counts.set_people(_count_people(self.project))
        yield self.counts

    def count_local(self) -> int:
        groups = self.stores.groups(EVERYTHING, Field.APP_ID)
        apps = {group.value: AppCounts(group.count, written=group.last.timestamp()) for group in groups}
        written = max((group.last.timestamp() for group in groups), default=None)
        self.counts = ProjectCounts(AppCounts(self.stores.count(EVERYTHING).value, written=written), apps)
        self.counts.set_people(_count_people(self.project))
        return self.counts.total.memories

    def save(self, *, whole: bool) -> None:
        self.counts.total = replace(self.counts.total, exact=whole)
        self.update_row(**self.counts.to_fields(self.project), counted_at=timezone.now(), fault="")

    def adjust(self, row: TenantCount, left: list[Memory], arrived: list[Memory]) -> None:
        counts = ProjectCounts.load(row)
        counts.add(arrived)
        counts.add(left, -1)
        TenantCount.objects.filter(pk=row.pk).update(**counts.to_fields(self.project))

    def refresh_remote(self) -> None:
        people = _count_people(self.project)
        with locked():
            lock_project_rows([self.project.pk])
            stored_count = TenantCount.objects.filter(project=self.project).exclude(counted_at=None).first()
            if stored_count:
                counts = ProjectCounts.load(stored_count)
                counts.set_people(people)
                self.update_row(**counts.to_fields(self.project))


def request_recount(access: Access) -> None:
    """Have the accessible projects counted at the worker's next turn."""
    projects = AccessibleTenants(access, Permission.MANAGE).projects
    with locked():
        lock_project_rows(projects)
        TenantCount.objects.filter(project__in=projects).update(due_at=timezone.now(), events=None)
    schedule.start_now(access)


def get_counts(stored_count: TenantCount, app_id: str | None) -> AppCounts:
    unseen: dict[str, Any] = {"exact": stored_count.total["exact"] and not stored_count.project.remote}
    return AppCounts(**(stored_count.apps.get(app_id, unseen) if app_id else stored_count.total))


TenantCounter.register()
