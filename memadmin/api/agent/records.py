"""Remembers, gets, recalls and forgets structured records."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, cast

from ninja import Query
from pydantic import BeforeValidator, Field, StrictInt, WithJsonSchema
from typing_extensions import TypedDict

from memadmin.agents.profiles.default_scope import get_namespace, get_placement_fields
from memadmin.api.auth import AgentRequest, note_read, record_trace
from memadmin.api.inputs import ArgumentsIn, Id, Metadata, SearchText, clean_with, with_example
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import CLEANERS, to_row
from memadmin.core import limits, times, validation
from memadmin.core.errors import Invalid
from memadmin.memories import records
from memadmin.memories.traces.models import Trace

Answer = dict[str, Any]
MemoryClass = Literal["episodic", "semantic", "procedural", "working"]

_RESERVED_KEYS = ("record", "captured", "results")
_MAX_OFFSET = 1_000_000


def _clean_name(value: object, field: str) -> str:
    return validation.clean_label(validation.clean_string(value, field), field)


def _clean_prose(value: object, field: str) -> str | None:
    return validation.clean_text(value, field) if validation.clean_string(value, field).strip() else None


def _clean_result_key(value: object, field: str) -> str:
    key = _clean_name(value, field)
    if key in _RESERVED_KEYS:
        raise Invalid(f"`{field}` cannot be `{key}`, which an answer has already.", field=field)
    return key


def _clean_list_with(clean: Callable[[Any, str], str], max_items: int = limits.ITEMS) -> BeforeValidator:
    def clean_list(value: object, field: str) -> list[str]:
        if not isinstance(value, list):
            raise Invalid(f"`{field}` must be a list.", field=field)
        if len(value) > max_items:
            raise Invalid(f"`{field}` is over the limit of {max_items:,} items.", code="too_large", field=field)
        return list(dict.fromkeys(clean(item, field) for item in value))

    return clean_with(clean_list)


Name = Annotated[str, clean_with(_clean_name)]
Names = Annotated[list[str], _clean_list_with(_clean_name)]
Prose = Annotated[str | None, clean_with(_clean_prose)]
ResultKey = Annotated[str, clean_with(_clean_result_key), Field(description="Renames the result's key.")]
_MOMENT_SCHEMA = WithJsonSchema({"type": ["integer", "string"], "description": "Unix milliseconds, or ISO 8601."})
Moment = Annotated[datetime, clean_with(times.clean_milliseconds), _MOMENT_SCHEMA]
AnyCaseClass = Annotated[MemoryClass | None, clean_with(lambda value, _: CLEANERS["class"](value, "class"))]
Embedding = Annotated[list[Any] | None, clean_with(CLEANERS["embedding"])]


RecordOut = TypedDict(
    "RecordOut",
    {
        "id": str,
        "namespace": str,
        "class": MemoryClass,
        "kind": str,
        "text": str | None,
        "content": Any,
        "tags": list[str],
        "source": str | None,
        "observed_at": int,
        "expires_at": int | None,
        "embedding": list[float] | None,
        "metadata": dict[str, Any],
        "version": int,
        "user_id": str | None,
    },
)


class RememberOut(TypedDict):
    last_memory_id: str
    record: RecordOut


class RecallOut(TypedDict):
    memory_results: list[RecordOut]


ForgetOut = TypedDict("ForgetOut", {"last_memory_deleted?": bool})


class NamespaceIn(ArgumentsIn):
    """The arguments of a call about records, from a request or from a signal's data."""

    refuses_unknown = True

    namespace: Name | None = Field(None, description="By default, the one that the agent's profile gives.")
    agent_id: Id | None = Field(None, description="Names the default namespace, if the profile has no `agent_id`.")

    def locate_namespace(self, request: AgentRequest) -> records.RecordNamespace:
        namespace = get_namespace(request.key.agent, self.namespace, agent_id=self.agent_id)
        return records.RecordNamespace(request.tenant.app_id or self.app_id, namespace)


