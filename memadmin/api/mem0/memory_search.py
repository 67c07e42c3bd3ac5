"""Searches memories."""

from typing import cast

from pydantic import Field

from memadmin.agents import mem0_options
from memadmin.agents.mem0_options import Operation
from memadmin.api.auth import AgentRequest, record_trace
from memadmin.api.inputs import PLATFORM_ONLY, SearchText, Size, with_example
from memadmin.api.mem0 import schemas, serializers
from memadmin.api.mem0.selection import Moment, SelectionIn
from memadmin.backends.contract import SearchOptions
from memadmin.backends.inference import registry
from memadmin.core.limits import DEFAULT_TOP_K
from memadmin.memories import agent_memories
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question


class SearchIn(SelectionIn):
    operation = Operation.SEARCH

    query: SearchText
    top_k: Size | None = Field(None, description=f"How many hits at most. {DEFAULT_TOP_K} by default.")
    limit: Size | None = Field(None, description="The same as `top_k`.")
    threshold: float | None = Field(None, ge=0, le=1, description="The lowest score. There is none by default.")
    rerank: bool | None = Field(None, description="Has a slower model order the best hits again.")
    keyword_search: bool | None = Field(None, description="It goes to Mem0 Platform. Elsewhere it is passed over.")
    filter_memories: bool | None = Field(None, description=PLATFORM_ONLY)
    reference_date: Moment = Field(None, description="What “yesterday” in the query counts from.")

    model_config = with_example(query="What does she eat?", filters={"user_id": "alice"}, top_k=5)

    def build_question(self, request: AgentRequest) -> Question:
        target = mem0_options.get_target(request.tenant)
        options = cast(SearchOptions, mem0_options.get_forwarded_options(Operation.SEARCH, target, dict(self)))
        where = self.build_filter(request)
        limit = self.top_k or self.limit or DEFAULT_TOP_K
        return Question(self.query, where, limit, self.threshold or 0, options=options, **self.get_flags())


def search_v3(request: AgentRequest, search: SearchIn) -> schemas.ResultsOut[schemas.HitOut]:
    """Find memories by meaning and by words, best first."""
    question = search.build_question(request)
    if search.rerank and not (request.tenant.remote or registry.get_reranker()):
        request.unapplied["rerank"] = "An operator can turn the reranker on in Settings, under Search."
    hits = agent_memories.rank_memories(request.access, question).hits
    record_trace(request, Trace.Kind.SEARCH, question, [(hit.memory, hit.score) for hit in hits])
    return {"results": [serializers.select_fields(serializers.dump_hit(hit), search.fields) for hit in hits]}


def search_v2(request: AgentRequest, search: SearchIn) -> list[schemas.HitOut] | schemas.ResultsOut[schemas.HitOut]:
    """As in v3, but as a bare array."""
    return serializers.wrap_if_asked(search_v3(request, search)["results"], search.output_format)


def search_v1(request: AgentRequest, search: SearchIn) -> list[schemas.HitOut] | schemas.ResultsOut[schemas.HitOut]:
    """The same as v2. Its clients send the ids beside the query, and not in `filters`."""
    return search_v2(request, search)
