"""Lists and deletes users, agents, apps and runs."""

from collections import Counter
from typing import NoReturn

from ninja import Query

from memadmin.agents import entities
from memadmin.agents.models import Call
from memadmin.api.auth import AgentRequest
from memadmin.api.errors import NotOffered
from memadmin.api.mem0 import serializers
from memadmin.api.mem0.memory_delete import DeleteIn, record_bulk_delete
from memadmin.api.mem0.pagination import UNPAGED, PageIn
from memadmin.api.mem0.schemas import BulkDeleteOut, EntitiesOut
from memadmin.core.validation import clean_id


def list_entities(request: AgentRequest, paged: Query[PageIn]) -> EntitiesOut:
    """Every user, agent, app and run that has a memory."""
    # The clients' `reset()` deletes the first page and reports success, so by default that page is large.
    window = paged.get_window(UNPAGED)
    found = entities.list_entities(request.access, app_id=paged.app_id)
    if found and not window.offset:
        entities.record_listing(request.key, request.started_at, first_entity=found[0].id)
    page = found[window.offset :][: window.size]
    request.seen.update(person for entity in page for person in entity.people)
    results = [serializers.dump_entity(entity, owner=request.tenant.org.slug) for entity in page]
    totals = Counter(entity.type for entity in found)
    return EntitiesOut(
        **window.build_page(request, results, len(found)),
        total_users=totals["user"],
        total_agents=totals["agent"],
        total_apps=totals["app"],
        total_runs=totals["run"],
    )


def delete_entity_v2(request: AgentRequest, entity_type: str, name: str, deletion: Query[DeleteIn]) -> BulkDeleteOut:
    """Move all of an entity's memories to the trash. Any entity but a user needs `allow_wipe`."""
    name = clean_id(name, "name")
    entity_id = entities.compute_entity_id(request.tenant.project.pk, entity_type, name)
    entities.require_no_reset(request.key, request.started_at, entity=entity_id)
    counts = entities.delete_entity(request.access, entity_type, name, app_id=deletion.app_id)
    entities.record_entity_delete(request.key, request.started_at, entity=entity_id)
    return record_bulk_delete(request, Call.Kind.DELETE_USER, counts, deletion.app_id)


def delete_entity_v1(
    request: AgentRequest, entity_type: str, entity_id: str, deletion: Query[DeleteIn]
) -> BulkDeleteOut:
    """As in v2, by the `id` that the list of entities gives. Anything else is taken as a name."""
    name = entities.find_entity_name(request.access, entity_type, entity_id.strip()) or entity_id
    return delete_entity_v2(request, entity_type, name, deletion)


def profile(request: AgentRequest, entity_type: str, name: str) -> NoReturn:
    """Refuse Mem0's profile routes, which lie below an entity's path."""
    raise NotOffered
