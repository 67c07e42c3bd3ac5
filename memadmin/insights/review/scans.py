"""Hands memories to the detectors, so that a write never waits for them.

Changes and feedback arrive through the outbox. A scan reads all of a project, so its work grows with its size.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from memadmin.backends.filters import Field, Filter, Not, all_of, equals, equals_or_absent, present
from memadmin.backends.memory import Memory
from memadmin.core import outbox
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem
from memadmin.core.jobs import job_handler
from memadmin.core.models import OutboxMessage
from memadmin.insights.review import detection, outdating, queue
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
from memadmin.tenants.projects import select_projects
from memadmin.tenants.row_locks import lock_project_rows
from memadmin.trail import chains
from memadmin.trail.actions import Action

FIRST_RETRY = timedelta(hours=1)
LONGEST_RETRY = timedelta(days=1)
MOST_KEPT = 20_000  # A project at Mem0 with more memories is read person by person, and not in one listing.

logger = logging.getLogger(__name__)

WINDOW = 500  # How many of a person's memories one is compared with.


def follow_changes(*, at_mem0: bool | None = None) -> int:
    """Examine a few changes of each tenant that has some, and return how many messages told of them.

    `at_mem0` takes only the tenants at Mem0, or only the others, so that a slow backend need not delay those.
    """
    if at_mem0 is None:
        return outbox.deliver_due(CONSUMER)
    remote = Tenant.objects.filter(Q(connection__isnull=False) | Q(parent__connection__isnull=False))
    is_remote = Q(Exists(remote.filter(pk=OuterRef("tenant_id"))))
    return outbox.deliver_due(CONSUMER, is_remote if at_mem0 else ~is_remote)


def _handle_messages(tenant_id: int, messages: Sequence[OutboxMessage]) -> None:
    tenant = Tenant.objects.filter(pk=tenant_id, deleted_at=None).first()
    if not tenant:
        return
    # A file's people come in any order, and a scan reads each of them once.
    needs_scan = any(message.topic == Action.MEMORY_IMPORTED for message in messages)
    handles = [handle for message in messages if message.topic != Action.MEMORY_IMPORTED for handle in message.refs]
    added = {handle for message in messages if message.topic == Action.MEMORY_ADDED for handle in message.refs}
    if handles and not _examine_changes(tenant.project, handles, added):
        needs_scan = True
    if needs_scan:
        Scan.request(tenant.project)


def _examine_changes(project: Tenant, handles: list[str], added: set[str]) -> bool:
    """Examine changed memories. Return False if the backend failed, which must not delay other projects."""
    stores = Stores(SYSTEM.within(project.parts))
    touched = Q(handle__in=handles) | Q(other__in=handles)
    rows = ReviewItem.objects.filter(touched, dismissed=False).exclude(kind__in=ReviewItem.WRITE_KINDS)
    items = list(stores.hidden.narrow_rows(rows))
    try:
        # A memory that has lost its partner may have another.
        memories = stores.get_many([*handles, *(handle for item in items for handle in item.handles)])
        # A Mem0 server extracts facts after the add has been answered, and only ever adds.
        extracted = [(memory, None) for memory in memories if memory.sent_at and memory.handle in added]
        if extracted and not stores.project_backend.capabilities.supersedes:
            outdating.retire_outdated(stores, extracted)
        queue.validate_items(stores, items, memories)
        for where, fresh in group_by_owner(memories):
            detection.examine_memories(stores, fresh, stores.page(where, limit=WINDOW).memories)
    except Problem as problem:
        logger.warning("The review queue could not read project %s (%s), and will scan it.", project.pk, problem.code)
        return False
    return True


def group_by_owner(memories: Sequence[Memory]) -> Iterable[tuple[Filter, list[Memory]]]:
    """Yield the memories of each person or, where there is none, each scope, after a filter for all of that owner's."""
    people = directory.find_subjects(memories)
    groups = defaultdict(list)
    for memory in memories:
        person = people.get(directory.get_subject_digest(memory))
        groups[person.main if person else _build_scope_filter(memory)].append(memory)
    for owner, group in groups.items():
        where = owner if isinstance(owner, Filter) else search.build_people_filter(directory.include_aliases([owner]))
        yield where, group


def _build_scope_filter(memory: Memory) -> Filter:
    ids = {Field.APP_ID: memory.app_id, Field.AGENT_ID: memory.agent_id, Field.RUN_ID: memory.run_id}
    subject = equals(Field.SUBJECT, memory.subject) if memory.subject else Not(present(Field.SUBJECT))
    return all_of(subject, *(equals_or_absent(field, value) for field, value in ids.items()))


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
            Scan.request(self.project)


def get_latest_scan(project: Tenant) -> Scan | None:
    return Scan.objects.filter(project=project).exclude(state=Scan.State.DRAFT).order_by("pk").last()


@locked()
def start_scan(access: Access, project: Tenant) -> Scan:
    """Begin a scan, or go on with one that failed. While one runs, this does nothing."""
    access.require(Permission.MANAGE, project.parts)
    people = Person.objects.filter(project=project, alias_of=None).count()
    lock_project_rows([project.pk])
    scan = get_latest_scan(project)
    if scan and scan.state == Scan.State.RUNNING:
        return scan
    if not (scan and scan.state == Scan.State.FAILED):
        Scan.objects.filter(project=project).delete()
        scan = Scan.objects.create(project=project, total=people)
    scan.start()
    if access is not SYSTEM:
        chains.append_event(project.chain, access.actor, Action.REVIEW_SCANNED)
    return scan


def start_due() -> None:
    """Scan each project that never was, that has a new backend, or for which a scan is waiting as a draft."""
    own_scans = Scan.objects.filter(project=OuterRef("pk"))
    unscanned = ~Exists(own_scans)
    unfinished = Exists(own_scans.filter(state__in=[Scan.State.DRAFT, Scan.State.FAILED]))
    reconnected = Exists(own_scans.filter(created_at__lt=OuterRef("connection__connected_at")))
    unready = PeopleScan.objects.filter(state=PeopleScan.State.RUNNING).values("tenant")
    projects = select_projects().exclude(pk__in=unready)
    for project in projects.filter(unscanned | unfinished | reconnected):
        if not project.deletion_started and _is_due(project, list(Scan.objects.filter(project=project).order_by("pk"))):
            start_scan(SYSTEM, project)


@job_handler(Scan)
def run_scan(scan: Scan) -> Iterator[int]:
    """Examine each person's memories in turn, and last those that are nobody's."""
    if scan.project.deletion_started:
        return
    stores = Stores(SYSTEM.within(scan.project.parts))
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
    lock_project_rows([project.pk])
    items = ReviewItem.objects.filter(project=project, dismissed=False)
    items.exclude(HAS_WRITE).exclude(kind__in=ReviewItem.WRITE_KINDS).delete()
    Scan.objects.filter(project=project).delete()


CONSUMER = outbox.register_consumer(outbox.Consumer("review", ("memory.",), _handle_messages))
connections.RESET_HOOKS.append(_reset)
# Where agents also call Mem0 directly, only a listing shows what they wrote.
READER_FACTORIES.append(lambda stores, project: [ReviewReader(stores, project)] if project.connection.direct else [])
