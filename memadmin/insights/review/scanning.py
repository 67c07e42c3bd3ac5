"""Scans what a project has stored. Its work grows in step with the number of memories."""

import time
from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from memadmin.backends.filters import Field, Not, present
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.insights.review import examining
from memadmin.insights.review.following import WINDOW
from memadmin.insights.review.models import Scan
from memadmin.memories import finding
from memadmin.memories.models import PeopleScan
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import Reach
from memadmin.trail import chains
from memadmin.trail.actions import Action

TURN_SECONDS = 5  # After this it lets other jobs run.
RETRY = timedelta(hours=1)
DIRECT = timedelta(days=1)  # Where agents also call Mem0 directly, only a scan sees what they wrote.


def latest(project: Tenant) -> Scan | None:
    return Scan.objects.filter(project=project).exclude(state=Scan.State.DRAFT).order_by("pk").last()


@transaction.atomic
def start(access: Access, project: Tenant) -> Scan:
    """Begin a scan, or go on with one that failed. While one runs, this does nothing."""
    access.require(Permission.MANAGE, project.parts)
    if (scan := latest(project)) and scan.state == Scan.State.RUNNING:
        return scan
    if not (scan and scan.state == Scan.State.FAILED):
        Scan.objects.filter(project=project).delete()
        scan = Scan.objects.create(project=project, total=Person.objects.filter(project=project, alias_of=None).count())
    scan.start()
    if access is not SYSTEM:
        chains.append(project.chain, access.actor, Action.REVIEW_SCANNED)
    return scan


def start_due() -> None:
    """Scan each project that never was, that has a new backend, or for which a scan is waiting as a draft."""
    scans: dict[int, list[Scan]] = {}
    for scan in Scan.objects.order_by("pk"):
        scans.setdefault(scan.project_id, []).append(scan)
    unready = set(PeopleScan.objects.filter(state=Scan.State.RUNNING).values_list("tenant", flat=True))
    for project in Reach(SYSTEM, Permission.READ).projects.values():
        if not project.closed and project.pk not in unready and _is_due(project, scans.get(project.pk, [])):
            start(SYSTEM, project)


def work(scan: Scan) -> Iterator[int]:
    """Each person in turn, and last the memories that are nobody's."""
    if scan.project.closed:
        return
    stores, began = Stores(SYSTEM.within(scan.project.parts)), time.monotonic()
    backend, done = stores.backend_of(scan.project_id), scan.position
    people = Person.objects.filter(project=scan.project, alias_of=None).order_by("pk")
    earlier: list[Memory] = []
    while True:
        person = people.filter(pk__gt=scan.after).first()
        where = finding.about(directory.with_aliases([person])) if person else Not(present(Field.SUBJECT))
        page = backend.page(where, limit=WINDOW, cursor=scan.cursor, oldest_first=True)
        examining.examine(stores, page.memories, earlier)
        if page.more:
            scan.cursor, earlier = page.cursors[-1], page.memories
        elif person:
            scan.after, scan.cursor, earlier, done = person.pk, "", [], done + 1
        else:
            return
        Scan.objects.filter(pk=scan.pk).update(after=scan.after, cursor=scan.cursor, position=done)
        if time.monotonic() - began > TURN_SECONDS:
            scan.give_way()
        yield done


def _is_due(project: Tenant, scans: list[Scan]) -> bool:
    if not scans:
        return True
    first, age = scans[0], timezone.now() - scans[0].created_at
    if first.state == Scan.State.FAILED:
        return (first.leased_until or first.created_at) < timezone.now() - RETRY
    remote = project.remote
    outdated = remote and (remote.connected_at > first.created_at or (remote.direct and age > DIRECT))
    return bool(outdated) or scans[-1].state == Scan.State.DRAFT
