"""Reads the receipts of adds and bulk deletes."""

from ninja import Query

from memadmin.agents import events
from memadmin.api.auth import AgentRequest, note_read
from memadmin.api.inputs import ArgumentsIn
from memadmin.api.mem0 import schemas, serializers
from memadmin.api.mem0.pagination import PageIn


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
