"""Counts each project's memories in the background, so that the overview never waits for a store."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from memadmin.backends.contract import By, Share
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.core.errors import Problem
from memadmin.core.filtering import day_start
from memadmin.insights.overview.models import Figure, Stocktake
from memadmin.memories.models import Redaction
from memadmin.memories.stores import Stores
from memadmin.people.directory import digest_of
from memadmin.people.holdings import Holding
from memadmin.people.models import Marker
from memadmin.tenants.models import Tenant

DAYS = 13 * 7
OFTEN, SELDOM, AT_MEM0 = timedelta(seconds=30), timedelta(minutes=15), timedelta(hours=1)
LARGE = 20_000  # Memories, past which a project in the own store is counted seldom.
CATEGORIES_KEPT = 25  # The commonest of the project, and of each app.


def count_due() -> int:
    """Count the project that has waited longest, and say whether there was one."""
    projects = Tenant.objects.filter(parent__isnull=False, parent__parent=None, deleted_at=None)
    due = projects.filter(Q(stocktake=None) | Q(stocktake__due_at__lte=timezone.now()))
    if project := due.order_by(F("stocktake__due_at").asc(nulls_first=True)).first():
        count(project)
    return int(project is not None)


def count(project: Tenant) -> None:
    started, row = timezone.now(), Stocktake.objects.filter(project=project)
    # Put off first, so that a project whose count crashes cannot keep the others from their turn.
    Stocktake.objects.update_or_create(project=project, defaults={"due_at": started + SELDOM})
    stores = Stores(SYSTEM.within(project.parts), brief=True)
    backend = stores.backend_of(project.pk)
    try:
        figures = _figures(
            stores, project, backend.shares(day_start(started.astimezone(UTC).date() - timedelta(DAYS), UTC))
        )
    except Problem as problem:
        row.update(fault=str(problem))
        return
    total = sum(each.count for each in figures if each.by == By.CLASS)
    wait = AT_MEM0 if project.remote else SELDOM if total > LARGE else OFTEN
    with transaction.atomic():
        Figure.objects.filter(project=project).delete()
        Figure.objects.bulk_create(figures, batch_size=limits.CHUNK)
        _drop_outdated(project, started)
        row.update(counted_at=started, due_at=timezone.now() + wait, whole=not backend.cut_short, fault="")


def _figures(stores: Stores, project: Tenant, shares: Iterable[Share]) -> list[Figure]:
    figures: dict[tuple[str, By, str], Figure] = {}
    for share in shares:
        name = app_id, by, value = stores.home(project.pk, share.app_id).app_id or "", share.by, share.value
        if name not in figures:
            whose = {"handle": share.example.handle, "person": digest_of(share.example) or ""} if share.example else {}
            figures[name] = Figure(project=project, app_id=app_id, by=by, value=value, count=0, **whose)
        figures[name].count += share.count
    common = _common([each for each in figures.values() if each.by == By.CATEGORY])
    return [each for each in figures.values() if each.by != By.CATEGORY or each.value in common]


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
    Figure.objects.filter(Q(person__in=erased) | Q(handle__in=redacted), project=project).delete()


def _purge(handles: Sequence[str]) -> None:
    Figure.objects.filter(handle__in=handles).delete()


HOLDING = Holding(
    "Category names in the overview",
    (Figure,),
    lambda who: who.rows(Figure),
    None,
    purge=_purge,
    redact=lambda handle, rewrite: _purge([handle]),
)
