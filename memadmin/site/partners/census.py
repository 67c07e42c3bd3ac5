"""Counts each project's memories and people in the background, so that no page waits for a store.

Memories at Mem0 are counted by the project's surveys, and between them from memadmin's own writes.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from memadmin.backends.filters import EVERYTHING, Field
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.errors import Problem
from memadmin.insights.surveys import schedule
from memadmin.memories import listeners
from memadmin.memories.listing_readers import OPENERS, ListingReader
from memadmin.memories.stores import Stores
from memadmin.people.models import Person
from memadmin.site.partners.models import Census
from memadmin.tenants import connections
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import Reach

OFTEN, SELDOM = timedelta(minutes=1), timedelta(minutes=15)
LARGE = 50_000  # Memories, past which a project in the own store is counted seldom.
MOST_STRAYS = 50  # A project's key may make up any number of `app_id`s. Only the largest are kept.


@dataclass(frozen=True)
class Tally:
    memories: int = 0
    people: int = 0
    exact: bool = True  # False where Mem0's listing was cut short, and there may be more memories.
    written: float | None = None  # The time of the last write, in seconds.

    @property
    def written_at(self) -> datetime | None:
        return datetime.fromtimestamp(self.written, timezone.get_current_timezone()) if self.written else None

    def plus(self, memories: int, written: float | None) -> "Tally":
        latest = max(filter(None, [self.written, written]), default=None)
        return replace(self, memories=max(self.memories + memories, 0), written=latest)


@dataclass
class Tallies:
    """A project's total, and a tally for each `app_id` in its data."""

    total: Tally = Tally()
    apps: dict[str, Tally] = field(default_factory=dict)

    @classmethod
    def load(cls, census: Census) -> "Tallies":
        return cls(Tally(**census.total), {app_id: Tally(**counts) for app_id, counts in census.apps.items()})

    def add(self, memories: Iterable[Memory], count: int = 1) -> None:
        for memory in memories:
            written = memory.updated_at.timestamp()
            self.total = self.total.plus(count, written)
            if memory.app_id:
                self.apps[memory.app_id] = self.apps.get(memory.app_id, Tally()).plus(count, written)

    def to_fields(self, project: Tenant) -> dict[str, Any]:
        """Return a census's fields, with every app of the project and the largest strays."""
        registered = {app.slug for app in project.children.filter(deleted_at=None)}
        strays = sorted(self.apps.keys() - registered, key=lambda app_id: (-self.apps[app_id].memories, app_id))
        kept = registered.union(strays[:MOST_STRAYS])
        apps = {app_id: replace(self.apps.get(app_id, Tally()), exact=self.total.exact) for app_id in kept}
        return {"total": asdict(self.total), "apps": {app_id: asdict(tally) for app_id, tally in apps.items()}}

    def count_people(self, project: Tenant) -> None:
        mains = Person.objects.filter(project=project, alias_of=None)
        people = dict(mains.values_list("app_id").annotate(Count("pk")).order_by())
        self.total = replace(self.total, people=sum(people.values()))
        for app_id in filter(None, {*self.apps, *people}):
            self.apps[app_id] = replace(self.apps.get(app_id, Tally()), people=people.get(app_id, 0))


class CensusReader(ListingReader):
    def __init__(self, stores: Stores, project: Tenant) -> None:
        super().__init__(stores, project)
        self.tallies = Tallies()

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        self.tallies.add(memories)

    def finish(self, *, whole: bool) -> None:
        self.tallies.total = replace(self.tallies.total, exact=whole)
        self.tallies.count_people(self.project)
        fields = self.tallies.to_fields(self.project) | {"counted_at": timezone.now(), "fault": ""}
        Census.objects.update_or_create(project=self.project, defaults=fields)

    def fail(self, problem: Problem) -> None:
        Census.objects.update_or_create(project=self.project, defaults={"fault": str(problem)})


def count_due() -> int:
    """Count the project that has waited longest, and say whether there was one."""
    projects = Tenant.objects.filter(parent__isnull=False, parent__parent=None, deleted_at=None)
    due = projects.filter(Q(census=None) | Q(census__due_at__lte=timezone.now()))
    if project := due.order_by(F("census__due_at").asc(nulls_first=True)).first():
        count(project)
    return int(project is not None)


def count(project: Tenant) -> None:
    # Put off first, so that a project whose count crashes cannot keep the others from their turn.
    census, _ = Census.objects.update_or_create(project=project, defaults={"due_at": timezone.now() + SELDOM})
    # A change of backend deletes this row, so a count of the former one is not stored.
    row = Census.objects.filter(pk=census.pk)
    stores = Stores(SYSTEM.within(project.parts))
    if stores.uses_mem0:
        _count_people(project, row)
        wait = OFTEN
    else:
        tallies = _count_memories(stores)
        tallies.count_people(project)
        row.update(**tallies.to_fields(project), counted_at=timezone.now(), fault="")
        wait = SELDOM if tallies.total.memories > LARGE else OFTEN
    row.filter(due_at=census.due_at).update(due_at=timezone.now() + wait)  # Unless someone has asked again meanwhile.


def ask_again(access: Access) -> None:
    """Have the projects in reach counted at the worker's next turn."""
    Census.objects.filter(project__in=Reach(access, Permission.MANAGE).projects).update(due_at=timezone.now())
    schedule.start_now(access)


def tally(census: Census, app_id: str | None) -> Tally:
    unseen: dict[str, Any] = {"exact": census.total["exact"] and not census.project.remote}
    return Tally(**(census.apps.get(app_id, unseen) if app_id else census.total))


def _count_memories(stores: Stores) -> Tallies:
    groups = stores.groups(EVERYTHING, Field.APP_ID)
    apps = {group.value: Tally(group.count, written=group.last.timestamp()) for group in groups}
    written = max((group.last.timestamp() for group in groups), default=None)
    return Tallies(Tally(stores.count(EVERYTHING).value, written=written), apps)


@transaction.atomic
def _count_people(project: Tenant, row: QuerySet[Census]) -> None:
    if census := row.exclude(counted_at=None).first():
        tallies = Tallies.load(census)
        tallies.count_people(project)
        row.update(**tallies.to_fields(project))


def _adjust(stores: Stores, left: list[Memory], arrived: list[Memory]) -> None:
    projects = {memory.project_id for memory in (*left, *arrived)}
    for census in Census.objects.filter(project__in=projects).exclude(counted_at=None):
        tallies = Tallies.load(census)
        tallies.add(memory for memory in arrived if memory.project_id == census.project_id)
        tallies.add((memory for memory in left if memory.project_id == census.project_id), -1)
        Census.objects.filter(pk=census.pk).update(**tallies.to_fields(stores.projects[census.project_id]))


def _reset(project: Tenant) -> None:
    Census.objects.filter(project=project).delete()


OPENERS.append(lambda stores, project: [CensusReader(stores, project)])
listeners.ADJUSTERS.append(_adjust)
connections.RESETTERS.append(_reset)
