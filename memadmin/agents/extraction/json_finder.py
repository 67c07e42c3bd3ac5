"""Finds the JSON in a model's reply, behind its thinking and among its prose."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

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
