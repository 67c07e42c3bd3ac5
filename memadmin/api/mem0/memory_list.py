"""Lists memories, newest first."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpResponse
from ninja import Query
from pydantic import ConfigDict

from memadmin.agents.mem0_options import Operation
from memadmin.agents.usage import daily_reads
from memadmin.api.auth import AgentRequest
from memadmin.api.mem0 import serializers
from memadmin.api.mem0.pagination import UNPAGED, Paged, Window
from memadmin.api.mem0.schemas import Page
from memadmin.api.mem0.selection import Selection
from memadmin.core.errors import Invalid, NotFound
from memadmin.memories import agent_memories


class Listing(Selection, Paged):
    operation = Operation.LIST

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"filters": {"AND": [{"user_id": "alice"}, {"created_at": {"gte": "2025-03-01"}}]}}]
        }
    )


def list_v3(request: AgentRequest, listing: Listing) -> HttpResponse:
    """A page of the memories that match, newest first."""
    return serializers.reply(_page(request, listing, listing.window()))


def list_v2(request: AgentRequest, listing: Listing) -> HttpResponse:
    """The memories that match: a page if both `page` and `page_size` are given, and else a bare array."""
    return _page_or_array(request, listing)


def list_v1(request: AgentRequest, listing: Query[Listing]) -> HttpResponse:
    """As in v2, with the options in the query. A page past the end is a 404."""
    return _page_or_array(request, listing, must_exist=True)


def _page_or_array(request: AgentRequest, listing: Listing, *, must_exist: bool = False) -> HttpResponse:
    whole = not (listing.page or listing.size)
    page = _page(request, listing, listing.window(UNPAGED) if whole else listing.window())
    if whole and page["next"]:
        raise Invalid(
            f"{page['count']:,} memories match, which is over the limit of {UNPAGED:,} for one answer. "
            "Ask for them in pages, with `page` and `page_size`.",
            code="too_large",
        )
    if must_exist and (listing.page or 1) > 1 and not page["results"]:
        raise NotFound("Invalid page.")
    if listing.page and listing.page_size:
        return serializers.reply(page)
    return serializers.array(page["results"], listing.output_format)


def _page(request: AgentRequest, listing: Listing, window: Window) -> Page[Mapping[str, Any]]:
    found = agent_memories.listing(
        request.access,
        listing.where(request),
        limit=window.size,
        offset=window.offset,
        show_expired=bool(listing.show_expired),
        latest_only=bool(listing.latest_only),
        include_merged=bool(listing.include_merged),
    )
    request.seen.update(daily_reads.subjects(found.memories))
    results = [serializers.only(serializers.memory(memory), listing.fields) for memory in found.memories]
    return window.page(request, results, found.total.value)
