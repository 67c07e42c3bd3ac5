"""Lists and deletes users, agents, apps and runs."""

from collections import Counter
from typing import NoReturn

from django.http import HttpResponse
from ninja import Query

from memadmin.agents import entities, events, resets
from memadmin.agents.models import Call
from memadmin.api.auth import AgentRequest
from memadmin.api.errors import NotOffered
from memadmin.api.mem0 import schemas, serializers
from memadmin.api.mem0.memory_delete import Deletion
from memadmin.api.mem0.pagination import UNPAGED, Paged
from memadmin.core.validation import clean_id


def list_entities(request: AgentRequest, paged: Query[Paged]) -> HttpResponse:
    """Every user, agent, app and run that has a memory."""
    # The clients' `reset()` deletes the first page and reports success, so by default that page is large.
    window, found = paged.window(UNPAGED), entities.list_entities(request.access, app_id=paged.app_id)
    if found and not window.offset:
        resets.note_listing(request.key, request.started_at, first_entity=found[0].id)
    page = found[window.offset :][: window.size]
    request.seen.update(person for each in page for person in each.people)
    shown = [serializers.entity(each, owner=request.tenant.org.slug) for each in page]
    totals = Counter(each.type for each in found)
    return serializers.reply(
        schemas.Entities(
            **window.page(request, shown, len(found)),
            total_users=totals["user"],
            total_agents=totals["agent"],
            total_apps=totals["app"],
            total_runs=totals["run"],
        )
    )


def delete_entity_v2(request: AgentRequest, entity_type: str, name: str, deletion: Query[Deletion]) -> HttpResponse:
    """Move all of an entity's memories to the trash. Any entity but a user needs `allow_wipe`."""
    app_id = deletion.app_id
    name = clean_id(name, "name")
    entity = entities.compute_id(request.tenant.project.pk, entity_type, name)
    resets.require_no_reset(request.key, request.started_at, entity=entity)
    tally = entities.delete_entity(request.access, entity_type, name, app_id=app_id)
    resets.note_delete(request.key, request.started_at, entity=entity)
    call = events.record_delete(
        request.tenant, Call.Kind.DELETE_USER, tally, app_id=app_id, started_at=request.started_at
    )
    return serializers.reply(serializers.deleted(call))


def delete_entity_v1(
    request: AgentRequest, entity_type: str, entity_id: str, deletion: Query[Deletion]
) -> HttpResponse:
    """As in v2, by the `id` that the list of entities gives. Anything else is taken as a name."""
    name = entities.name_of(request.access, entity_type, entity_id.strip()) or entity_id
    return delete_entity_v2(request, entity_type, name, deletion)


def profile(request: AgentRequest, entity_type: str, name: str) -> NoReturn:
    """Mem0's profiles lie below an entity's path."""
    raise NotOffered
