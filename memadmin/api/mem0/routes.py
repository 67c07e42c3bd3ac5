"""Mem0's paths, in the order in which they are tried: a memory's id can be anything, so its routes come last."""

from functools import partial

from ninja import Router

from memadmin.api.mem0 import (
    entities,
    events,
    memory_add,
    memory_delete,
    memory_detail,
    memory_list,
    memory_search,
    memory_update,
    project,
)
from memadmin.api.operations import add_route

router = Router()
_route = partial(add_route, router)


_route("/v1/ping/", "ping", "Connect", GET=project.ping)
_route(
    "/api/v1/orgs/organizations/{org}/projects/{project}/",
    "project",
    "Connect",
    GET=project.get_project,
    PATCH=project.update_project,
)
_route("/v3/memories/add/", "add_v3", "Memories", POST=memory_add.add_v3)
_route("/v3/memories/search/", "search_v3", "Memories", POST=memory_search.search_v3)
_route("/v3/memories/", "list_v3", "Memories", POST=memory_list.list_v3)
_route("/v2/memories/search/", "search_v2", "Memories", POST=memory_search.search_v2)
_route("/v2/memories/", "list_v2", "Memories", POST=memory_list.list_v2)
_route("/v1/memories/search/", "search_v1", "Memories", POST=memory_search.search_v1)
_route(
    "/v1/memories/",
    "memories_v1",
    "Memories",
    POST=memory_add.add_v1,
    GET=memory_list.list_v1,
    DELETE=memory_delete.delete_all,
)
_route("/v1/batch/", "batch", "Memories", PUT=memory_update.batch_update, DELETE=memory_delete.batch_delete)
_route("/v1/feedback/", "feedback", "Memories", POST=memory_update.feedback)
_route("/v1/entities/", "entities", "Entities", GET=entities.list_entities)
_route("/v1/entities/{entity_type}/{opaque:entity_id}/", "entity_v1", "Entities", DELETE=entities.delete_entity_v1)
_route(
    "/v2/entities/{entity_type}/{opaque:name}/",
    "entity_v2",
    "Entities",
    DELETE=entities.delete_entity_v2,
    GET=entities.profile,
)
_route("/v1/events/", "events", "Events", GET=events.list_events)
_route("/v1/event/{event_id}/", "event", "Events", GET=events.get_event)
_route("/v1/memories/events/", "changes", "Events", GET=memory_detail.list_changes)
_route("/v1/memories/{opaque:memory_id}/history/", "history", "Memories", GET=memory_detail.history)
_route(
    "/v1/memories/{opaque:memory_id}/",
    "memory",
    "Memories",
    GET=memory_detail.get_memory,
    PUT=memory_update.update_memory,
    DELETE=memory_delete.delete_memory,
)
