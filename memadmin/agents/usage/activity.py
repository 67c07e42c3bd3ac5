"""Gathers what keys do and the calls to Mem0, and stores both every few seconds, so that a read costs no write."""

import logging
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import NamedTuple, Self

import httpx
from django.db import DatabaseError, OperationalError, close_old_connections
from django.db.models import F, Q
from django.utils import timezone

from memadmin.agents import mem0_options
from memadmin.agents.models import Agent, DailyErrors, Key, Refusal, Traffic
from memadmin.agents.usage import daily_reads, monthly_usage
from memadmin.agents.usage.monthly_usage import CallCounterKey, UsageCounts
from memadmin.backends.serialization import CLEANERS
from memadmin.core import outbound
from memadmin.core.buffers import Buffer
from memadmin.core.db.contention import LockBusy, locked_if_free
from memadmin.core.db.locking import name_lock
from memadmin.memories.traces import storage
from memadmin.tenants.row_locks import hold_off_deletion

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 5
REFUSALS_KEPT = 20  # For each key.
# How many different sets of people are buffered for each key and day. Only a long database outage gathers so many.
READS_KEPT = 10_000

MAX_LENGTH = 400

_API_WORDS = frozenset({
    *CLEANERS, *Agent.SETTINGS, "score",
    *(name for operation in mem0_options.Operation for name in mem0_options.get_rules(operation)),
    *("org_id", "project_id", "mem0_id", "memory_id", "room_id", "entityId", "agentId", "roomId", "id", "type", "data"),
    *("messages", "memories", "role", "text", "query", "filters", "fields", "feedback", "infer", "async_mode", "time"),
    *("limit", "offset", "top_k", "threshold", "page", "page_size", "order", "since", "until", "classes", "kinds"),
    *("tags_any", "tags_all", "text_contains", "name", "email", "aliases", "AND", "OR", "NOT", "in", "*"),
    "Retry-After",
})  # fmt: skip
_QUOTATION = re.compile(r'`([^`]*)`|“([^”]*)”|"')
_STEP = re.compile(r"\[\d+\]\.?|\.")


class _RefusalCause(NamedTuple):
    route: str
    status: int
    message: str