class RememberIn(NamespaceIn):
    id: Id | None = Field(None, description="Writing an id again replaces its record. By default it is derived.")
    memory_class: AnyCaseClass = Field(None, alias="class", description="`episodic` by default. In any letter case.")
    kind: Name | None = Field(None, description="`event` by default.")
    text: Prose = None
    content: Annotated[Any, clean_with(validation.clean_json)] = Field(None, description="Any JSON value.")
    metadata: Metadata | None = None
    tags: Names | None = None
    source: Prose = None
    observed_at: Moment | None = None
    expires_at: Moment | None = None
    embedding: Embedding = Field(None, description="Kept as given.")
    version: Annotated[int | None, clean_with(CLEANERS["version"])] = Field(None, description="Of the record's schema.")
    user_id: Id | None = Field(None, description="The person it came from, whose erasure reaches it.")
    memory_result_key: ResultKey | None = None

    model_config = with_example(
        **{"class": "semantic"},
        kind="preference",
        text="Takes the aisle seat",
        content={"seat": "aisle"},
        tags=["travel"],
        user_id="alice",
    )

    def build_draft(self, request: AgentRequest) -> Memory:
        agent = request.key.agent
        given = ("id", "app_id", "kind", "content", "metadata", "tags", "source", "embedding", "version")
        row = {name: getattr(self, name) for name in (*given, "observed_at", "expires_at")}
        row |= get_placement_fields(agent, namespace=self.namespace, agent_id=self.agent_id, user_id=self.user_id)
        return records.build_record(request.tenant, row | {"class": self.memory_class, "memory": self.text})

    def run(self, request: AgentRequest) -> Answer:
        record = records.remember(request.access, self.build_draft(request))
        return {self.memory_result_key or "last_memory_id": record.id, "record": serialize_record(record)}


class RecallIn(NamespaceIn):
    classes: Annotated[list[MemoryClass] | None, _clean_list_with(CLEANERS["class"])] = None
    kinds: Names | None = None
    tags_any: Names | None = None
    tags_all: Annotated[list[str] | None, _clean_list_with(_clean_name, limits.FILTER_CONDITIONS)] = None
    text_contains: Prose = Field(None, description="In any letter case. In `content`, where there is no text.")
    since: Moment | None = None
    until: Moment | None = None
    user_id: Id | None = Field(None, description="Only the records that came from this person.")
    query: SearchText | None = Field(None, description="Ranks by meaning, best first, in place of `order`.")
    order: Literal["desc", "asc"] | None = Field(None, description="By `observed_at` and then `id`. `desc` by default.")
    limit: Annotated[StrictInt, Field(ge=1, le=limits.ITEMS)] | None = Field(None, description="20 by default.")
    offset: Annotated[StrictInt, Field(ge=0, le=_MAX_OFFSET)] | None = None
    memory_result_key: ResultKey | None = None

    model_config = with_example(classes=["semantic"], tags_any=["travel"], limit=5)

    @classmethod
    def collect_options(cls, data: Any, request: AgentRequest) -> Any:
        sent = super().collect_options(data, request)
        for name in ("source", "version"):  # Harmless on Mem0's routes, but here they would be taken for filters.
            if name in sent:
                raise Invalid(f"`{name}` is not something that recall can filter by.", field=name)
        if sent.get("query") and sent.get("order") == "asc":
            raise Invalid("`order` cannot be `asc` beside `query`, which puts the best match first.", field="order")
        return sent

    def run(self, request: AgentRequest) -> Answer:
        conditions = {"classes", "kinds", "tags_any", "tags_all", "text_contains", "since", "until", "user_id"}
        given = self.model_dump(include={*conditions, "query", "limit", "offset"}, exclude_none=True)
        query = records.RecordQuery(**given, oldest_first=self.order == "asc")
        question = records.build_question(self.locate_namespace(request), query)
        hits = records.recall(request.access, question)
        scored = [(hit.memory, hit.score if question.query else None) for hit in hits]
        record_trace(request, Trace.Kind.RECALL, question, scored)
        return {self.memory_result_key or "memory_results": [serialize_record(hit.memory) for hit in hits]}


class ForgetIn(NamespaceIn):
    id: Id

    model_config = with_example(id="mem_5f2b0c1d9e8a47b3c6d1e0f4")

    def run(self, request: AgentRequest) -> Answer:
        return {"last_memory_deleted?": records.forget(request.access, self.locate_namespace(request), self.id)}


def serialize_record(record: Memory) -> Answer:
    row = to_row(record, ("id", "namespace", *records.PAYLOAD_FIELDS))
    return {"text" if name == "memory" else name: value for name, value in row.items()} | {"user_id": record.subject}


def remember(request: AgentRequest, arguments: RememberIn) -> RememberOut:
    """Store a record, or replace the one that has its id."""
    return cast(RememberOut, arguments.run(request))


def get_record(request: AgentRequest, record_id: str, arguments: Query[NamespaceIn]) -> RecordOut:
    """One record that has not expired."""
    record = records.get(request.access, arguments.locate_namespace(request), validation.clean_id(record_id, "id"))
    note_read(request, [record])
    return cast(RecordOut, serialize_record(record))


def recall(request: AgentRequest, arguments: RecallIn) -> RecallOut:
    """The records of one namespace that meet every condition."""
    return cast(RecallOut, arguments.run(request))


def forget(request: AgentRequest, arguments: ForgetIn) -> ForgetOut:
    """Move a record to the trash. One that is missing or has expired answers false."""
    return cast(ForgetOut, arguments.run(request))
