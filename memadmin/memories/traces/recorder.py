"""Buffers traces in memory, so that a search costs no write. `storage` takes them from here every few seconds."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import NamedTuple

from django.utils import timezone

from memadmin.backends.filters import Field, Op, iter_conditions
from memadmin.backends.memory import Memory
from memadmin.core.access import Access
from memadmin.core.buffers import Buffer
from memadmin.core.unicode import compose
from memadmin.memories.traces import participants
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question, ServedHit, compute_checksum
from memadmin.tenants.models import Tenant

QUERY_KEPT = 2000  # Characters.
SERVED_KEPT = 100
# Past this weight, about a byte each, the oldest traces go. So a database that is away cannot fill the memory.
MOST_WAITING = 20_000_000

ScoredMemories = Sequence[tuple[Memory, float | None]]


class AgentDay(NamedTuple):
    """Who asked, in one day and app."""

    tenant_id: int  # The key's.
    app_id: str
    agent: str
    day: date


@dataclass(frozen=True, repr=False, slots=True)
class PendingTrace:
    """A trace that has yet to be stored."""

    at: datetime
    kind: Trace.Kind
    asker: AgentDay
    question: Question
    count: int
    served: list[ServedHit]
    named: set[str]  # The ids of who asked, and of who was asked about.
    askers: set[str]  # Those of them whose words the question may be.
    owners: dict[tuple[str, str], list[int]]  # By app and subject, the places of their memories among those served.
    ownerless: list[str]  # The handles of those with no subject.
    weight: int


@dataclass
class TraceBatch:
    traces: deque[PendingTrace] = field(default_factory=deque)
    weight: int = 0
    asked: Counter[AgentDay] = field(default_factory=Counter)
    empty: Counter[AgentDay] = field(default_factory=Counter)

    def add(self, traces: Iterable[PendingTrace]) -> None:
        for trace in traces:
            self.traces.append(trace)
            self.weight += trace.weight
        while self.weight > MOST_WAITING:
            self.weight -= self.traces.popleft().weight


buffer = Buffer(TraceBatch)


def record_trace(
    access: Access,
    tenant: Tenant,
    kind: Trace.Kind,
    question: Question,
    found: ScoredMemories,
    *,
    by: Iterable[str | None] = (),
    at: datetime | None = None,
) -> None:
    """Buffer a trace. `tenant` is the key's, and `by` is whose words the query is, which its scope need not say."""
    at = at or timezone.now()
    senders = {compose(sender) for sender in by if sender}
    named = senders | participants.find_named_ids(question.where)
    app_id = tenant.app_id or _find_single_app(question, found, named)
    asker = AgentDay(tenant.pk, app_id, access.actor.label, at.astimezone(UTC).date())
    traces = []
    if tenant.days_of_traces:
        question = replace(question, query=question.query[:QUERY_KEPT])
        kept = found[:SERVED_KEPT]
        served = [ServedHit(memory.handle, score, compute_checksum(memory.text)) for memory, score in kept]
        askers = senders or participants.find_named_ids(question.where, with_excluded=False)
        owners: dict[tuple[str, str], list[int]] = {}
        for position, (memory, _) in enumerate(kept):
            if memory.subject:
                owners.setdefault((memory.app_id or "", compose(memory.subject)), []).append(position)
        ownerless = [memory.handle for memory, _ in kept if not memory.subject]
        values = [str(condition.value) for condition, _ in iter_conditions(question.where)]
        text_size = len(question.query) + len(question.text_contains) + sum(map(len, values))
        weight = 1500 + 250 * (len(served) + len(values)) + text_size
        traces = [PendingTrace(at, kind, asker, question, len(found), served, named, askers, owners, ownerless, weight)]
    with buffer.edit() as batch:
        batch.asked[asker] += 1
        batch.empty[asker] += not found
        batch.add(traces)


def put_back(taken: TraceBatch) -> None:
    """Keep what could not be stored for the next try, ahead of what has been buffered since."""
    with buffer.edit() as batch:
        batch.asked.update(taken.asked)
        batch.empty.update(taken.empty)
        taken.add(batch.traces)
        batch.traces = taken.traces
        batch.weight = taken.weight


def _find_single_app(question: Question, found: ScoredMemories, named: set[str]) -> str:
    """Return the app that a project's key kept to, if it did. That app's staff may then see the trace."""
    apps = {memory.app_id or "" for memory, _ in found}
    for condition, _ in iter_conditions(question.where):
        if condition.field is Field.APP_ID and condition.op is Op.IN:
            apps.update(condition.value)
    # Of several people, one who got no hit may be another app's.
    return apps.pop() if len(apps) == 1 and (question.requires_app or (found and len(named) <= 1)) else ""
