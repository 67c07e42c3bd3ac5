"""The objects that Mem0's routes answer with."""

from typing import Annotated, Any, Generic, Literal, NotRequired, TypeVar

from pydantic import Field
from typing_extensions import TypedDict  # Pydantic cannot read the standard one before Python 3.12.

T = TypeVar("T")

EXAMPLE_ID = "0b6f1c1e-6f0a-4c55-9f0e-2f4f6a7d9b31"

Id = Annotated[str, Field(examples=[EXAMPLE_ID])]
Text = Annotated[str, Field(examples=["Is vegetarian"])]
Time = Annotated[str, Field(examples=["2025-03-31T14:05:00Z"])]


class PageOut(TypedDict, Generic[T]):
    count: int
    next: str | None
    previous: str | None
    results: list[T]


class ResultsOut(TypedDict, Generic[T]):
    results: list[T]
    relations: NotRequired[list[Any]]


class PingOut(TypedDict):
    status: Literal["ok"]
    org_id: str
    project_id: str
    app_id: str | None
    user_email: None


class ProjectOut(TypedDict, total=False):
    project_id: str
    name: str
    custom_instructions: str | None
    custom_categories: list[dict[str, str]] | None


class OwnersOut(TypedDict):
    user_id: Annotated[str | None, Field(examples=["alice"])]
    agent_id: str | None
    app_id: str | None
    run_id: str | None
    session_id: Annotated[str | None, Field(description="The same as `run_id`.")]


class MemoryOut(OwnersOut):
    id: Id
    memory: Text
    metadata: dict[str, Any]
    categories: list[str]
    created_at: Time
    updated_at: Time
    expiration_date: Annotated[str | None, Field(examples=["2030-12-31"])]
    immutable: bool
    structured_attributes: dict[str, Any]
    replaced_by: Annotated[str | None, Field(description="The id of the memory that took its place.")]
    lifecycle_state: NotRequired[Annotated[str, Field(description="`superseded`, `merged` or, on a get, `active`.")]]
    synthesized: bool


class HitOut(MemoryOut):
    score: Annotated[float, Field(examples=[0.62])]


class MemoryDataOut(TypedDict):
    memory: Text


class NotAppliedOut(TypedDict):
    code: Annotated[str, Field(examples=["locked"])]
    message: str


class ResultOut(OwnersOut):
    id: Id
    event: Annotated[
        Literal["ADD", "UPDATE", "NOOP"],
        Field(description="UPDATE: the memory that had this text took what was new. NOOP: nothing changed."),
    ]
    memory: Text
    data: MemoryDataOut
    not_applied: NotRequired[list[NotAppliedOut]]


class DoneOut(TypedDict):
    message: str
    status: NotRequired[Literal["PENDING"]]
    cascade_count: NotRequired[int]


class StatusOut(TypedDict):
    message: str
    status: str
    event_id: Id


class AddOut(StatusOut):
    results: list[ResultOut]


class ReceiptOut(ResultOut, StatusOut):
    pass


class BulkDeleteOut(StatusOut):
    count: int


class ChangeOut(OwnersOut):
    id: Id
    memory_id: Id
    event: str
    old_memory: str | None
    new_memory: str | None
    input: Annotated[list[Any], Field(description="Always empty.")]
    metadata: dict[str, Any]
    categories: list[str]
    created_at: Time
    updated_at: Time


class FeedbackOut(TypedDict):
    id: Id
    feedback: str | None
    feedback_reason: str | None


class EntityOut(TypedDict):
    id: Annotated[str, Field(examples=["2817364509123"])]
    name: Annotated[str, Field(examples=["alice"])]
    type: Annotated[str, Field(examples=["user"])]
    owner: str
    metadata: dict[str, Any]
    total_memories: int
    created_at: Time
    updated_at: Time


class EntitiesOut(PageOut[EntityOut]):
    total_users: int
    total_agents: int
    total_apps: int
    total_runs: int


class EventOut(TypedDict):
    id: Id
    event_type: Annotated[str, Field(examples=["ADD"])]
    status: str
    payload: Annotated[dict[str, Any], Field(description="Always empty: the request is not kept.")]
    metadata: Annotated[dict[str, int], Field(examples=[{"count": 1}])]
    results: list[ResultOut]
    error: str | None
    graph_status: None
    created_at: Time
    updated_at: Time
    started_at: Time
    completed_at: Time
    latency: Annotated[float, Field(description="In milliseconds.")]
