"""Defines the caller's options that are passed on to Mem0, under Mem0 Platform's names and as JSON values."""

from typing import Any, TypedDict


class AddOptions(TypedDict, total=False):
    """These guide Mem0 as it extracts facts from messages."""

    includes: str
    excludes: str
    custom_instructions: str
    agent_custom_instructions: str
    custom_categories: list[dict[str, str]]
    structured_data_schema: dict[str, Any]
    prompt_profile_id: str
    temporal_reasoning: bool
    timezone: str
    observation_datetime: str
    observation_date: str


class SearchOptions(TypedDict, total=False):
    """These guide Mem0 as it ranks. A trace keeps them, so none may contain free text."""

    rerank: bool
    keyword_search: bool
    filter_memories: bool
    reference_date: str | float
