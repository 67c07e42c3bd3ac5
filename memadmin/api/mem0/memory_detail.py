"""Reads one memory, and what has happened to memories: their changes, and the receipts of adds and bulk deletes."""

from ninja import Query

from memadmin.agents import entities, events
from memadmin.api.auth import AgentRequest, note_read
from memadmin.api.errors import NotOffered
from memadmin.api.inputs import ArgumentsIn
from memadmin.api.mem0 import schemas, serializers
from memadmin.api.mem0.pagination import PageIn
from memadmin.core.errors import NotFound
from memadmin.memories import agent_memories


def get_memory(request: AgentRequest, memory_id: str, arguments: Query[ArgumentsIn]) -> schemas.MemoryOut:
    """One memory, even if it has expired."""
    try:
        memory = agent_memories.get(request.access, memory_id, app_id=arguments.app_id)
    except NotFound:
        # Mem0 also has `/v1/memories/{entity_type}/{entity_id}/`, which looks like an id with a slash in it.
        if memory_id.startswith(tuple(f"{entity_type}/" for entity_type in entities.ENTITY_TYPES)):
            raise NotOffered from None
        raise
    note_read(request, [memory])
    return serializers.dump_detail(memory)


def history(request: AgentRequest, memory_id: str, arguments: Query[ArgumentsIn]) -> list[schemas.ChangeOut]:
    """A memory's changes, oldest first. A deleted memory has them for as long as it is in the trash."""
    memory, versions = agent_memories.get_with_versions(request.access, memory_id, app_id=arguments.app_id)
    note_read(request, [memory])
    entries = agent_memories.read_backend_history(request.access, memory)
    if entries:
        return [serializers.dump_mem0_change(memory, entry, index) for index, entry in enumerate(entries)]
    return [serializers.dump_change(memory, version) for version in versions]


def list_changes(request: AgentRequest, paged: Query[PageIn]) -> schemas.PageOut[schemas.ChangeOut]:
    """A page of the changes to all memories, newest first."""
    window = paged.get_window()
    changes, count = agent_memories.list_changes(
        request.access, limit=window.size, offset=window.offset, app_id=paged.app_id
    )
    note_read(request, (memory for memory, _ in changes))
    return window.build_page(request, [serializers.dump_change(*change) for change in changes], count)


def list_events(request: AgentRequest, paged: Query[PageIn]) -> schemas.PageOut[schemas.EventOut]:
    """A page of recent adds and bulk deletes, newest first."""
    window = paged.get_window()
    found, count = events.list_events(request.access, limit=window.size, offset=window.offset, app_id=paged.app_id)
    note_read(request, (outcome.memory for event in found for outcome in event.outcomes))
    return window.build_page(request, [serializers.dump_event(event) for event in found], count)


def get_event(request: AgentRequest, event_id: str, arguments: Query[ArgumentsIn]) -> schemas.EventOut:
    """The event whose id an add or a bulk delete answered with."""
    event = events.get_event(request.access, event_id, app_id=arguments.app_id)
    note_read(request, (outcome.memory for outcome in event.outcomes))
    return serializers.dump_event(event)