@dataclass
class _KeyActivity:
    """What one key did since the last flush."""

    used_at: datetime | None = None
    months: dict[date, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # By `Usage` field.
    traffic: dict[datetime, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # By `Traffic` field.
    read_since: datetime | None = None
    days: dict[date, Counter[frozenset[daily_reads.SeenPerson]]] = field(default_factory=lambda: defaultdict(Counter))
    refusals: dict[_RefusalCause, tuple[int, datetime]] = field(default_factory=dict)  # How often, and when last.

    def add_reads(self, day: date, people: frozenset[daily_reads.SeenPerson], count: int) -> None:
        if people in self.days[day] or len(self.days[day]) < READS_KEPT:
            self.days[day][people] += count

    def add_refusals(self, cause: _RefusalCause, count: int, at: datetime) -> None:
        earlier_count, _ = self.refusals.pop(cause, (0, at))
        self.refusals[cause] = earlier_count + count, at
        if len(self.refusals) > REFUSALS_KEPT:
            del self.refusals[next(iter(self.refusals))]

    def merge(self, later: Self) -> None:
        self.used_at = later.used_at or self.used_at
        self.read_since = self.read_since or later.read_since
        for month, counts in later.months.items():
            self.months[month].update(counts)
        for start, counts in later.traffic.items():
            self.traffic[start].update(counts)
        for day, calls in later.days.items():
            for people, count in calls.items():
                self.add_reads(day, people, count)
        for cause, (count, at) in later.refusals.items():
            self.add_refusals(cause, count, at)


@dataclass
class _Activity:
    by_key: dict[int, _KeyActivity] = field(default_factory=lambda: defaultdict(_KeyActivity))
    backend_calls: Counter[CallCounterKey] = field(default_factory=Counter)


buffer = Buffer(_Activity)


def count_call(key: Key, at: datetime, *, counted: bool = False) -> None:
    """Count a call that was let in. `counted` says that the quota has already added it to the month."""
    with buffer.edit() as activity:
        key_activity = activity.by_key[key.pk]
        key_activity.used_at = at
        key_activity.months[monthly_usage.get_month(at)]["calls"] += not counted


def count_traffic(key_id: int, at: datetime, **counts: int) -> None:
    with buffer.edit() as activity:
        activity.by_key[key_id].traffic[Traffic.get_start(at)].update(counts)


def count_write(key: Key, at: datetime) -> None:
    with buffer.edit() as activity:
        activity.by_key[key.pk].months[monthly_usage.get_month(at)]["writes"] += 1


def count_read(key: Key, at: datetime, people: Collection[daily_reads.SeenPerson]) -> None:
    """Count a call that was answered with these people's data."""
    if people:
        with buffer.edit() as activity:
            key_activity = activity.by_key[key.pk]
            key_activity.read_since = key_activity.read_since or at
            key_activity.add_reads(at.astimezone(UTC).date(), frozenset(people), 1)


def count_refusal(key: Key, at: datetime, *, route: str, status: int, message: str) -> None:
    cause = _RefusalCause(route, status, remove_quotations(message, key.agent.tenant.parts))
    with buffer.edit() as activity:
        key_activity = activity.by_key[key.pk]
        key_activity.add_refusals(cause, 1, at)
        if status != Refusal.NOTICE:
            key_activity.months[monthly_usage.get_month(at)]["errors"] += 1


def count_notice(key: Key, at: datetime, *, route: str, message: str) -> None:
    """Count a call that went on without an option, which is no error."""
    count_refusal(key, at, route=route, status=Refusal.NOTICE, message=message)


def count_backend_call(service: outbound.ExternalService, request: httpx.Request) -> None:
    if service.project_id is None:
        return
    kind = monthly_usage.classify_call(request.method, request.url.path)
    counter_key = CallCounterKey(service.project_id, monthly_usage.get_month(timezone.now()), kind)
    with buffer.edit() as activity:
        activity.backend_calls[counter_key] += 1


outbound.OBSERVERS.append(count_backend_call)


def flush() -> None:
    """Store what this process has gathered, traces included. What is locked, or the database is away for, waits."""
    storage.flush()
    unstored = buffer.drain()
    try:
        _store_activity(unstored)
    except OperationalError:  # Any other error would come again, and block all later counts.
        _put_back(unstored)
        raise
    _put_back(unstored)


def _store_activity(unstored: _Activity) -> None:
    """Store each project's and each key's counts in a transaction of their own, and take them out of `unstored`."""
    for counter_key, count in list(unstored.backend_calls.items()):
        with suppress(LockBusy):
            with locked_if_free():
                monthly_usage.add_mem0_calls(counter_key, count)
            del unstored.backend_calls[counter_key]
    rows = Key.objects.filter(pk__in=unstored.by_key).values_list("pk", "agent__pk", "agent__tenant")
    owners = {key_id: (agent_id, tenant_id) for key_id, agent_id, tenant_id in rows}
    for key_id, key_activity in list(unstored.by_key.items()):
        with suppress(LockBusy):
            if key_id in owners:
                _store_key_activity(key_id, *owners[key_id], key_activity)
            del unstored.by_key[key_id]


def _put_back(unstored: _Activity) -> None:
    with buffer.edit() as activity:
        activity.backend_calls.update(unstored.backend_calls)
        for key_id, key_activity in unstored.by_key.items():
            key_activity.merge(activity.by_key[key_id])
            activity.by_key[key_id] = key_activity


def flush_periodically() -> None:
    """Flush every few seconds, and once more when the main thread ends. Run it in a thread that is no daemon."""
    main = threading.main_thread()
    running = True
    while running:
        main.join(FLUSH_SECONDS)
        running = main.is_alive()
        try:
            close_old_connections()
            flush()
        except DatabaseError:
            logger.exception("Could not store the agents' activity")


def _store_key_activity(key_id: int, agent_id: int, tenant_id: int, key_activity: _KeyActivity) -> None:
    """Store one key's counts. Processes take turns at a key, so its reads and refusals need no order of locking."""
    with locked_if_free(name_lock("activity", key_id)):
        if key_activity.read_since:
            hold_off_deletion(tenant_id)
            for day, calls in key_activity.days.items():
                kept = daily_reads.exclude_deleted_apps(calls, since=key_activity.read_since)
                daily_reads.add_daily_reads(key_id, day, kept)
        if key_activity.refusals:
            _store_refusals(key_id, key_activity.refusals)
        for start, counts in sorted(key_activity.traffic.items()):
            row, _ = Traffic.objects.get_or_create(agent_id=agent_id, start=start)
            Traffic.objects.filter(pk=row.pk).update(**{name: F(name) + int(count) for name, count in counts.items()})
        _store_errors(agent_id, key_activity.traffic)
        # These rows come last, because a call with a quota or a rate limit waits while they are locked.
        for month, counts in sorted(key_activity.months.items()):
            monthly_usage.add_usage(tenant_id, month, UsageCounts(**counts))
        at = key_activity.used_at
        if at:  # Another process may have stored a later time.
            Key.objects.filter(Q(last_used_at=None) | Q(last_used_at__lt=at), pk=key_id).update(last_used_at=at)


def _store_errors(agent_id: int, traffic: dict[datetime, Counter[str]]) -> None:
    for start, counts in sorted(traffic.items()):
        if counts["errors"]:
            row, _ = DailyErrors.objects.get_or_create(agent_id=agent_id, day=start.astimezone(UTC).date())
            DailyErrors.objects.filter(pk=row.pk).update(count=F("count") + counts["errors"])


def _store_refusals(key_id: int, gathered: dict[_RefusalCause, tuple[int, datetime]]) -> None:
    refusals = Refusal.objects.filter(key=key_id)
    for cause, (count, at) in gathered.items():
        if not refusals.filter(**cause._asdict()).update(count=F("count") + count, at=at):
            Refusal.objects.create(key_id=key_id, count=count, at=at, **cause._asdict())
    refusals.filter(pk__in=list(refusals.order_by("-at", "-pk").values_list("pk", flat=True)[REFUSALS_KEPT:])).delete()


def remove_quotations(message: str, names: Collection[str] = ()) -> str:
    """Leave out each quotation but the API's own words and `names`, since a caller's own keys can say anything."""
    for match in _QUOTATION.finditer(message):
        quoted = match[1] or match[2] or ""
        if quoted not in names and not (quoted and _API_WORDS.issuperset(filter(None, _STEP.split(quoted)))):
            # Up to the very last mark, because what is quoted may contain marks of its own.
            end = max(map(message.rfind, '`”"'))
            return f"{message[: match.start()]}(not kept){message[end + 1 :]}"[:MAX_LENGTH]
    return message[:MAX_LENGTH]
