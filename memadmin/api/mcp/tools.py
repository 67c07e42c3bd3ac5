"""MCP's tools, under the names that Mem0's server gives them. Each runs one of the API's routes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from memadmin.api.agent import records
from memadmin.api.arguments import drop_tenant_ids
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import ArgumentsIn
from memadmin.api.mem0 import (
    entities,
    memory_add,
    memory_delete,
    memory_detail,
    memory_list,
    memory_search,
    memory_update,
)
from memadmin.api.mem0.pagination import PageIn
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid

_IDS = ("user_id", "agent_id", "run_id", "app_id")
_PAGE = ("page", "page_size")
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_MESSAGE = {"type": "object", "properties": {"role": _TEXT, "content": _TEXT}, "required": ["role", "content"]}
# Plain types, since some models take no references or unions. A tool also takes every other option of its route.
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "text": _TEXT | {"description": "One fact, in a plain sentence."},
    "messages": {"type": "array", "items": _MESSAGE, "description": "A conversation, in place of `text`."},
    "user_id": _TEXT | {"description": "The person. A key that is confined to one needs none."},
    "agent_id": _TEXT,
    "run_id": _TEXT | {"description": "A session or a ticket."},
    "app_id": _TEXT,
    "metadata": {"type": "object"},
    "infer": {"type": "boolean", "description": "False stores the text exactly as it is."},
    "query": _TEXT | {"description": "What you want to know, in plain words."},
    "filters": {
        "type": "object",
        "description": 'Such as {"AND": [{"user_id": "alice"}, {"categories": {"in": ["food"]}}]}.',
    },
    "limit": {"type": "integer", "minimum": 1},
    "page": {"type": "integer", "minimum": 1},
    "page_size": {"type": "integer", "minimum": 1},
    "memory_id": _TEXT,
    "event_id": _TEXT,
    "id": _TEXT | {"description": "The record's id."},
    "class": {"type": "string", "enum": ["episodic", "semantic", "procedural", "working"]},
    "kind": _TEXT,
    "content": {"type": "object"},
    "namespace": _TEXT,
    "tags": _TEXTS,
    "classes": _TEXTS,
    "kinds": _TEXTS,
    "tags_any": _TEXTS,
    "text_contains": _TEXT,
}


@dataclass(frozen=True)
class McpTool:
    name: str
    description: str
    permission: Permission
    run: Callable[[AgentRequest], Any]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    is_destructive: bool = False

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        properties = {name: _ARGUMENTS[name] for name in (*self.required, *self.optional)}
        return {"type": "object", "properties": properties, "required": list(self.required)}


def list_tools(access: Access) -> list[McpTool]:
    return [tool for tool in TOOLS.values() if access.allows(tool.permission)]


def run_tool(request: AgentRequest, tool: McpTool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Run a tool. Models send null for what they leave out. A bulk delete refuses that, as it could be an unset id."""
    request.access.require(tool.permission)
    sent = {
        name: value
        for name, value in arguments.items()
        if value is not None or tool.run in (_delete_all, _delete_entity)
    }
    request.arguments = drop_tenant_ids(sent, request.tenant)
    return tool.run(request)


def _route(view: Callable[..., Any], schema: type[ArgumentsIn], *path: str) -> Callable[[AgentRequest], Any]:
    """Return what runs a route, with the arguments that are named in `path` as the parts of its path."""

    def run(request: AgentRequest) -> Any:
        parts = [_take_id(request, name) for name in path]
        return view(request, *parts, schema.from_request(request))

    return run


def _take_id(request: AgentRequest, name: str) -> str:
    if name not in request.arguments:
        raise Invalid(f"`{name}` is missing.", field=name)
    return validation.clean_id(request.arguments.pop(name), name)


def _add(request: AgentRequest) -> Any:
    text = request.arguments.pop("text", None)
    if bool(text) == bool(request.arguments.get("messages")):
        raise Invalid("Send either `text` or `messages`.", field="text")
    if text:
        request.arguments["messages"] = validation.clean_text(text, "text")
    return memory_add.add_v3(request, memory_add.AddIn.from_request(request))


def _delete_all(request: AgentRequest) -> Any:
    if request.access.confinement and not request.arguments:
        request.arguments = {"user_id": request.key.user_id}
    return memory_delete.delete_all(request, memory_delete.DeleteAllIn.from_request(request))


