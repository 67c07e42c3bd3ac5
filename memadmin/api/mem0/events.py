"""Reads the receipts of adds and bulk deletes."""

from django.http import HttpResponse
from ninja import Query

from memadmin.agents import events
from memadmin.agents.usage import daily_reads
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import Arguments
from memadmin.api.mem0 import serializers
from memadmin.api.mem0.pagination import Paged


def list_events(request: AgentRequest, paged: Query[Paged]) -> HttpResponse:
    """A page of recent adds and bulk deletes, newest first."""
    window = paged.window()
    found, count = events.list_events(request.access, limit=window.size, offset=window.offset, app_id=paged.app_id)
    request.seen.update(daily_reads.subjects(outcome.memory for event in found for outcome in event.outcomes))
    return serializers.reply(window.page(request, [serializers.event(event) for event in found], count))


def get_event(request: AgentRequest, event_id: str, where: Query[Arguments]) -> HttpResponse:
    """The event whose id an add or a bulk delete answered with."""
    event = events.get_event(request.access, event_id, app_id=where.app_id)
    request.seen.update(daily_reads.subjects(outcome.memory for outcome in event.outcomes))
    return serializers.reply(serializers.event(event))
