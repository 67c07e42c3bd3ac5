"""The six actions of ElizaOS's Mem0 plugin. Each fills in what a message leaves out, and runs one of Mem0's routes."""

import json
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import wraps
from typing import Any, Generic, Literal, NoReturn, TypeVar

from django.http import HttpRequest, HttpResponse
from pydantic import Field, SkipValidation
from typing_extensions import TypedDict

from memadmin.agents.models import Agent
from memadmin.agents.profiles import default_scope
from memadmin.api.agent.messages import ContentIn, MessageIn
from memadmin.api.arguments import check_tenant_ids
from memadmin.api.auth import AgentRequest, JsonView, View
from memadmin.api.errors import ErrorOut
from memadmin.api.inputs import ArgumentsIn, with_example
from memadmin.api.mem0.memory_add import AddIn, add_v1
from memadmin.api.mem0.memory_delete import DeleteOneIn, delete_memory
from memadmin.api.mem0.memory_detail import get_memory
from memadmin.api.mem0.memory_list import ListIn, list_v2
from memadmin.api.mem0.memory_search import SearchIn, search_v2
from memadmin.api.mem0.memory_update import UpdateIn, update_memory
from memadmin.api.mem0.schemas import EXAMPLE_ID, DoneOut, HitOut, MemoryOut, ReceiptOut, StatusOut
from memadmin.backends.filters import Filter
from memadmin.core import validation
from memadmin.core.errors import Invalid, NotFound
from memadmin.memories import agent_memories

T = TypeVar("T")

ROUTE_PREFIX = "action_"


class AddArgsIn(TypedDict, total=False):
    messages: list[dict[str, str]] | str
    metadata: dict[str, Any]
    async_mode: bool
    user_id: str
    agent_id: str
    run_id: str


class SearchArgsIn(TypedDict, total=False):
    query: str
    filters: dict[str, Any]
    limit: int


class ListArgsIn(TypedDict, total=False):
    filters: dict[str, Any]
    limit: int
    offset: int


class MemoryArgsIn(TypedDict):
    memory_id: str


class UpdateArgsIn(MemoryArgsIn, total=False):
    memory: str
    metadata: dict[str, Any]


class ActionContentIn(ContentIn, Generic[T]):
    """The arguments are the first object among the five fields after `text`, or else a JSON object in `text`.

    A person may have typed `text`, so arguments from there reach only the message's own scope.
    """

    args: SkipValidation[T | None] = None  # The type is for the OpenAPI page. Mem0's route checks them.
    params: Any = None
    parameters: Any = None
    input: Any = None
    data: Any = None

    def get_sent_arguments(self) -> dict[str, Any] | None:
        candidates = [self.args, self.params, self.parameters, self.input, self.data]
        return next((dict(candidate) for candidate in candidates if isinstance(candidate, dict)), None)

    def parse_typed_arguments(self) -> dict[str, Any]:
        try:
            typed = validation.load_json(self.text or "", "`content.text`")
        except Invalid:
            return {}
        return typed if isinstance(typed, dict) else {}


class ActionIn(MessageIn, Generic[T]):
    content: ActionContentIn[T] = Field(default_factory=ActionContentIn)


class AddActionIn(ActionIn[AddArgsIn]):
    model_config = with_example(
        user_id="alice", content={"text": "I am vegetarian", "args": {"metadata": {"topic": "food"}}}
    )


class SearchActionIn(ActionIn[SearchArgsIn]):
    model_config = with_example(user_id="alice", content={"text": "Is she vegetarian?", "args": {"limit": 3}})


class ListActionIn(ActionIn[ListArgsIn]):
    model_config = with_example(user_id="alice", content={"args": {"limit": 20, "offset": 0}})


class MemoryActionIn(ActionIn[MemoryArgsIn]):
    model_config = with_example(user_id="alice", content={"args": {"memory_id": EXAMPLE_ID}})


class UpdateActionIn(ActionIn[UpdateArgsIn]):
    model_config = with_example(user_id="alice", content={"args": {"memory_id": EXAMPLE_ID, "memory": "Is vegan"}})


class ActionDataOut(TypedDict, Generic[T]):
    response: T


class ActionOut(TypedDict, Generic[T]):
    success: Literal[True]
    data: ActionDataOut[T]


class ActionErrorOut(ErrorOut):
    success: Literal[False]


def add_action(request: AgentRequest, action: AddActionIn) -> ActionOut[list[ReceiptOut | StatusOut]]:
    """As `POST /v1/memories/`. With no `messages`, it stores the message's text as one user turn."""
    call = _build_call(request, action, text_as="messages")
    return _run_route(call, add_v1, AddIn)


