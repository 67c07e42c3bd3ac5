"""Reads facts out of what a model said, which may be anything."""

import json
import re
from dataclasses import dataclass
from typing import Any

from memadmin.core import limits, values
from memadmin.core.errors import Invalid, Unavailable

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


@dataclass(frozen=True, repr=False)
class Fact:
    text: str
    sources: tuple[int, ...]  # Places among the messages that were sent, from 0.


class Malformed(Unavailable):
    def __init__(self) -> None:
        message = "The extractor's model did not answer with a list of facts. A larger model may do better."
        super().__init__(message, code="extractor_malformed")


def read_facts(reply: object, messages: int) -> list[Fact]:
    """All of the facts or none: to pass over one that cannot be read would lose what it said."""
    if not isinstance(reply, str):
        raise Malformed
    said = _THINKING.sub("", reply)
    try:
        # Models put prose or a code fence around the object.
        items = json.loads(said[said.index("{") : said.rindex("}") + 1])["facts"]
        if not isinstance(items, list) or len(items) > limits.CHUNK:
            raise Malformed
        return [_fact(item, messages) for item in items]
    except (ValueError, KeyError, RecursionError, Invalid):
        raise Malformed from None


def _fact(item: Any, messages: int) -> Fact:
    fields = item if isinstance(item, dict) else {"text": item}
    numbers = fields.get("messages")
    cited = {str(number) for number in (numbers if isinstance(numbers, list) else [numbers])}
    # A fact that cites nothing real still came from somewhere among these messages.
    sources = [place for place in range(messages) if str(place + 1) in cited] or range(messages)
    return Fact(values.clean_text(fields.get("text"), "text").strip(), tuple(sources))
