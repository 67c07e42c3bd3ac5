"""Reads facts out of what a model said, which may be anything: the JSON can be behind thinking and among prose."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, Unavailable

_MAX_LENGTH = 1_000_000  # Characters, which is more than any budget of tokens allows.
# The names that we ask for, and then those that small models use instead.
_LIST_NAMES = ("facts", "memories", "results", "items", "extracted_facts", "memory")
_TEXT_NAMES = ("text", "fact", "memory", "statement", "content")
_SOURCE_NAMES = ("messages", "message", "message_numbers", "sources", "source")

_TAG = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reasoning|reflection|analysis|scratchpad)"
_THINKING_STARTS = re.compile(
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel\|?>(?:analysis|thought)"
    r"|Here is my thought process:",
    re.IGNORECASE,
)
# A chat template may open the thinking itself, so that the reply has only its end.
_THINKING_ENDS = re.compile(
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>|assistantfinal"
    r"|Here is my response:"
    r"|<\|channel\|>final(?:[^{\[]{0,40}<\|message\|>)?",
    re.IGNORECASE,
)
_MAX_THOUGHTS = 50
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|[\[\]{{}}]", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])", re.DOTALL)
_OPENING = re.compile(r"[\[{]")


@dataclass(frozen=True, repr=False)
class ExtractedFact:
    text: str
    sources: tuple[int, ...]  # Places among the messages that were sent, from 0.
    categories: tuple[str, ...] = ()
    replaces: tuple[int, ...] = ()  # Places among the known memories that were sent.


class MalformedReply(Unavailable):
    def __init__(self) -> None:
        message = "The extractor's model did not answer with a list of facts. A larger model may do better."
        super().__init__(message, code="extractor_malformed")


def read_facts(
    reply: object, message_count: int, categories: Sequence[str] = (), known_ids: Sequence[str] = ()
) -> list[ExtractedFact]:
    """Return all of a reply's facts, or raise. Skipping one that cannot be read would lose what it said."""
    if not isinstance(reply, str) or len(reply) > _MAX_LENGTH:
        raise MalformedReply
    try:
        answers = find_answers(reply)
        if not answers or any(answer != answers[0] for answer in answers):  # One of them may be a draft.
            raise MalformedReply
        return [_read_fact(item, message_count, categories, known_ids) for item in _get_items(answers[0])]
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


def _read_fact(item: Any, message_count: int, categories: Sequence[str], known_ids: Sequence[str]) -> ExtractedFact:
    fields = item if isinstance(item, dict) else {"text": item}
    text = _get_by_any_name(fields, _TEXT_NAMES)
    # With a role, it is one of our own messages echoed, and so raw text that no instruction was applied to.
    if "role" in fields or not isinstance(text, str):
        raise MalformedReply
    cited = set(re.findall(r"\d+", str(_get_by_any_name(fields, _SOURCE_NAMES))))
    # A fact that cites nothing real still came from somewhere among these messages.
    sources = [place for place in range(message_count) if str(place + 1) in cited] or range(message_count)
    cleaned = validation.clean_text(text, "text").strip()
    named = _get_by_any_name(fields, ("replaces", "supersedes"))
    replaced = {str(name).strip().lower() for name in (named if isinstance(named, list) else [named])}
    replaces = tuple(place for place, name in enumerate(known_ids) if name in replaced)
    return ExtractedFact(cleaned, tuple(sources), _read_categories(fields, categories), replaces)


def _read_categories(fields: dict[Any, Any], offered: Sequence[str]) -> tuple[str, ...]:
    """Return those of the offered categories that a fact names. The model cannot make up another."""
    named = _get_by_any_name(fields, ("categories", "category"))
    chosen = {str(name).strip().casefold() for name in (named if isinstance(named, list) else [named]) if name}
    return tuple(name for name in offered if name.casefold() in chosen)


def _get_by_any_name(fields: dict[Any, Any], names: tuple[str, ...]) -> Any:
    lowered = {str(name).lower(): value for name, value in fields.items()}
    return next((lowered[name] for name in names if name in lowered), None)


def find_answers(reply: str) -> list[object]:
    """Return the values that a reply gives once its thinking is over. Raise ValueError if it is unfinished."""
    ends = [0, *(found.end() for found in islice(_THINKING_ENDS.finditer(reply), _MAX_THOUGHTS))]
    for end in ends:  # The earliest that reads whole, since a fact may itself mention a tag.
        with suppress(ValueError):
            return [_parse_leniently(reply[end:].strip().removeprefix("```json").strip("`").strip())]
    rest = reply[ends[-1] :]
    if _THINKING_STARTS.search(rest) or _THINKING_ENDS.search(rest):
        raise ValueError("The thinking never ends.")
    # Prose has brackets of its own, as in "message [1]", but they contain no field.
    fenced = [block.strip() for block in rest.split("```")[1::2]]
    spans = [span for span in _find_bracketed(rest) if ":" in span or any(block.endswith(span) for block in fenced)]
    return [_parse_leniently(span) for span in spans]


def _find_bracketed(text: str) -> Iterator[str]:
    """Yield only the outermost brackets, so that a part of a broken answer never passes for the whole."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if depth == 0:
                end = token.end()
                break
        else:
            raise ValueError("A bracket is never closed.")
        yield text[opening.start() : end]


def _parse_leniently(text: str) -> object:
    """Read JSON, allowing for a trailing comma, a line break in a string, or Python's quotes."""
    with suppress(ValueError):
        return json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", text), strict=False)
    if text.startswith(("{", "[")):
        with suppress(SyntaxError, TypeError, MemoryError):
            return ast.literal_eval(text)
    raise ValueError("This is not JSON.")
