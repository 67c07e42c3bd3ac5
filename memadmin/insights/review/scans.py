"""Scans what a project has stored. Its work grows in step with the number of memories."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from memadmin.backends.filters import Field, Not, present
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.jobs import job_handler
from memadmin.insights.review import detection
from memadmin.insights.review.change_feed import WINDOW, group_by_owner
from memadmin.insights.review.models import HAS_WRITE, ReviewItem, Scan
from memadmin.insights.surveys.schedule import list_pages
from memadmin.memories.hooks import READER_FACTORIES, ListingReader
from memadmin.memories.models import PeopleScan
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants import connections
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail import chains
from memadmin.trail.actions import Action

TURN_SECONDS = 5  # After this it lets other jobs run.
FIRST_RETRY = timedelta(hours=1)
LONGEST_RETRY = timedelta(days=1)
MOST_KEPT = 20_000  # A project at Mem0 with more memories is read person by person, and not in one listing.


class ReviewReader(ListingReader):
    """Examines a project at Mem0 from one listing, where a scan would make a call for each person."""

    def __init__(self, stores: Stores, project: Tenant) -> None:
        super().__init__(stores, project)
        self.memories: list[Memory] = []

    @property
    def has_all(self) -> bool:
        return len(self.memories) <= MOST_KEPT and not self.stores.gaps

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        if len(self.memories) <= MOST_KEPT:
            self.memories += memories

    def work(self) -> Iterator[object]:
        if not self.has_all:
            return
        self.memories.sort(key=detection.age_order)
        for owner, memories in group_by_owner(self.memories):
            earlier: list[Memory] = []
            for window in chunks(memories, WINDOW):
                detection.examine_memories(self.stores, window, earlier)
                earlier = window
            yield owner

    def finish(self, *, whole: bool) -> None:
        if self.has_all:
            Scan.objects.filter(project=self.project, state=Scan.State.DONE).update(created_at=timezone.now())
        else:
            Scan.objects.get_or_create(project=self.project, state=Scan.State.DRAFT)


def get_latest_scan(project: Tenant) -> Scan | None:
    return Scan.objects.filter(project=project).exclude(state=Scan.State.DRAFT).order_by("pk").last()


@transaction.atomic
def start_scan(access: Access, project: Tenant) -> Scan:
    """Begin a scan, or go on with one that failed. While one runs, this does nothing."""
    access.require(Permission.MANAGE, project.parts)
    scan = get_latest_scan(project)
    if scan and scan.state == Scan.State.RUNNING:
        return scan
    if not (scan and scan.state == Scan.State.FAILED):
        Scan.objects.filter(project=project).delete()
        scan = Scan.objects.create(project=project, total=Person.objects.filter(project=project, alias_of=None).count())
    scan.start()
    if access is not SYSTEM:
        chains.append_event(project.chain, access.actor, Action.REVIEW_SCANNED)
    return scan


def start_due() -> None:
    """Scan each project that never was, that has a new backend, or for which a scan is waiting as a draft."""
    scans: dict[int, list[Scan]] = {}
    for scan in Scan.objects.order_by("pk"):
        scans.setdefault(scan.project_id, []).append(scan)
    unready = set(PeopleScan.objects.filter(state=Scan.State.RUNNING).values_list("tenant", flat=True))
    for project in AccessibleTenants(SYSTEM, Permission.READ).projects.values():
        if not project.deletion_started and project.pk not in unready and _is_due(project, scans.get(project.pk, [])):
            start_scan(SYSTEM, project)


@job_handler(Scan)
def run_scan(scan: Scan) -> Iterator[int]:
    """Examine each person's memories in turn, and last those that are nobody's."""
    if scan.project.deletion_started:
        return
    stores = Stores(SYSTEM.within(scan.project.parts))
    began = time.monotonic()
    done = scan.position
    if stores.uses_mem0 and not (scan.after or scan.cursor):
        reader = ReviewReader(stores, scan.project)
        for memories in list_pages(stores):
            reader.memories += memories
            if not reader.has_all:
                break
            yield done
        if reader.has_all:
            yield from (min(number, scan.total) for number, _ in enumerate(reader.work()))
            return
    people = Person.objects.filter(project=scan.project, alias_of=None).order_by("pk")
    earlier: list[Memory] = []
    while True:
        person = people.filter(pk__gt=scan.after).first()
        family = directory.include_aliases([person]) if person else []
        where = search.build_people_filter(family) if person else Not(present(Field.SUBJECT))
        page = stores.page(where, limit=WINDOW, cursor=scan.cursor, oldest_first=True)
        detection.examine_memories(stores, page.memories, earlier)
        if page.more:
            scan.cursor = page.cursors[-1]
        elif person:
            scan.after = person.pk
            scan.cursor = ""
            done += 1
        else:
            return
        earlier = page.memories if page.more else []
        Scan.objects.filter(pk=scan.pk).update(after=scan.after, cursor=scan.cursor, position=done)
        if time.monotonic() - began > TURN_SECONDS:
            scan.requeue()
        yield done


def _is_due(project: Tenant, scans: list[Scan]) -> bool:
    if not scans:
        return True
    first = scans[0]
    if first.state == Scan.State.FAILED:
        # It waits for as long as it has been failing, so the wait doubles each time.
        failed_at = first.leased_until or first.created_at
        wait = min(FIRST_RETRY + (failed_at - first.created_at), LONGEST_RETRY)
        return failed_at < timezone.now() - wait
    is_reconnected = project.remote is not None and project.remote.connected_at > first.created_at
    return is_reconnected or scans[-1].state == Scan.State.DRAFT


def _reset(project: Tenant) -> None:
    """Drop the open items about the former backend's memories, and have the new one scanned."""
    items = ReviewItem.objects.filter(project=project, dismissed=False)
    items.exclude(HAS_WRITE).exclude(kind=ReviewItem.Kind.RELEARNED).delete()
    Scan.objects.filter(project=project).delete()


connections.RESET_HOOKS.append(_reset)
# Where agents also call Mem0 directly, only a listing shows what they wrote.
READER_FACTORIES.append(lambda stores, project: [ReviewReader(stores, project)] if project.connection.direct else [])
