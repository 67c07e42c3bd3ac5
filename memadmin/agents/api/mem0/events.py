"""Reads the receipts of adds and bulk deletes."""

from django.http import HttpResponse
from ninja import Query

from memadmin.agents import events, reads
from memadmin.agents.api.guard import AgentRequest
from memadmin.agents.api.inputs import Arguments
from memadmin.agents.api.mem0 import render
from memadmin.agents.api.mem0.paging import Paged


def list_events(request: AgentRequest, paged: Query[Paged]) -> HttpResponse:
    """A page of recent adds and bulk deletes, newest first."""
    window = paged.window()
    found, count = events.list_events(request.access, limit=window.size, offset=window.offset, app_id=paged.app_id)
    request.seen.update(reads.subjects(outcome.memory for event in found for outcome in event.outcomes))
    return render.reply(window.page(request, [render.event(event) for event in found], count))


def get_event(request: AgentRequest, event_id: str, where: Query[Arguments]) -> HttpResponse:
    """The event whose id an add or a bulk delete answered with."""
    event = events.get_event(request.access, event_id, app_id=where.app_id)
    request.seen.update(reads.subjects(outcome.memory for outcome in event.outcomes))
    return render.reply(render.event(event))