def search_action(request: AgentRequest, action: SearchActionIn) -> ActionOut[list[HitOut]]:
    """As `POST /v2/memories/search/`. With no `query`, it searches with the message's text."""
    call = _build_call(request, action, text_as="query")
    return _run_route(call, search_v2, SearchIn)


def list_action(request: AgentRequest, action: ListActionIn) -> ActionOut[list[MemoryOut]]:
    """As `POST /v2/memories/`, newest first."""
    call = _build_call(request, action)
    if "page" in call.arguments:  # A page links to the next one, and no link can carry a message.
        raise Invalid("An action pages with `limit` and `offset`, not with `page`.", field="page")
    return _run_route(call, list_v2, ListIn)


def get_action(request: AgentRequest, action: MemoryActionIn) -> ActionOut[MemoryOut]:
    """As `GET /v1/memories/{memory_id}/`."""
    call = _build_call(request, action)
    return _run_route(call, get_memory, ArgumentsIn, _take_id(call, default_scope.build_read_filter))


def update_action(request: AgentRequest, action: UpdateActionIn) -> ActionOut[MemoryOut]:
    """As `PUT /v1/memories/{memory_id}/`. What is left out stays."""
    call = _build_call(request, action)
    memory_id = _take_id(call, default_scope.build_change_filter)
    return _run_route(call, update_memory, UpdateIn, memory_id)


def delete_action(request: AgentRequest, action: MemoryActionIn) -> ActionOut[DoneOut]:
    """As `DELETE /v1/memories/{memory_id}/`."""
    call = _build_call(request, action)
    memory_id = _take_id(call, default_scope.build_change_filter)
    return _run_route(call, delete_memory, DeleteOneIn, memory_id)


ACTIONS: dict[str, JsonView] = {
    "MEM0_ADD_MEMORIES": add_action,
    "MEM0_SEARCH_MEMORIES": search_action,
    "MEM0_GET_MEMORIES": list_action,
    "MEM0_GET_MEMORY": get_action,
    "MEM0_UPDATE_MEMORY": update_action,
    "MEM0_DELETE_MEMORY": delete_action,
}


def unknown_action(request: AgentRequest, name: str) -> NoReturn:
    raise NotFound(f"There is no such action. The actions are {', '.join(ACTIONS)}.", code="not_offered")


def flag_failures(guarded_view: View) -> View:
    """Add `"success": false` to every error. It wraps `guard_view`, so that a refused key gets it too."""

    @wraps(guarded_view)
    def flagged_view(request: HttpRequest, **path: str) -> HttpResponse:
        response = guarded_view(request, **path)
        if response.status_code >= Invalid.status:
            response.content = json.dumps({"success": False, **json.loads(response.content)})
        return response

    return flagged_view


def _build_call(request: AgentRequest, action: ActionIn[Any], *, text_as: str | None = None) -> AgentRequest:
    """Return the request as Mem0's route sees it: with the action's arguments for its own, and with a sender."""
    message = action.to_message()
    sent = action.content.get_sent_arguments()
    arguments = action.content.parse_typed_arguments() if sent is None else sent
    check_tenant_ids(arguments, request.tenant)
    if sent is None and arguments.get("app_id") not in (None, message.app_id or request.tenant.app_id):
        raise default_scope.out_of_scope_error("app_id")
    if message.app_id:
        if validation.clean_id(arguments.get("app_id") or message.app_id, "app_id") != message.app_id:
            raise Invalid("`app_id` is given twice, with different values.", field="app_id")
        arguments["app_id"] = message.app_id
    if text_as and arguments.get(text_as) is None:
        if not message.text.strip():
            raise Invalid(f"Send `{text_as}` among the arguments, or some text in `content.text`.", field=text_as)
        arguments[text_as] = message.text
    call = copy(request)
    call.arguments = {name: value for name, value in arguments.items() if name not in ("org_id", "project_id")}
    call.sender = replace(message.sender, typed_arguments=sent is None)
    return call


def _take_id(call: AgentRequest, scope: Callable[[Agent, default_scope.Sender], Filter]) -> str:
    """Take the memory's id out of the arguments. One that the sender typed must name a memory within `scope`."""
    memory_id = call.arguments.pop("memory_id", None)
    if memory_id is None:
        raise Invalid("`memory_id` is missing.", field="memory_id")
    memory_id = validation.clean_id(memory_id, "memory_id")
    if call.sender and call.sender.typed_arguments:
        where = scope(call.key.agent, call.sender)
        memory = agent_memories.get(call.access, memory_id, app_id=call.arguments.get("app_id"))
        agent_memories.require_within(call.access, memory, where)
    return memory_id


def _run_route(call: AgentRequest, view: JsonView, schema: type[ArgumentsIn], *path: str) -> ActionOut[Any]:
    response = view(call, *path, schema.from_request(call))
    return ActionOut(success=True, data=ActionDataOut(response=response))
