"""Reads facts out of what a model said, which may be anything."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memadmin.agents.extraction import json_finder
from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, Unavailable

_MAX_LENGTH = 1_000_000  # Characters, which is more than any budget of tokens allows.
# The names that we ask for, and then those that small models use instead.
_LIST_NAMES = ("facts", "memories", "results", "items", "extracted_facts", "memory")
_TEXT_NAMES = ("text", "fact", "memory", "statement", "content")
_SOURCE_NAMES = ("messages", "message", "message_numbers", "sources", "source")


@dataclass(frozen=True, repr=False)
class ExtractedFact:
    text: str
    sources: tuple[int, ...]  # Places among the messages that were sent, from 0.
    categories: tuple[str, ...] = ()


class MalformedReply(Unavailable):
    def __init__(self) -> None:
        message = "The extractor's model did not answer with a list of facts. A larger model may do better."
        super().__init__(message, code="extractor_malformed")


def read_facts(reply: object, message_count: int, categories: Sequence[str] = ()) -> list[ExtractedFact]:
    """Return all of a reply's facts, or raise. Skipping one that cannot be read would lose what it said."""
    if not isinstance(reply, str) or len(reply) > _MAX_LENGTH:
        raise MalformedReply
    try:
        answers = json_finder.find_answers(reply)
        if not answers or any(answer != answers[0] for answer in answers):  # One of them may be a draft.
            raise MalformedReply
        return [_read_fact(item, message_count, categories) for item in _get_items(answers[0])]
    except (ValueError, RecursionError, Invalid):
        raise MalformedReply from None


def _get_items(answer: Any) -> list[Any]:
    items = answer
    if isinstance(answer, dict):
        items = _get_by_any_name(answer, _LIST_NAMES)
        if isinstance(items, dict):  # The answer, or its one fact, is wrapped once more.
            return _get_items(items)
        # One fact may come with no list around it. A lone `text` is not enough, as it could be an apology.
        if not isinstance(items, list) and _get_by_any_name(answer, (*_SOURCE_NAMES, "fact")) is not None:
            items = [answer]
    if not isinstance(items, list) or len(items) > limits.CHUNK:
        raise MalformedReply
    return items


def _read_fact(item: Any, message_count: int, categories: Sequence[str]) -> ExtractedFact:
    fields = item if isinstance(item, dict) else {"text": item}
    text = _get_by_any_name(fields, _TEXT_NAMES)
    # With a role, it is one of our own messages echoed, and so raw text that no instruction was applied to.
    if "role" in fields or not isinstance(text, str):
        raise MalformedReply
    cited = set(re.findall(r"\d+", str(_get_by_any_name(fields, _SOURCE_NAMES))))
    # A fact that cites nothing real still came from somewhere among these messages.
    sources = [place for place in range(message_count) if str(place + 1) in cited] or range(message_count)
    cleaned = validation.clean_text(text, "text").strip()
    return ExtractedFact(cleaned, tuple(sources), _read_categories(fields, categories))


def _read_categories(fields: dict[Any, Any], offered: Sequence[str]) -> tuple[str, ...]:
    """Return those of the offered categories that a fact names. The model cannot make up another."""
    named = _get_by_any_name(fields, ("categories", "category"))
    chosen = {str(name).strip().casefold() for name in (named if isinstance(named, list) else [named]) if name}
    return tuple(name for name in offered if name.casefold() in chosen)


def _get_by_any_name(fields: dict[Any, Any], names: tuple[str, ...]) -> Any:
    lowered = {str(name).lower(): value for name, value in fields.items()}
    return next((lowered[name] for name in names if name in lowered), None)
