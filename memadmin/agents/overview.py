"""What an admin sees of agents: their keys, their refusals, and what they wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Max, Prefetch, Q, QuerySet
from django.utils import timezone

from memadmin.agents.models import Agent, Key, Refusal
from memadmin.agents.usage import activity
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import NotFound
from memadmin.memories import audit_events
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

LATELY = timedelta(days=1)
MEMORIES_SHOWN = 8


@dataclass(frozen=True)
class AgentSummary:
    agent: Agent
    keys: list[Key]  # Newest first.
    refused_at: datetime | None

    @property
    def live_keys(self) -> list[Key]:
        return [key for key in self.keys if key.live]

    @property
    def used_at(self) -> datetime | None:
        return max((key.last_used_at for key in self.keys if key.last_used_at), default=None)

    @property
    def refused_lately(self) -> bool:
        return bool(self.refused_at and self.refused_at > timezone.now() - LATELY)


def get_agent(access: Access, agent_id: int) -> Agent:
    agent = _get_managed_agents(access).filter(pk=agent_id).first()
    if not agent:
        raise NotFound("There is no such agent here.")
    return agent


@contextmanager
def lock_agent(access: Access, pk: int) -> Iterator[Agent]:
    """Run a block in a transaction that has locked the agent's tenant, and yield the agent as it is then."""
    with locked(get_agent(access, pk).tenant.lock_path):
        yield get_agent(access, pk)


def get_summary(access: Access, agent_id: int) -> AgentSummary:
    return _summarize(_get_managed_agents(access).filter(pk=get_agent(access, agent_id).pk))[0]


def select_agents(access: Access) -> QuerySet[Agent]:
    return _get_managed_agents(access).order_by("tenant__path", "name")


def list_summaries(access: Access, pks: list[int]) -> list[AgentSummary]:
    return _summarize(select_agents(access).filter(pk__in=pks))


def list_refusals(access: Access, agent: Agent) -> list[Refusal]:
    access.require(Permission.DEVELOP, agent.tenant.parts)
    rows = Refusal.objects.filter(key__agent=agent).select_related("key")
    return list(rows.order_by("-at", "-pk")[: activity.REFUSALS_KEPT])


def list_written_memories(access: Access, agent: Agent) -> list[DisplayedMemory]:
    """Return the memories that the agent's keys last added or changed, under any `agent_id`. The read is audited."""
    stores = Stores(access.within(agent.tenant.parts), brief=True)
    by_agent = Event.objects.filter(actor__in=[key.ref for key in agent.keys.all()], outcome=Event.Outcome.DONE)
    writes = by_agent.filter(action__in=[Action.MEMORY_ADDED, Action.MEMORY_UPDATED])
    latest = writes.order_by("-pk").values_list("memories", flat=True)[:MEMORIES_SHOWN]
    handles = list(dict.fromkeys(handle for event_handles in latest for handle in event_handles))[:MEMORIES_SHOWN]
    memories = sorted(stores.get_many(handles), key=lambda memory: memory.updated_at, reverse=True)
    if memories:
        audit_events.record(stores, Action.MEMORY_LISTED, memories, agent=agent.pk)
    return stores.show(memories)


def _summarize(agents: QuerySet[Agent]) -> list[AgentSummary]:
    activity.flush()
    last_refusal = Max("keys__refusals__at", filter=Q(keys__refusals__status__gt=Refusal.NOTICE))
    refused_at = dict(agents.annotate(last=last_refusal).values_list("pk", "last"))
    with_keys = agents.prefetch_related(Prefetch("keys", Key.objects.order_by("-pk")))
    return [AgentSummary(agent, list(agent.keys.all()), refused_at.get(agent.pk)) for agent in with_keys]


def _get_managed_agents(access: Access) -> QuerySet[Agent]:
    access.require(Permission.DEVELOP)
    agents = Agent.objects.filter(tenant__in=select_accessible_tenants(access, Permission.DEVELOP), deleted_at=None)
    return agents.select_related("tenant__parent__parent")
