"""Where an agent's records go when a request names no namespace."""

from memadmin.agents.models import Agent
from memadmin.agents.profiles.default_scope import Sender, get_agent_id


def get_namespace(agent: Agent, named: str | None = None, *, agent_id: str | None = None) -> str:
    """Return a record's namespace. `named` and `agent_id` are what the request gave, if anything."""
    if named:
        return named
    if agent.namespace_mode == Agent.NamespaceMode.SHARED:
        return f"shared:{agent.shared_namespace.strip() or 'default'}"
    return f"agent:{get_agent_id(agent, Sender(agent_id=agent_id))}"


def get_placement_fields(
    agent: Agent, *, namespace: str | None, agent_id: str | None, user_id: str | None
) -> dict[str, str]:
    """Return the fields that say where a record goes, who wrote it, and whom it came from."""
    subject = user_id or agent.user_id
    return {
        "namespace": get_namespace(agent, namespace, agent_id=agent_id),
        "agent_id": get_agent_id(agent, Sender(agent_id=agent_id)),
        **({"subject": subject} if subject else {}),
    }
