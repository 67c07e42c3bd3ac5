"""Deletes an agent. Its row stays, so that the audit log can name its keys and staff can undo its runs."""

from django.utils import timezone

from memadmin.agents.extraction.models import Extraction
from memadmin.agents.keys.api_keys import revoke_key
from memadmin.agents.models import Agent
from memadmin.agents.overview import lock_agent
from memadmin.core.access import Access
from memadmin.core.errors import Invalid
from memadmin.trail import chains
from memadmin.trail.actions import Action


def delete_agent(access: Access, agent_id: int, *, typed: str) -> None:
    """Revoke every key of an agent, and free its name. What it stored stays. There is no way back."""
    with lock_agent(access, agent_id) as agent:
        if typed.split() != agent.name.split():
            raise Invalid(f"Type “{agent.name}” exactly, to delete it.", field="typed")
        for key in agent.keys.filter(revoked_at=None).order_by("pk"):
            revoke_key(access, key.prefix)
        agent.deleted_at = timezone.now()
        agent.save(update_fields=["deleted_at"])
        chains.append_event(agent.tenant.chain, access.actor, Action.AGENT_DELETED, agent=agent.pk)


def count_unfinished_adds(agent: Agent) -> int:
    """Count the agent's adds that the extractor has yet to finish, which stop when their key is revoked."""
    ended = (Extraction.State.DONE, Extraction.State.FAILED)
    return Extraction.objects.filter(key__agent=agent, key__revoked_at=None).exclude(state__in=ended).count()
