"""Takes signals: captures them as records, and runs those that ask to remember, recall or forget."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired

import pydantic
from django.http import HttpResponse
from ninja import Body
from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from typing_extensions import TypedDict

from memadmin.agents.profiles import signal_capture
from memadmin.api.agent.records import Answer, Forget, Moment, Recall, Remember
from memadmin.api.arguments import ITEMS, check_tenant_ids
from memadmin.api.auth import AgentRequest
from memadmin.api.errors import from_model
from memadmin.api.mem0 import serializers
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import Permission
from memadmin.core.errors import Forbidden, Invalid, TooLarge
from memadmin.memories import records

MOST_RECALLS = 20  # In one list, since each may answer with 1,000 records.

Call = Remember | Recall | Forget
_CALLS: dict[str, type[Call]] = {"memory.remember": Remember, "memory.recall": Recall, "memory.forget": Forget}


class Signal(BaseModel):
    """A CloudEvents-style signal. Other attributes are ignored."""

    type: str = Field(description="`memory.remember`, `memory.recall` and `memory.forget` run that route on `data`.")
    id: str | None = Field(None, description="With `source`, it tells a signal that is sent again.")
    source: str | None = None
    subject: str | None = None
    time: Moment | None = None
    data: Any = None
    user_id: str | None = Field(None, description="The person it came from, whose erasure reaches its record.")
    agent_id: str | None = None
    app_id: str | None = None
    namespace: str | None = None

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"id": "sig-1", "type": "ai.react.query", "source": "/planner", "data": {"query": "Any night trains?"}}
            ]
        }
    )


class Captured(TypedDict):
    """A `memory.*` signal adds what its route answers. With several, `results` lists each one's answer."""

    captured: list[str]
    results: NotRequired[list[dict[str, Any]]]


@dataclass(frozen=True, repr=False)
class Step:
    record: Memory | None
    call: Call | None


# The body's type describes it in the OpenAPI page. `signal_capture.parse` reads it, as it does for the dashboard.
def take_signals(request: AgentRequest, body: Body[Annotated[Signal | list[Signal], SkipValidation]]) -> HttpResponse:
    """Take one signal, or a list in order. If any is bad, none is stored."""
    steps = list(_read(request, listed=isinstance(body, list)))
    _check(request, steps)
    results, waiting = [], []
    for step in steps:
        waiting += [step.record] if step.record else []
        if step.call:
            records.keep_once(request.access, waiting)
            waiting = []
            results.append(step.call.run(request))
    records.keep_once(request.access, waiting)
    answer: Answer = {"captured": [step.record.id for step in steps if step.record]}
    answer |= {name: value for result in results for name, value in result.items()}
    return serializers.reply(answer | ({"results": results} if len(results) > 1 else {}))


def _read(request: AgentRequest, *, listed: bool) -> Iterator[Step]:
    if not listed:
        yield _step(request, request.arguments)
        return
    shared = dict(request.arguments)  # What the query says goes for every signal.
    if len(items := shared.pop(ITEMS)) > limits.ITEMS:
        raise TooLarge(f"The list is over the limit of {limits.ITEMS:,} signals.")
    for place, item in enumerate(items, start=1):
        with _at(f"Signal {place} of {len(items)}"):
            yield _step(request, shared | item if isinstance(item, dict) else item)


def _step(request: AgentRequest, sent: Any) -> Step:
    signal = signal_capture.parse(sent)
    check_tenant_ids(sent, request.tenant)
    row = signal_capture.row_for(request.key.agent, signal)
    return Step(records.draft(request.tenant, row) if row else None, _call(request, signal))


def _call(request: AgentRequest, signal: signal_capture.Signal) -> Call | None:
    if not (shape := _CALLS.get(signal.type)):
        return None
    if not isinstance(signal.data, dict | None):
        raise Invalid(f"`data` must be a JSON object in a `{signal.type}` signal.", field="data")
    data = {name: value for name, value in signal.content.items() if value is not None}
    inherited = [name for name in ("namespace", "agent_id", "app_id", "user_id") if name in shape.model_fields]
    defaults: dict[str, Any] = {name: getattr(signal, name) for name in inherited}
    if shape is Remember:
        defaults["observed_at"] = signal.time
        # With no time of its own, its id would differ each time that it is sent.
        defaults["id"] = None if "observed_at" in data else records.derive_id("remembered", *signal.identity)
    with _at("In `data`"):
        check_tenant_ids(data, request.tenant)
        call = copy(request)
        call.arguments = defaults | data
        try:
            return shape.model_validate(call.arguments, context={"request": call})
        except pydantic.ValidationError as error:
            raise from_model(error) from None


def _check(request: AgentRequest, steps: list[Step]) -> None:
    """Captures alone are one write. Among calls there are several, so all that can fail is tried first."""
    if not (calls := [step.call for step in steps if step.call]):
        return
    if sum(isinstance(call, Recall) for call in calls) > MOST_RECALLS:
        raise TooLarge(f"The list is over the limit of {MOST_RECALLS} `memory.recall` signals.")
    if any(isinstance(call, Forget) for call in calls):
        request.access.require(Permission.DELETE)
    remembered = [call.draft(request) for call in calls if isinstance(call, Remember)]
    records.check(request.access, [*(step.record for step in steps if step.record), *remembered])


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, Forbidden) as problem:
        raise type(problem)(f"{place}: {problem}", code=problem.code, field=problem.field) from None