def _delete_entity(request: AgentRequest) -> Any:
    named = [name for name in _IDS[:3] if name in request.arguments] or [
        name for name in _IDS if name in request.arguments
    ]
    if len(named) != 1:
        raise Invalid("Name one entity, with `user_id`, `agent_id`, `run_id` or `app_id`.", code="no_scope")
    name = _take_id(request, named[0])
    return entities.delete_entity_v2(
        request, named[0].removesuffix("_id"), name, memory_delete.DeleteIn.from_request(request)
    )


def _page(view: Callable[..., Any], schema: type[PageIn]) -> Callable[[AgentRequest], Any]:
    """Return what runs a list's route, and gives the numbers of the pages around it in place of their links."""

    def run(request: AgentRequest) -> Any:
        arguments = schema.from_request(request)
        page = view(request, arguments)
        number = arguments.page or 1
        return page | {"next": page["next"] and number + 1, "previous": page["previous"] and number - 1}

    return run


_READ, _WRITE, _DELETE = Permission.READ, Permission.WRITE, Permission.DELETE
_TOOLS = (
    McpTool(
        "add_memory",
        "Remember a fact, or what a conversation says.",
        _WRITE,
        _add,
        optional=("text", "messages", *_IDS, "metadata", "infer"),
    ),
    McpTool(
        "search_memories",
        "Find memories by meaning, best first. Say whose, with `user_id` or in `filters`.",
        _READ,
        _route(memory_search.search_v3, memory_search.SearchIn),
        required=("query",),
        optional=("filters", "user_id", "limit"),
    ),
    McpTool(
        "get_memories",
        "List memories, newest first. `next` is the number of the next page.",
        _READ,
        _page(memory_list.list_v3, memory_list.ListIn),
        optional=("filters", "user_id", *_PAGE),
    ),
    McpTool(
        "get_memory",
        "Read one memory.",
        _READ,
        _route(memory_detail.get_memory, ArgumentsIn, "memory_id"),
        required=("memory_id",),
    ),
    McpTool(
        "update_memory",
        "Change a memory's text or metadata.",
        _WRITE,
        _route(memory_update.update_memory, memory_update.UpdateIn, "memory_id"),
        required=("memory_id",),
        optional=("text", "metadata"),
        is_destructive=True,
    ),
    McpTool(
        "delete_memory",
        "Delete one memory.",
        _DELETE,
        _route(memory_delete.delete_memory, memory_delete.DeleteOneIn, "memory_id"),
        required=("memory_id",),
        is_destructive=True,
    ),
    McpTool(
        "delete_all_memories",
        "Delete all the memories that have these ids. Leave out the ids that you do not mean.",
        _DELETE,
        _delete_all,
        optional=_IDS,
        is_destructive=True,
    ),
    McpTool(
        "delete_entities",
        "Delete one user, agent, run or app, with all its memories.",
        _DELETE,
        _delete_entity,
        optional=_IDS,
        is_destructive=True,
    ),
    McpTool(
        "list_entities",
        "List the users, agents, runs and apps that have memories.",
        _READ,
        _page(entities.list_entities, PageIn),
        optional=_PAGE,
    ),
    McpTool(
        "list_events",
        "List recent adds and bulk deletes, with their status.",
        _READ,
        _page(memory_detail.list_events, PageIn),
        optional=_PAGE,
    ),
    McpTool(
        "get_event_status",
        "Check whether an add or a bulk delete has finished.",
        _READ,
        _route(memory_detail.get_event, ArgumentsIn, "event_id"),
        required=("event_id",),
    ),
    McpTool(
        "remember",
        "Store a structured record. The same `id` again replaces it.",
        _WRITE,
        _route(records.remember, records.RememberIn),
        optional=("text", "content", "id", "class", "kind", "tags", "user_id", "namespace"),
    ),
    McpTool(
        "recall",
        "Find structured records, by meaning or by their fields.",
        _READ,
        _route(records.recall, records.RecallIn),
        optional=("query", "classes", "kinds", "tags_any", "text_contains", "user_id", "limit", "namespace"),
    ),
    McpTool(
        "forget",
        "Delete a structured record.",
        _DELETE,
        _route(records.forget, records.ForgetIn),
        required=("id",),
        optional=("namespace",),
        is_destructive=True,
    ),
)
TOOLS = {tool.name: tool for tool in _TOOLS}
