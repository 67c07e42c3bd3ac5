"""Reads one memory, and what has happened to memories."""

from django.http import HttpResponse
from ninja import Query

from memadmin.agents import entities, reads
from memadmin.agents.api.errors import NotOffered
from memadmin.agents.api.guard import AgentRequest
from memadmin.agents.api.inputs import Arguments
from memadmin.agents.api.mem0 import render
from memadmin.agents.api.mem0.paging import Paged
from memadmin.core.errors import NotFound
from memadmin.memories import serving


def get_memory(request: AgentRequest, memory_id: str, where: Query[Arguments]) -> HttpResponse:
    """One memory, even if it has expired."""
    try:
        memory = serving.get(request.access, memory_id, app_id=where.app_id)
    except NotFound:
        # Mem0 also has `/v1/memories/{entity_type}/{entity_id}/`, which looks like an id with a slash in it.
        if memory_id.startswith(tuple(f"{entity_type}/" for entity_type in entities.TYPES)):
            raise NotOffered from None
        raise
    request.seen.update(reads.subjects([memory]))
    return render.reply(render.detail(memory))


def history(request: AgentRequest, memory_id: str, where: Query[Arguments]) -> HttpResponse:
    """A memory's changes, oldest first. A deleted memory has them for as long as it is in the trash."""
    memory, versions = serving.versions(request.access, memory_id, app_id=where.app_id)
    request.seen.update(reads.subjects([memory]))
    if entries := serving.own_history(request.access, memory):
        return render.reply([render.own_change(memory, entry, place) for place, entry in enumerate(entries)])
    return render.reply([render.change(memory, version) for version in versions])


def list_changes(request: AgentRequest, paged: Query[Paged]) -> HttpResponse:
    """A page of the changes to all memories, newest first."""
    window = paged.window()
    changes, count = serving.changes(request.access, limit=window.size, offset=window.offset, app_id=paged.app_id)
    request.seen.update(reads.subjects(memory for memory, _ in changes))
    return render.reply(window.page(request, [render.change(*change) for change in changes], count))
