"""Decides which request gets a thread next, so that no tenant takes all the threads, or all of the one interpreter.

It runs on the event loop, where a request that waits costs neither a thread nor a database connection. A caller is a
key or a session. Its tenant is known from its last request, and until then it counts as a stranger.
"""

import asyncio
import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from memadmin.core.errors import Problem

WAIT_SECONDS = 5  # Mem0's clients do not retry a 429, so a burst is queued before it is refused.
# These are seconds of CPU time. Threads share one core, so running more at once would only slow other tenants.
CPU_BUDGET = 0.3
COSTLY_CALL = 0.05
BUSY_ORG_THREADS = 3
ACTIVE_SECONDS = 30  # How long after its last request a tenant is still left room.

_FRESH_SECONDS = 2  # A request that has run for longer is taken to be waiting for a lock or a backend.
_RECHECK_SECONDS = 0.05
_MAX_CALLERS = 50_000
_STRANGERS = "~"  # No org's slug has a tilde.

TenantPath = tuple[Hashable, ...]


class ShareExceeded(Problem):
    status = 429
    code = "too_many_at_once"
    retry_after = WAIT_SECONDS

    def __init__(self) -> None:
        super().__init__("Too many of your requests are running at once. Send fewer, or smaller ones, and try again.")


@dataclass(eq=False)
class ThreadTurn:
    caller: Hashable
    cost: float  # The CPU time that it is expected to take.
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    started_at: float = 0
    usages: tuple["_Usage", ...] = ()


@dataclass
class _Usage:
    """What a tenant or an org is running, and has run lately."""

    seen_at: float
    turns: set[ThreadTurn] = field(default_factory=set)
    mean_cost: float = 0
    _cpu: float = 0

    def get_recent_cpu(self, now: float) -> float:
        """Return about the CPU time of the last second."""
        return self._cpu * math.exp(self.seen_at - now)

    def list_fresh_costs(self, now: float) -> list[float]:
        return [turn.cost for turn in self.turns if now - turn.started_at < _FRESH_SECONDS]

    def charge(self, cpu: float, now: float) -> None:
        self._cpu = self.get_recent_cpu(now) + cpu
        self.seen_at = now
        self.mean_cost += (cpu - self.mean_cost) / 4


@dataclass
class _OrgUsage(_Usage):
    tenants: dict[TenantPath, _Usage] = field(default_factory=dict)


class FairShare:
    def __init__(self, threads: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._threads = self._free = threads
        self._clock = clock
        self._paths: OrderedDict[Hashable, TenantPath] = OrderedDict()
        self._orgs: dict[Hashable, _OrgUsage] = {}
        self._queues: dict[Hashable, deque[ThreadTurn]] = {}  # For each caller. The one served last comes last.
        self._pruned_at = clock()
        self._recheck: asyncio.TimerHandle | None = None

    @property
    def is_crowded(self) -> bool:
        return 2 * self._free <= self._threads

    async def acquire(self, caller: Hashable, cost: float) -> ThreadTurn:
        """Wait for a thread, or raise `ShareExceeded`."""
        turn = self.enqueue(caller, cost)
        if not turn.granted.is_set():
            self._recheck_soon()
            with suppress(TimeoutError):
                await asyncio.wait_for(turn.granted.wait(), WAIT_SECONDS)
        if not turn.granted.is_set():
            self._dequeue(turn)
            raise ShareExceeded
        return turn

    def enqueue(self, caller: Hashable, cost: float) -> ThreadTurn:
        turn = ThreadTurn(caller, cost)
        self._queues.setdefault(caller, deque()).append(turn)
        self._dispatch()
        return turn

    def release(self, turn: ThreadTurn, *, cpu: float, path: TenantPath | None) -> None:
        """End a turn, given the CPU time that it took, and its tenant if that came out."""
        self._free += 1
        for usage in turn.usages:
            usage.turns.remove(turn)
        if path:
            self._paths[turn.caller] = path
            self._paths.move_to_end(turn.caller)
            if len(self._paths) > _MAX_CALLERS:
                self._paths.popitem(last=False)
        for usage in self._get_usages(turn.caller):
            usage.charge(cpu, self._clock())
        self._dispatch()

    def _dispatch(self) -> None:
        """Start every request that may start, one from each caller in turn."""
        now = self._clock()
        self._prune(now)
        callers = deque(self._queues)
        while callers and self._free:
            caller = callers.popleft()
            turn = self._queues[caller][0]
            org, tenant = self._get_usages(caller)
            cost = max(turn.cost, tenant.mean_cost)
            if self._has_threads(org, tenant) and self._has_cpu(org, tenant, cost, now):
                self._free -= 1
                turn.cost, turn.started_at, turn.usages = cost, now, (org, tenant)
                org.turns.add(turn)
                tenant.turns.add(turn)
                turn.granted.set()
                self._dequeue(turn)
                if caller in self._queues:
                    self._queues[caller] = self._queues.pop(caller)
                    callers.append(caller)

    def _has_threads(self, org: _OrgUsage, tenant: _Usage) -> bool:
        """A tenant may have half of the threads that others leave, and an org two thirds, so some always stay free."""
        return len(tenant.turns) < self._free and len(org.turns) < 2 * self._free

    def _has_cpu(self, org: _OrgUsage, tenant: _Usage, cost: float, now: float) -> bool:
        has_other_orgs = any(name != _STRANGERS and other is not org for name, other in self._orgs.items())
        has_company = has_other_orgs or len(org.tenants) > 1
        running = tenant.list_fresh_costs(now)
        if running and sum(running) + cost > (COSTLY_CALL if has_company else CPU_BUDGET):
            return False
        # Alone, a tenant may use the whole core. In company, it runs one request at a time once it has had its share.
        if running and has_company and tenant.get_recent_cpu(now) > CPU_BUDGET:
            return False
        # An org gets no more by spreading its load over many apps.
        org_spent = org.get_recent_cpu(now) if has_other_orgs else 0
        org_running = org.list_fresh_costs(now)
        costly = sum(other for other in org_running if other >= COSTLY_CALL)
        if cost >= COSTLY_CALL and costly and org_spent + costly + cost > CPU_BUDGET:
            return False
        return org_spent <= CPU_BUDGET or len(org_running) < BUSY_ORG_THREADS

    def _get_usages(self, caller: Hashable) -> tuple[_OrgUsage, _Usage]:
        path = self._paths.get(caller, (_STRANGERS, caller))
        if path[0] not in self._orgs:
            self._orgs[path[0]] = _OrgUsage(self._clock())
        org = self._orgs[path[0]]
        if path not in org.tenants:
            org.tenants[path] = _Usage(self._clock())
        return org, org.tenants[path]

    def _dequeue(self, turn: ThreadTurn) -> None:
        self._queues[turn.caller].remove(turn)
        if not self._queues[turn.caller]:
            del self._queues[turn.caller]

    def _prune(self, now: float) -> None:
        if now - self._pruned_at < 1:
            return
        self._pruned_at = now
        for org in self._orgs.values():
            org.tenants = {
                path: usage
                for path, usage in org.tenants.items()
                if usage.turns or now - usage.seen_at < ACTIVE_SECONDS
            }
        self._orgs = {name: org for name, org in self._orgs.items() if org.tenants}

    def _recheck_soon(self) -> None:
        """Keep looking while any request waits, since time alone can bring a tenant back within its share."""

        def recheck() -> None:
            self._recheck = None
            self._dispatch()
            self._recheck_soon()

        if self._queues and not self._recheck:
            self._recheck = asyncio.get_running_loop().call_later(_RECHECK_SECONDS, recheck)
