"""The API's paths, in the order in which they are tried, with a view for each method."""

from functools import wraps
from typing import Any, NoReturn

from django.http import HttpRequest, JsonResponse
from ninja import Router

from memadmin.api.agent import actions, explain, messages, people, records, signal_intake
from memadmin.api.auth import JsonView
from memadmin.api.errors import ErrorOut
from memadmin.api.mem0 import (
    entities,
    memory_add,
    memory_delete,
    memory_detail,
    memory_list,
    memory_search,
    memory_update,
    project,
)

router = Router()


def _route(path: str, name: str, tag: str, error: Any = ErrorOut, /, **views: JsonView) -> None:
    """Add a view for each method. Its return type is what the OpenAPI page shows, and `NoReturn` leaves it out."""
    for method, view in views.items():
        schema = view.__annotations__["return"]
        documented = schema is not NoReturn
        router.add_api_operation(
            path,
            [method],
            _answer_as_json(view),
            response={200: schema if documented else None, frozenset({400, 401, 403}): error},
            url_name=name,
            tags=[tag],
            include_in_schema=documented,
        )


def _answer_as_json(view: JsonView) -> JsonView:
    """Send the view's value as it is. Ninja would validate it, and drop or demand fields that a caller may choose."""

    @wraps(view)
    def json_view(request: HttpRequest, **arguments: Any) -> JsonResponse:
        return JsonResponse(view(request, **arguments), safe=False, json_dumps_params={"ensure_ascii": False})

    return json_view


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
_route("/v1/events/", "events", "Events", GET=memory_detail.list_events)
_route("/v1/event/{event_id}/", "event", "Events", GET=memory_detail.get_event)
_route("/v1/memories/events/", "changes", "Events", GET=memory_detail.list_changes)
# A memory's id can be anything, so its routes come after Mem0's others.
_route("/v1/memories/{opaque:memory_id}/history/", "history", "Memories", GET=memory_detail.history)
_route(
    "/v1/memories/{opaque:memory_id}/",
    "memory",
    "Memories",
    GET=memory_detail.get_memory,
    PUT=memory_update.update_memory,
    DELETE=memory_delete.delete_memory,
)

_route("/agent/v1/context/", "context", "Messages", POST=messages.context)
_route("/agent/v1/messages/", "messages", "Messages", POST=messages.receive)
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
