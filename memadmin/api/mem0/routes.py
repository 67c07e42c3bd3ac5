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
    ping,
    project,
    schemas,
)
from memadmin.api.operations import add_route

router = Router()
_route = partial(add_route, router)

_Listed = list[schemas.Memory] | schemas.Wrapped[schemas.Memory] | schemas.Page[schemas.Memory]
_Found = list[schemas.Hit] | schemas.Wrapped[schemas.Hit]

_route("/v1/ping/", "ping", "Connect", GET=(ping.ping, schemas.Ping))
_route(
    "/api/v1/orgs/organizations/{org}/projects/{project}/",
    "project",
    "Connect",
    GET=(project.get_project, schemas.Project),
    PATCH=(project.update_project, schemas.Done),
)
_route("/v3/memories/add/", "add_v3", "Memories", POST=(memory_add.add_v3, schemas.Added))
_route("/v3/memories/search/", "search_v3", "Memories", POST=(memory_search.search_v3, schemas.Wrapped[schemas.Hit]))
_route("/v3/memories/", "list_v3", "Memories", POST=(memory_list.list_v3, schemas.Page[schemas.Memory]))
_route("/v2/memories/search/", "search_v2", "Memories", POST=(memory_search.search_v2, _Found))
_route("/v2/memories/", "list_v2", "Memories", POST=(memory_list.list_v2, _Listed))
_route("/v1/memories/search/", "search_v1", "Memories", POST=(memory_search.search_v1, _Found))
_route(
    "/v1/memories/",
    "memories_v1",
    "Memories",
    POST=(memory_add.add_v1, list[schemas.Receipt] | schemas.Wrapped[schemas.Receipt]),
    GET=(memory_list.list_v1, _Listed),
    DELETE=(memory_delete.delete_all, schemas.Deleted),
)
_route(
    "/v1/batch/",
    "batch",
    "Memories",
    PUT=(memory_update.batch_update, schemas.Done),
    DELETE=(memory_delete.batch_delete, schemas.Done),
)
_route("/v1/feedback/", "feedback", "Memories", POST=(memory_update.feedback, schemas.Feedback))
_route("/v1/entities/", "entities", "Entities", GET=(entities.list_entities, schemas.Entities))
_route(
    "/v1/entities/{entity_type}/{opaque:entity_id}/",
    "entity_v1",
    "Entities",
    DELETE=(entities.delete_entity_v1, schemas.Deleted),
)
_route(
    "/v2/entities/{entity_type}/{opaque:name}/",
    "entity_v2",
    "Entities",
    DELETE=(entities.delete_entity_v2, schemas.Deleted),
    GET=(entities.profile, None),
)
_route("/v1/events/", "events", "Events", GET=(events.list_events, schemas.Page[schemas.Event]))
_route("/v1/event/{event_id}/", "event", "Events", GET=(events.get_event, schemas.Event))
_route("/v1/memories/events/", "changes", "Events", GET=(memory_detail.list_changes, schemas.Page[schemas.Change]))
_route(
    "/v1/memories/{opaque:memory_id}/history/", "history", "Memories", GET=(memory_detail.history, list[schemas.Change])
)
_route(
    "/v1/memories/{opaque:memory_id}/",
    "memory",
    "Memories",
    GET=(memory_detail.get_memory, schemas.Memory),
    PUT=(memory_update.update_memory, schemas.Memory),
    DELETE=(memory_delete.delete_memory, schemas.Done),
)
