"""Lists memories, newest first."""

from ninja import Query

from memadmin.agents.mem0_options import Operation
from memadmin.api.auth import AgentRequest, note_read
from memadmin.api.inputs import with_example
from memadmin.api.mem0 import schemas, serializers
from memadmin.api.mem0.pagination import UNPAGED, PageIn, PageWindow
from memadmin.api.mem0.selection import SelectionIn
from memadmin.core.errors import Invalid, NotFound
from memadmin.memories.agent_memories import list_memories

PageOrArray = list[schemas.MemoryOut] | schemas.ResultsOut[schemas.MemoryOut] | schemas.PageOut[schemas.MemoryOut]


class ListIn(SelectionIn, PageIn):
    operation = Operation.LIST

    model_config = with_example(filters={"AND": [{"user_id": "alice"}, {"created_at": {"gte": "2025-03-01"}}]})


def list_v3(request: AgentRequest, listing: ListIn) -> schemas.PageOut[schemas.MemoryOut]:
    """A page of the memories that match, newest first."""
    return _fetch_page(request, listing, listing.get_window())


def list_v2(request: AgentRequest, listing: ListIn) -> PageOrArray:
    """The memories that match: a page if both `page` and `page_size` are given, and else a bare array."""
    return _fetch_page_or_array(request, listing)


def list_v1(request: AgentRequest, listing: Query[ListIn]) -> PageOrArray:
    """As in v2, with the options in the query. A page past the end is a 404."""
    return _fetch_page_or_array(request, listing, must_exist=True)


def _fetch_page_or_array(request: AgentRequest, listing: ListIn, *, must_exist: bool = False) -> PageOrArray:
    unpaged = not (listing.page or listing.size)
    page = _fetch_page(request, listing, listing.get_window(UNPAGED) if unpaged else listing.get_window())
    if unpaged and page["next"]:
        raise Invalid(
            f"{page['count']:,} memories match, which is over the limit of {UNPAGED:,} for one answer. "
            "Ask for them in pages, with `page` and `page_size`.",
            code="too_large",
        )
    if must_exist and (listing.page or 1) > 1 and not page["results"]:
        raise NotFound("Invalid page.")
    if listing.page and listing.page_size:
        return page
    return serializers.wrap_if_asked(page["results"], listing.output_format)


def _fetch_page(request: AgentRequest, listing: ListIn, window: PageWindow) -> schemas.PageOut[schemas.MemoryOut]:
    where = listing.build_filter(request)
    found = list_memories(request.access, where, limit=window.size, offset=window.offset, **listing.get_flags())
    note_read(request, found.memories)
    results = [serializers.select_fields(serializers.dump_memory(memory), listing.fields) for memory in found.memories]
    return window.build_page(request, results, found.total.value)
