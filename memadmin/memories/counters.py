"""Counts each project in the background, so that no page waits for a store.

A project in the local store is counted again when its audit chains have grown, so an idle one is left alone. A project
at Mem0 is counted by its surveys, and between them from memadmin's own writes. Whoever changes a project's stored
counts first locks its row.
"""

from abc import ABC, abstractmethod
from datetime import timedelta
from typing import Any, ClassVar, Self

from django.db.models import F, Q
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM
from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.tenants import connections
from memadmin.tenants.models import Tenant
from memadmin.tenants.projects import select_projects
from memadmin.tenants.querysets import annotate_event_counts
from memadmin.tenants.row_locks import lock_project_rows

LONG_INTERVAL = timedelta(minutes=15)


class ProjectCounter(hooks.ListingReader, ABC):
    """Counts one project once. A subclass says what is counted, and how it is stored."""

    model: ClassVar[Any]  # Has a one-to-one `project`, `counted_at`, `due_at`, `events` and `fault`.
    interval: ClassVar[timedelta]  # The least time between two counts.
    large: ClassVar[int]  # A project with more memories than this waits `LONG_INTERVAL` instead.
    scheduled: ClassVar[Q] = Q()  # The projects that `count_due` takes.

    def begin(self) -> None:
        """Note whatever must be known from before the first memory is read."""

    @abstractmethod
    def count_local(self) -> int:
        """Count the local store outside any transaction, and return how many memories it has."""

    @abstractmethod
    def save(self, *, whole: bool) -> None:
        """Store what was counted, while the project's row is locked."""

    @abstractmethod
    def adjust(self, row: Any, left: list[Memory], arrived: list[Memory]) -> None:
        """Change the stored counts by one write to Mem0, while the project's row is locked."""

    def refresh_remote(self) -> None:
        """Update what can be counted of a project at Mem0 without a call."""

    def finish(self, *, whole: bool) -> None:
        self.save(whole=whole)

    def fail(self, problem: Problem) -> None:
        self.update_row(fault=str(problem))

    def update_row(self, **fields: Any) -> None:
        self.model.objects.update_or_create(project=self.project, defaults=fields)

    @classmethod
    def register(cls) -> None:
        """Register this counter for surveys, writes to Mem0 and changes of backend."""
        hooks.READER_FACTORIES.append(lambda stores, project: [cls._open(stores, project)])
        hooks.COUNT_HOOKS.append(cls._adjust_projects)
        connections.RESET_HOOKS.append(cls._reset)

    @classmethod
    def count_due(cls) -> int:
        """Count the changed project that has waited longest, and return 1, or 0 if none is due."""
        name = cls.model._meta.model_name
        projects = annotate_event_counts(select_projects().filter(cls.scheduled))
        projects = projects.alias(due_at=F(f"{name}__due_at"), counted_events=F(f"{name}__events"))
        is_due = Q(due_at=None) | Q(due_at__lte=timezone.now())
        has_changed = Q(counted_events=None) | ~Q(counted_events=F("event_count"))
        project = projects.filter(is_due, has_changed).order_by(F("due_at").asc(nulls_first=True)).first()
        if project:
            cls.count(project)
        return int(project is not None)

    @classmethod
    def count(cls, project: Tenant) -> None:
        # It is postponed first, so that a project whose count crashes cannot keep the others from their turn.
        postponed_to = timezone.now() + LONG_INTERVAL
        stored, _ = cls.model.objects.update_or_create(project=project, defaults={"due_at": postponed_to})
        row = cls.model.objects.filter(pk=stored.pk)
        # It is read before the count, so that a change which the count misses brings another.
        [events] = annotate_event_counts(Tenant.objects.filter(pk=project.pk)).values_list("event_count", flat=True)
        counter = cls._open(Stores(SYSTEM.within(project.parts)), project)
        interval = cls.interval
        if counter.stores.uses_mem0:
            counter.refresh_remote()
        else:
            if counter.count_local() > cls.large:
                interval = LONG_INTERVAL
            with locked():
                lock_project_rows([project.pk])
                if row.exists():  # A change of backend deletes it, so a count of the former one is not stored.
                    counter.save(whole=True)
        # The filter keeps the due time if someone has asked again meanwhile.
        row.filter(due_at=postponed_to).update(due_at=timezone.now() + interval, events=events)

    @classmethod
    def _open(cls, stores: Stores, project: Tenant) -> Self:
        counter = cls(stores, project)
        counter.begin()
        return counter

    @classmethod
    def _reset(cls, project: Tenant) -> None:
        lock_project_rows([project.pk])
        cls.model.objects.filter(project=project).delete()

    @classmethod
    def _adjust_projects(cls, stores: Stores, left: list[Memory], arrived: list[Memory]) -> None:
        project_ids = {memory.project_id for memory in (*left, *arrived)}
        for row in cls.model.objects.filter(project__in=project_ids).exclude(counted_at=None):
            own_left = [memory for memory in left if memory.project_id == row.project_id]
            own_arrived = [memory for memory in arrived if memory.project_id == row.project_id]
            cls(stores, stores.projects[row.project_id]).adjust(row, own_left, own_arrived)
