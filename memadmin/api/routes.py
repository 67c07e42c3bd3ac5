"""The API's paths, in the order in which they are tried, with a view for each method."""

from functools import partial

from ninja import Router

from memadmin.api.agent import actions, explain, messages, people, records, signal_intake
from memadmin.api.mem0 import webhooks
from memadmin.api.mem0.entities import delete_entity_v1, delete_entity_v2, list_entities, profile
from memadmin.api.mem0.memory_add import add_v1, add_v3
from memadmin.api.mem0.memory_delete import batch_delete, delete_all, delete_memory
from memadmin.api.mem0.memory_detail import get_event, get_memory, history, list_changes, list_events
from memadmin.api.mem0.memory_list import list_v1, list_v2, list_v3
from memadmin.api.mem0.memory_search import search_v1, search_v2, search_v3
from memadmin.api.mem0.memory_update import batch_update, feedback, update_memory
from memadmin.api.mem0.project import get_project, ping, update_project
from memadmin.api.openapi import add_route

router = Router()
_route = partial(add_route, router)


_route("/v1/ping/", "ping", "Connect", GET=ping)
_route(
    "/api/v1/orgs/organizations/{org}/projects/{project}/", "project", "Connect", GET=get_project, PATCH=update_project
)
_route(
    "/api/v1/webhooks/projects/{project}/",
    "webhooks",
    "Webhooks",
    GET=webhooks.list_webhooks,
    POST=webhooks.create_webhook,
)
_route(
    "/api/v1/webhooks/{webhook_id}/", "webhook", "Webhooks", PUT=webhooks.update_webhook, DELETE=webhooks.delete_webhook
)
_route("/v3/memories/add/", "add_v3", "Memories", POST=add_v3)
_route("/v3/memories/search/", "search_v3", "Memories", POST=search_v3)
_route("/v3/memories/", "list_v3", "Memories", POST=list_v3)
_route("/v2/memories/search/", "search_v2", "Memories", POST=search_v2)
_route("/v2/memories/", "list_v2", "Memories", POST=list_v2)
_route("/v1/memories/search/", "search_v1", "Memories", POST=search_v1)
_route("/v1/memories/", "memories_v1", "Memories", POST=add_v1, GET=list_v1, DELETE=delete_all)
_route("/v1/batch/", "batch", "Memories", PUT=batch_update, DELETE=batch_delete)
_route("/v1/feedback/", "feedback", "Memories", POST=feedback)
_route("/v1/entities/", "entities", "Entities", GET=list_entities)
_route("/v1/entities/{entity_type}/{opaque:entity_id}/", "entity_v1", "Entities", DELETE=delete_entity_v1)
_route("/v2/entities/{entity_type}/{opaque:name}/", "entity_v2", "Entities", DELETE=delete_entity_v2, GET=profile)
_route("/v1/events/", "events", "Events", GET=list_events)
_route("/v1/event/{event_id}/", "event", "Events", GET=get_event)
_route("/v1/memories/events/", "changes", "Events", GET=list_changes)
# A memory's id can be anything, so its routes come after Mem0's others.
_route("/v1/memories/{opaque:memory_id}/history/", "history", "Memories", GET=history)
_route(
    "/v1/memories/{opaque:memory_id}/", "memory", "Memories", GET=get_memory, PUT=update_memory, DELETE=delete_memory
)

_route("/agent/v1/context/", "context", "Messages", POST=messages.context)
_route("/agent/v1/messages/", "messages", "Messages", POST=messages.receive)
_route("/agent/v1/people/{opaque:user_id}/link/", "person_link", "People", POST=people.link)
_route("/agent/v1/people/{opaque:user_id}/", "person", "People", PUT=people.put)

for name, view in actions.ACTIONS.items():
    url_name = actions.ROUTE_PREFIX + name.lower()
    _route(f"/agent/v1/actions/{name}/", url_name, "Actions", actions.ActionErrorOut, POST=view)
_route("/agent/v1/actions/{name}/", f"{actions.ROUTE_PREFIX}unknown", "Actions", POST=actions.unknown_action)

_route("/agent/v1/remember/", "remember", "Records", POST=records.remember)
_route("/agent/v1/records/{opaque:record_id}/", "record", "Records", GET=records.get_record)
_route("/agent/v1/recall/", "recall", "Records", POST=records.recall)
_route("/agent/v1/forget/", "forget", "Records", POST=records.forget)
_route("/agent/v1/signals/", "signals", "Records", POST=signal_intake.take_signals)

_route("/agent/v1/explain/", "explain", "Explanations", POST=explain.explain)
