"""Says why a search does not return a memory."""

from typing import Any, NotRequired

from django.http import HttpResponse
from pydantic import ConfigDict
from typing_extensions import TypedDict

from memadmin.agents.usage import daily_reads
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import Id
from memadmin.api.mem0 import serializers
from memadmin.api.mem0.memory_search import Search
from memadmin.memories.read import explanations
from memadmin.memories.traces.queries import Question

_FLAGS = ("show_expired", "latest_only", "include_merged")
_NOT_OF_THE_FILTER = {"memory_id", "query", "top_k", "limit", "threshold", "fields", "output_format", *_FLAGS}


class Asked(Search):
    """A search, as `/v3/memories/search/` takes it, and the memory that was expected."""

    memory_id: Id

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"query": "What does she eat?", "filters": {"user_id": "alice"}, "memory_id": "m1"}]
        }
    )


class Suggestion(TypedDict):
    """A search that returns the memory. Where its filter stays, it also has the other options that were sent."""

    query: str
    filters: dict[str, Any]
    limit: int
    threshold: float
    show_expired: NotRequired[bool]
    latest_only: NotRequired[bool]
    include_merged: NotRequired[bool]


class Explained(TypedDict):
    """`cause` is null if the memory was returned. `rank` and `score` are null if the filter keeps it out."""

    cause: explanations.Cause | None
    detail: str
    suggestion: Suggestion | None
    rank: int | None
    score: float | None


def explain(request: AgentRequest, sent: Asked) -> HttpResponse:
    """Run a search, and say why it does or does not return one memory."""
    asked = sent.question(request)
    memory, trashed = explanations.named(request.access, sent.memory_id, near=asked.where)
    found = explanations.explain(request.access, asked, memory, trashed=trashed)
    request.seen.update(daily_reads.subjects([memory]))
    suggestion = None
    if better := found.suggestion:
        same = sent.model_dump(exclude=_NOT_OF_THE_FILTER, exclude_none=True)
        ids = {field.value: value for field, value in explanations.own_ids(memory).items()}
        suggestion = _suggestion(better, same if better.where == asked.where else {"filters": ids})
    rank, score = (found.own[0], found.own[1].score) if found.own else (None, None)
    return serializers.reply(
        Explained(cause=found.cause, detail=found.detail, suggestion=suggestion, rank=rank, score=score)
    )


def _suggestion(better: Question, selection: Any) -> Suggestion:
    suggestion = Suggestion(query=better.query, filters={}, limit=better.limit, threshold=better.threshold)
    flags: Any = {name: True for name in _FLAGS if getattr(better, name)}
    return suggestion | flags | selection
