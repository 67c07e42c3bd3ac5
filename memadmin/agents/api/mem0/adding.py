"""Adds memories."""

from datetime import date, datetime
from functools import partial
from typing import Annotated, Any

from django.http import HttpResponse
from pydantic import ConfigDict, Field, SkipValidation, WithJsonSchema

from memadmin.agents import capture, defaults, events
from memadmin.agents.api.filters import parse_filters
from memadmin.agents.api.guard import AgentRequest
from memadmin.agents.api.inputs import Arguments, Id, Metadata, Names, SpelledObject, cleaned
from memadmin.agents.api.mem0 import render, shapes
from memadmin.agents.extraction import drawing
from memadmin.agents.models import Call
from memadmin.agents.turns import ROLES, Turn, clean_turns
from memadmin.backends.filters import And, Condition, Op
from memadmin.core import limits, times, values
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories.scoping import OWNERS
from memadmin.tenants.models import Tenant

_MESSAGE = {
    "type": "object",
    "properties": {"role": {"enum": list(ROLES)}, "content": {"type": "string"}, "name": {"type": "string"}},
    "required": ["content"],
}
_MESSAGES = WithJsonSchema({"anyOf": [{"type": "array", "items": _MESSAGE}, _MESSAGE, {"type": "string"}]})


def _clean_facts(value: object, field: str) -> list[str]:
    if not isinstance(value, list):
        raise Invalid(f"`{field}` must be a list of texts.", field=field)
    if len(value) > limits.ITEMS:
        raise TooLarge(f"`{field}` is over the limit of {limits.ITEMS:,} items.", field=field)
    return [values.clean_text(fact, f"{field}[{place}]") for place, fact in enumerate(value)]


class Add(Arguments):
    messages: Annotated[SkipValidation[Any], _MESSAGES]
    user_id: Id | None = None
    agent_id: Id | None = None
    run_id: Id | None = None
    filters: SpelledObject | None = Field(None, description="Another place for the four ids, and for nothing else.")
    infer: bool | None = Field(True, description="False also stores what the assistant said to a person.")
    deduced_memories: Annotated[list[str] | None, cleaned(_clean_facts)] = Field(
        None, description="With `infer: false`, the facts to store in place of the messages, one memory for each."
    )
    async_mode: bool | None = Field(True, description="False waits for facts that are drawn in the background.")
    metadata: Metadata | None = None
    categories: Names | None = None
    timestamp: Annotated[datetime | None, cleaned(times.clean_time)] = Field(None, description="Sets `created_at`.")
    expiration_date: Annotated[date | None, cleaned(times.clean_date)] = None
    immutable: bool | None = False
    output_format: str | None = Field(None, description="`v1.1` wraps a bare array as `results`.")

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"messages": [{"role": "user", "content": "I am vegetarian"}], "user_id": "alice"}]
        }
    )

    def turns(self) -> list[Turn]:
        if not self.deduced_memories:
            return clean_turns(self.messages, "messages")
        if self.infer is not False:
            raise Invalid("`deduced_memories` are stored as they are, so send `infer: false`.", field="infer")
        return [Turn("user", fact) for fact in self.deduced_memories]

    def row(self, tenant: Tenant) -> dict[str, Any]:
        """What goes on every memory, named as in an export."""
        row = {
            name: getattr(self, name) for name in (*OWNERS, "metadata", "categories", "expiration_date", "immutable")
        }
        where = parse_filters(tenant, self.filters or {})
        for part in where.items if isinstance(where, And) else [where]:
            if not (isinstance(part, Condition) and part.field in OWNERS and part.op is Op.IN and len(part.value) == 1):
                raise Invalid("On an add, `filters` can only give one value for each id.", field="filters")
            if row[part.field] not in (None, part.value[0]):
                raise Invalid(f"`{part.field}` is given twice, with different values.", field=part.field)
            row[part.field] = part.value[0]
        return {str(name): value for name, value in row.items()} | {"created_at": self.timestamp}


def add_v3(request: AgentRequest, add: Add) -> HttpResponse:
    """Store what a conversation says. Unless the status is PENDING, it is searchable when this answers."""
    status, results = _add(request, add)
    return render.reply(shapes.Added(**status, results=results))


def add_v1(request: AgentRequest, add: Add) -> HttpResponse:
    """Store what a conversation says, and answer with an item for each memory."""
    status, results = _add(request, add)
    receipts = [shapes.Receipt(**result, **status) for result in results]
    return render.array([status] if status["status"] == "PENDING" else receipts, add.output_format)


def _add(request: AgentRequest, add: Add) -> tuple[shapes.Status, list[shapes.Result]]:
    turns = add.turns()
    row = defaults.fill_row(request.key.agent, request.sender, add.row(request.tenant))
    own_apps = (add.app_id, request.tenant.app_id or add.app_id)
    if request.sender and request.sender.typed_arguments and row["app_id"] not in own_apps:
        raise defaults.out_of_scope("app_id")  # It came in `filters`.
    wait = add.async_mode is False
    if add.infer is not False and (sent := capture.hand_to_mem0(request.access, request.tenant, turns, row, wait=wait)):
        event = events.record_pending(request.access, sent, started_at=request.started_at)
        return render.status(event.call), [render.result(outcome) for outcome in event.outcomes]
    if add.infer is not False and (
        call := drawing.begin(request.key, turns, row, wait=wait, started_at=request.started_at)
    ):
        return render.status(call), [render.result(each) for each in events.event_of(request.access, call).outcomes]
    call = Call(started_at=request.started_at)
    receipt = partial(events.record_add, call, request.tenant)
    outcomes = capture.remember(request.access, request.tenant, turns, row, infer=add.infer is not False, then=receipt)
    return render.status(call), [render.result(outcome) for outcome in outcomes]
