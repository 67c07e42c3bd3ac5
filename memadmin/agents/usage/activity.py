"""Gathers what keys do and the calls to Mem0, and stores both every few seconds, so that a read costs no write."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Self

import httpx
from django.db import DatabaseError, OperationalError, close_old_connections, transaction
from django.db.models import F, Q
from django.utils import timezone

from memadmin.agents.models import Key, Refusal
from memadmin.agents.usage import daily_reads, mem0_calls, monthly_usage
from memadmin.agents.usage.error_messages import impersonal
from memadmin.agents.usage.mem0_calls import Meter
from memadmin.agents.usage.monthly_usage import Counts
from memadmin.core import outbound
from memadmin.core.buffers import Buffer
from memadmin.memories.traces import storage

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 5
REFUSALS_KEPT = 20  # For each key.
# How many different sets of people are buffered for each key and day. Only a long database outage gathers so many.
READS_KEPT = 10_000


@dataclass(frozen=True)
class Cause:
    route: str
    status: int
    message: str


@dataclass
class _Tally:
    """One key's, since the last flush."""

    used_at: datetime | None = None
    months: dict[date, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # By `Usage` field.
    read_since: datetime | None = None
    days: dict[date, Counter[frozenset[daily_reads.Seen]]] = field(default_factory=lambda: defaultdict(Counter))
    refusals: dict[Cause, tuple[int, datetime]] = field(default_factory=dict)  # How often, and when last.

    def add_reads(self, day: date, people: frozenset[daily_reads.Seen], count: int) -> None:
        if people in self.days[day] or len(self.days[day]) < READS_KEPT:
            self.days[day][people] += count

    def add_refusals(self, cause: Cause, count: int, at: datetime) -> None:
        earlier_count, _ = self.refusals.pop(cause, (0, at))
        self.refusals[cause] = earlier_count + count, at
        if len(self.refusals) > REFUSALS_KEPT:
            del self.refusals[next(iter(self.refusals))]

    def merge(self, later: Self) -> None:
        self.used_at = later.used_at or self.used_at
        self.read_since = self.read_since or later.read_since
        for month, counts in later.months.items():
            self.months[month].update(counts)
        for day, calls in later.days.items():
            for people, count in calls.items():
                self.add_reads(day, people, count)
        for cause, (count, at) in later.refusals.items():
            self.add_refusals(cause, count, at)


@dataclass
class _Activity:
    tallies: dict[int, _Tally] = field(default_factory=lambda: defaultdict(_Tally))  # By key.
    backend_calls: Counter[Meter] = field(default_factory=Counter)


buffer = Buffer(_Activity)


def note_call(key: Key, at: datetime, *, counted: bool = False) -> None:
    """A call that was let in. `counted` says that the quota has already added it to the month."""
    with buffer.edit() as activity:
        tally = activity.tallies[key.pk]
        tally.used_at = at
        tally.months[monthly_usage.month_of(at)]["calls"] += not counted


def note_write(key: Key, at: datetime) -> None:
    with buffer.edit() as activity:
        activity.tallies[key.pk].months[monthly_usage.month_of(at)]["writes"] += 1


def note_read(key: Key, at: datetime, people: Collection[daily_reads.Seen]) -> None:
    """A call that was answered with these people's data."""
    if people:
        with buffer.edit() as activity:
            tally = activity.tallies[key.pk]
            tally.read_since = tally.read_since or at
            tally.add_reads(at.astimezone(UTC).date(), frozenset(people), 1)


def note_refusal(key: Key, at: datetime, *, route: str, status: int, message: str) -> None:
    with buffer.edit() as activity:
        activity.tallies[key.pk].months[monthly_usage.month_of(at)]["errors"] += 1
    _note_cause(key, at, route, status, message)


def note_notice(key: Key, at: datetime, *, route: str, message: str) -> None:
    """Note that a call went on without an option, which is no error."""
    _note_cause(key, at, route, Refusal.NOTICE, message)


def _note_cause(key: Key, at: datetime, route: str, status: int, message: str) -> None:
    cause = Cause(route, status, impersonal(message, key.agent.tenant.parts))
    with buffer.edit() as activity:
        activity.tallies[key.pk].add_refusals(cause, 1, at)


def note_backend_call(service: outbound.Service, request: httpx.Request) -> None:
    if service.project_id is None:
        return
    kind = mem0_calls.classify_call(request.method, request.url.path)
    meter = Meter(service.project_id, monthly_usage.month_of(timezone.now()), kind)
    with buffer.edit() as activity:
        activity.backend_calls[meter] += 1


outbound.OBSERVERS.append(note_backend_call)


def flush() -> None:
    """Store what this process has gathered, traces included. If the database is away, the rest waits for next time."""
    storage.flush()
    unstored = buffer.drain()
    try:
        mem0_calls.add(unstored.backend_calls)
        unstored.backend_calls.clear()
        for key_id, tenant_id in Key.objects.filter(pk__in=unstored.tallies).values_list("pk", "agent__tenant"):
            _store(key_id, tenant_id, unstored.tallies[key_id])
            del unstored.tallies[key_id]
    except OperationalError:  # Any other error would come again, and block all later counts.
        with buffer.edit() as activity:
            activity.backend_calls.update(unstored.backend_calls)
            for key_id, tally in unstored.tallies.items():
                tally.merge(activity.tallies[key_id])
                activity.tallies[key_id] = tally
        raise


def keep_flushing() -> None:
    """Run in a thread that is no daemon, it flushes once more when the main thread ends."""
    main, running = threading.main_thread(), True
    while running:
        main.join(FLUSH_SECONDS)
        running = main.is_alive()
        try:
            close_old_connections()
            flush()
        except DatabaseError:
            logger.exception("Could not store the agents' activity")


@transaction.atomic
def _store(key_id: int, tenant_id: int, tally: _Tally) -> None:
    if at := tally.used_at:  # Another process may have stored a later time.
        Key.objects.filter(Q(last_used_at=None) | Q(last_used_at__lt=at), pk=key_id).update(last_used_at=at)
    for month, counts in tally.months.items():
        monthly_usage.add(tenant_id, month, Counts(**counts))
    if tally.read_since:
        for day, calls in tally.days.items():
            daily_reads.add(key_id, day, daily_reads.of_open_apps(calls, since=tally.read_since))
    if not tally.refusals:
        return
    refusals = Refusal.objects.filter(key=key_id)
    for cause, (count, at) in tally.refusals.items():
        if not refusals.filter(**vars(cause)).update(count=F("count") + count, at=at):
            Refusal.objects.create(key_id=key_id, count=count, at=at, **vars(cause))
    refusals.filter(pk__in=list(refusals.order_by("-at", "-pk").values_list("pk", flat=True)[REFUSALS_KEPT:])).delete()
