"""Mem0's paths, in the order in which they are tried: a memory's id can be anything, so its routes come last."""

from functools import partial

from ninja import Router

from memadmin.agents.api.mem0 import (
    adding,
    changing,
    deleting,
    entities,
    events,
    listing,
    ping,
    project,
    reading,
    searching,
)
from memadmin.agents.api.mem0 import shapes as out
from memadmin.agents.api.operations import add_route

router = Router()
_route = partial(add_route, router)

_Listed = list[out.Memory] | out.Wrapped[out.Memory] | out.Page[out.Memory]
_Found = list[out.Hit] | out.Wrapped[out.Hit]

_route("/v1/ping/", "ping", "Connect", GET=(ping.ping, out.Ping))
_route(
    "/api/v1/orgs/organizations/{org}/projects/{project}/",
    "project",
    "Connect",
    GET=(project.get_project, out.Project),
    PATCH=(project.update_project, out.Done),
)
_route("/v3/memories/add/", "add_v3", "Memories", POST=(adding.add_v3, out.Added))
_route("/v3/memories/search/", "search_v3", "Memories", POST=(searching.search_v3, out.Wrapped[out.Hit]))
_route("/v3/memories/", "list_v3", "Memories", POST=(listing.list_v3, out.Page[out.Memory]))
_route("/v2/memories/search/", "search_v2", "Memories", POST=(searching.search_v2, _Found))
_route("/v2/memories/", "list_v2", "Memories", POST=(listing.list_v2, _Listed))
_route("/v1/memories/search/", "search_v1", "Memories", POST=(searching.search_v1, _Found))
_route(
    "/v1/memories/",
    "memories_v1",
    "Memories",
    POST=(adding.add_v1, list[out.Receipt] | out.Wrapped[out.Receipt]),
    GET=(listing.list_v1, _Listed),
    DELETE=(deleting.delete_all, out.Deleted),
)
_route(
    "/v1/batch/", "batch", "Memories", PUT=(changing.batch_update, out.Done), DELETE=(deleting.batch_delete, out.Done)
)
_route("/v1/feedback/", "feedback", "Memories", POST=(changing.feedback, out.Feedback))
_route("/v1/entities/", "entities", "Entities", GET=(entities.list_entities, out.Entities))
_route(
    "/v1/entities/{entity_type}/{opaque:entity_id}/",
    "entity_v1",
    "Entities",
    DELETE=(entities.delete_entity_v1, out.Deleted),
)
_route(
    "/v2/entities/{entity_type}/{opaque:name}/",
    "entity_v2",
    "Entities",
    DELETE=(entities.delete_entity_v2, out.Deleted),
    GET=(entities.profile, None),
)
_route("/v1/events/", "events", "Events", GET=(events.list_events, out.Page[out.Event]))
_route("/v1/event/{event_id}/", "event", "Events", GET=(events.get_event, out.Event))
_route("/v1/memories/events/", "changes", "Events", GET=(reading.list_changes, out.Page[out.Change]))
_route("/v1/memories/{opaque:memory_id}/history/", "history", "Memories", GET=(reading.history, list[out.Change]))
_route(
    "/v1/memories/{opaque:memory_id}/",
    "memory",
    "Memories",
    GET=(reading.get_memory, out.Memory),
    PUT=(changing.update_memory, out.Memory),
    DELETE=(deleting.delete_memory, out.Done),
)
