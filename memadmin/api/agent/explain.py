"""Says why a search does not return a memory."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from memadmin.api.auth import AgentRequest, note_read
from memadmin.api.inputs import Id, with_example
from memadmin.api.mem0.memory_search import SearchIn
from memadmin.api.mem0.selection import FLAGS
from memadmin.memories.read import explanations
from memadmin.memories.traces.queries import Question

_NON_FILTER_FIELDS = {"memory_id", "query", "top_k", "limit", "threshold", "fields", "output_format", *FLAGS}


class ExplainIn(SearchIn):
    """A search, as `/v3/memories/search/` takes it, and the memory that was expected."""

    memory_id: Id

    model_config = with_example(query="What does she eat?", filters={"user_id": "alice"}, memory_id="m1")


class SuggestionOut(TypedDict):
    """A search that returns the memory. Where its filter stays, it also has the other options that were sent."""

    query: str
    filters: dict[str, Any]
    limit: int
    threshold: float
    show_expired: NotRequired[bool]
    latest_only: NotRequired[bool]
    include_merged: NotRequired[bool]


class ExplanationOut(TypedDict):
    """`cause` is null if the memory was returned. `rank` and `score` are null if the filter keeps it out."""

    cause: explanations.MissCause | None
    detail: str
    suggestion: SuggestionOut | None
    rank: int | None
    score: float | None


def explain(request: AgentRequest, sent: ExplainIn) -> ExplanationOut:
    """Run a search, and say why it does or does not return one memory."""
    question = sent.build_question(request)
    memory, trashed = explanations.find_by_id(request.access, sent.memory_id, near=question.where)
    explanation = explanations.explain_search(request.access, question, memory, trashed=trashed)
    note_read(request, [memory])
    answer = ExplanationOut(cause=explanation.cause, detail=explanation.detail, suggestion=None, rank=None, score=None)
    if explanation.suggestion:
        if explanation.suggestion.where == question.where:
            selection = sent.model_dump(exclude=_NON_FILTER_FIELDS, exclude_none=True)
        else:
            selection = {"filters": {field.value: value for field, value in explanations.get_scope_ids(memory).items()}}
        answer["suggestion"] = _serialize_suggestion(explanation.suggestion, selection)
    if explanation.ranked_hit:
        answer["rank"], hit = explanation.ranked_hit
        answer["score"] = hit.score
    return answer


def _serialize_suggestion(question: Question, selection: Any) -> SuggestionOut:
    suggestion = SuggestionOut(query=question.query, filters={}, limit=question.limit, threshold=question.threshold)
    flags: Any = {name: True for name in FLAGS if getattr(question, name)}
    return suggestion | flags | selection
