"""Reads one memory, and what has happened to memories."""

from django.http import HttpResponse
from ninja import Query

from memadmin.agents import entities
from memadmin.agents.usage import daily_reads
from memadmin.api.auth import AgentRequest
from memadmin.api.errors import NotOffered
from memadmin.api.inputs import Arguments
from memadmin.api.mem0 import serializers
from memadmin.api.mem0.pagination import Paged
from memadmin.core.errors import NotFound
from memadmin.memories import agent_memories


def get_memory(request: AgentRequest, memory_id: str, where: Query[Arguments]) -> HttpResponse:
    """One memory, even if it has expired."""
    try:
        memory = agent_memories.get(request.access, memory_id, app_id=where.app_id)
    except NotFound:
        # Mem0 also has `/v1/memories/{entity_type}/{entity_id}/`, which looks like an id with a slash in it.
        if memory_id.startswith(tuple(f"{entity_type}/" for entity_type in entities.TYPES)):
            raise NotOffered from None
        raise
    request.seen.update(daily_reads.subjects([memory]))
    return serializers.reply(serializers.detail(memory))


def history(request: AgentRequest, memory_id: str, where: Query[Arguments]) -> HttpResponse:
    """A memory's changes, oldest first. A deleted memory has them for as long as it is in the trash."""
    memory, versions = agent_memories.versions(request.access, memory_id, app_id=where.app_id)
    request.seen.update(daily_reads.subjects([memory]))
    if entries := agent_memories.own_history(request.access, memory):
        return serializers.reply([serializers.own_change(memory, entry, place) for place, entry in enumerate(entries)])
    return serializers.reply([serializers.change(memory, version) for version in versions])


def list_changes(request: AgentRequest, paged: Query[Paged]) -> HttpResponse:
    """A page of the changes to all memories, newest first."""
    window = paged.window()
    changes, count = agent_memories.changes(
        request.access, limit=window.size, offset=window.offset, app_id=paged.app_id
    )
    request.seen.update(daily_reads.subjects(memory for memory, _ in changes))
    return serializers.reply(window.page(request, [serializers.change(*change) for change in changes], count))
