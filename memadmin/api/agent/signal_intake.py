"""Takes signals: captures them as records, and runs those that ask to remember, recall or forget."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, cast

from ninja import Body
from pydantic import BaseModel, Field, SkipValidation
from typing_extensions import TypedDict

from memadmin.agents.profiles import signal_capture
from memadmin.api.agent.records import Answer, ForgetIn, Moment, RecallIn, RememberIn
from memadmin.api.arguments import ITEMS, check_tenant_ids
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import with_example
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import Permission
from memadmin.core.errors import Forbidden, Invalid, TooLarge
from memadmin.memories import records

MAX_RECALLS = 20  # In one list, since each may answer with 1,000 records.

Call = RememberIn | RecallIn | ForgetIn
_CALLS: dict[str, type[Call]] = {"memory.remember": RememberIn, "memory.recall": RecallIn, "memory.forget": ForgetIn}


class SignalIn(BaseModel):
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

    model_config = with_example(
        id="sig-1", type="ai.react.query", source="/planner", data={"query": "Any night trains?"}
    )


class SignalsOut(TypedDict):
    """A `memory.*` signal adds what its route answers. With several, `results` lists each one's answer."""

    captured: list[str]
    results: NotRequired[list[dict[str, Any]]]


@dataclass(frozen=True, repr=False)
class SignalStep:
    record: Memory | None
    call: Call | None


# The body's type is only for the OpenAPI page. `signal_capture.parse_signal` reads it, as for the dashboard.
def take_signals(request: AgentRequest, body: Body[Annotated[SignalIn | list[SignalIn], SkipValidation]]) -> SignalsOut:
    """Take one signal, or a list in order. If any is bad, none is stored."""
    steps = list(_parse_list(request)) if isinstance(body, list) else [_parse_step(request, request.arguments)]
    _check_steps(request, steps)
    results = []
    unsaved = []
    for step in steps:
        if step.record:
            unsaved.append(step.record)
        if step.call:
            records.store_new(request.access, unsaved)
            unsaved = []
            results.append(step.call.run(request))
    records.store_new(request.access, unsaved)
    answer: Answer = {"captured": [step.record.id for step in steps if step.record]}
    for result in results:
        answer |= result
    if len(results) > 1:
        answer["results"] = results
    return cast(SignalsOut, answer)


def _parse_list(request: AgentRequest) -> Iterator[SignalStep]:
    shared = dict(request.arguments)  # What the query says goes for every signal.
    items = shared.pop(ITEMS)
    if len(items) > limits.ITEMS:
        raise TooLarge(f"The list is over the limit of {limits.ITEMS:,} signals.")
    for number, item in enumerate(items, start=1):
        with _prefix_errors(f"Signal {number} of {len(items)}"):
            yield _parse_step(request, shared | item if isinstance(item, dict) else item)


def _parse_step(request: AgentRequest, sent: Any) -> SignalStep:
    signal = signal_capture.parse_signal(sent)
    check_tenant_ids(sent, request.tenant)
    row = signal_capture.build_record_row(request.key.agent, signal)
    return SignalStep(records.build_record(request.tenant, row) if row else None, _parse_call(request, signal))


def _parse_call(request: AgentRequest, signal: signal_capture.Signal) -> Call | None:
    schema = _CALLS.get(signal.type)
    if not schema:
        return None
    if not isinstance(signal.data, dict | None):
        raise Invalid(f"`data` must be a JSON object in a `{signal.type}` signal.", field="data")
    data = {name: value for name, value in signal.content.items() if value is not None}
    inherited = [name for name in ("namespace", "agent_id", "app_id", "user_id") if name in schema.model_fields]
    defaults: dict[str, Any] = {name: getattr(signal, name) for name in inherited}
    if schema is RememberIn:
        defaults["observed_at"] = signal.time
        # With no time of its own, its id would differ each time that it is sent.
        defaults["id"] = None if "observed_at" in data else records.derive_id("remembered", *signal.identity)
    with _prefix_errors("In `data`"):
        check_tenant_ids(data, request.tenant)
        call = copy(request)
        call.arguments = defaults | data
        return schema.from_request(call)


def _check_steps(request: AgentRequest, steps: list[SignalStep]) -> None:
    """Try all that can fail before the first write. Captures alone need no check, because they are one write."""
    calls = [step.call for step in steps if step.call]
    if not calls:
        return
    if sum(isinstance(call, RecallIn) for call in calls) > MAX_RECALLS:
        raise TooLarge(f"The list is over the limit of {MAX_RECALLS} `memory.recall` signals.")
    if any(isinstance(call, ForgetIn) for call in calls):
        request.access.require(Permission.DELETE)
    remembered = [call.build_draft(request) for call in calls if isinstance(call, RememberIn)]
    records.check_records(request.access, [*(step.record for step in steps if step.record), *remembered])


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, Forbidden) as problem:
        raise type(problem)(f"{prefix}: {problem}", code=problem.code, field=problem.field) from None
