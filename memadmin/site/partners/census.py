"""Counts each project's memories and people in the background, so that no page waits for a store."""

import time
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, F, Q
from django.utils import timezone

from memadmin.backends.contract import Backend
from memadmin.backends.filters import EVERYTHING, Field, equals
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.errors import Problem
from memadmin.memories.stores import Stores
from memadmin.people.models import Person
from memadmin.site.partners.models import Census
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import Reach

OFTEN, SELDOM, AT_MEM0 = timedelta(minutes=1), timedelta(minutes=15), timedelta(hours=1)
LARGE = 50_000  # Memories, past which a project in the own store is counted seldom.
MOST_STRAYS = 50  # A project's key may make up any number of `app_id`s. Only the largest are kept.
MEM0_SECONDS = 20  # After this no further app is counted on its own, since other work waits for the worker.


@dataclass(frozen=True)
class Tally:
    memories: int = 0
    people: int = 0
    exact: bool = True  # False where Mem0's listing was cut short, and there may be more memories.
    written: float | None = None  # The time of the last write, in seconds.

    @property
    def written_at(self) -> datetime | None:
        return datetime.fromtimestamp(self.written, timezone.get_current_timezone()) if self.written else None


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
    stores, row = Stores(SYSTEM.within(project.parts), brief=True), Census.objects.filter(pk=census.pk)
    try:
        total, apps = _memories(stores.backend_of(project.pk), {each.slug for each in stores.tenants if each.app_id})
    except Problem as problem:
        row.update(fault=str(problem))
        return
    mains = Person.objects.filter(project=project, alias_of=None)
    people = dict(mains.values_list("app_id").annotate(Count("pk")).order_by())
    now, wait = timezone.now(), AT_MEM0 if project.remote else SELDOM if total.memories > LARGE else OFTEN
    row.update(
        total=asdict(replace(total, people=sum(people.values()))),
        apps={app_id: asdict(replace(tally, people=people.get(app_id, 0))) for app_id, tally in apps.items()},
        counted_at=now,
        fault="",
    )
    row.filter(due_at=census.due_at).update(due_at=now + wait)  # Unless someone has asked again meanwhile.


def ask_again(access: Access) -> None:
    """Have the projects in reach counted at the worker's next turn."""
    Census.objects.filter(project__in=Reach(access, Permission.MANAGE).projects).update(due_at=timezone.now())


def tally(census: Census, app_id: str | None) -> Tally:
    unseen: dict[str, Any] = {"exact": census.total["exact"] and not census.project.remote}
    return Tally(**(census.apps.get(app_id, unseen) if app_id else census.total))


def _memories(backend: Backend, registered: set[str]) -> tuple[Tally, dict[str, Tally]]:
    deadline = time.monotonic() + MEM0_SECONDS
    groups = sorted(backend.groups(EVERYTHING, Field.APP_ID), key=lambda group: -group.count)
    whole = not backend.cut_short
    kept = registered.union([group.value for group in groups if group.value not in registered][:MOST_STRAYS])
    apps = dict.fromkeys(registered, Tally(exact=whole)) | {
        group.value: Tally(group.count, exact=whole, written=group.last.timestamp())
        for group in groups
        if group.value in kept
    }
    everything = backend.count(EVERYTHING)
    for app_id in () if whole else sorted(registered):
        if time.monotonic() < deadline:
            own, seen = backend.count(equals(Field.APP_ID, app_id)), apps[app_id]
            apps[app_id] = replace(seen, memories=max(own.value, seen.memories), exact=own.exact)
    written = max((group.last.timestamp() for group in groups), default=None)
    memories = max(everything.value, sum(each.memories for each in apps.values()))
    return Tally(memories, exact=everything.exact, written=written), apps
