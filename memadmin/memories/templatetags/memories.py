"""Shows memories: with a search's matches marked, as a difference, or summed up."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from memadmin.backends import words
from memadmin.backends.contract import Count
from memadmin.backends.filter_evaluation import canonical
from memadmin.core.templatetags.ui import counted
from memadmin.memories.models import Batch
from memadmin.memories.remote import notices

register = template.Library()

EXCERPT = 360
_IN_VIEW = 160  # About how many characters a row has room for.
_LEAD = 40  # Characters kept before a match.
# difflib is quadratic. Past this many pairs of words, the changed stretch is shown whole.
_MOST_COMPARISONS = 1_000_000

Piece = tuple[str, str]  # An element's name, and its text.


@register.filter
def excerpt(text: str, query: str | None = None) -> SafeString:
    """A text from its start or, if it is long, from just before its first match, with the query's words marked."""
    terms = words.query_terms(query, typing=True) if query else []
    start = _opening(text, terms) if terms and len(text) > _IN_VIEW else 0
    shown = f"{'…' if start else ''}{text[start : start + EXCERPT]}{'…' if len(text) > start + EXCERPT else ''}"
    return _html(_marked(shown, terms) if terms else [("span", shown)])


@register.filter
def diff_from(after: Any, before: Any) -> SafeString:
    return _html(_diff(_tokens(before), _tokens(after)))


@register.filter
def batch_summary(batch: Batch) -> str:
    verb = {"delete": "Deleted", "tag": "Tagged", "restore": "Restored", "untag": "Removed the tag from"}[batch.kind]
    return f"{verb} {counted(batch.changed, 'memory,memories')}"


@register.inclusion_tag("memories/notices.html", takes_context=True)
def outcome_notices(context: template.RequestContext, person: str = "", handle: str = "") -> dict[str, Any]:
    """Show how changes at Mem0 ended late: all in reach, or those of one person or memory."""
    request: Any = context.request
    found = notices.find(request.access, person=person, handle=handle)
    return {"notices": found, "person": person, "handle": handle, "may": context["may"]}


@register.filter
def floored(count: Count) -> str:
    """A count that may be short says so."""
    return f"{count.value:,}" if count.exact else f"at least {count.value:,}" if count.value else "unknown"


@register.filter
def event_label(event: str) -> str:
    return {"ADD": "Added", "UPDATE": "Updated", "DELETE": "Deleted", "NOOP": "Left as it was"}.get(event, event)


@register.filter
def get(mapping: dict[str, Any], key: str) -> Any:
    return mapping[key]


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, str]]:
    """In a template, `mapping.items` would find a key named "items" first."""
    return [(name, value if isinstance(value, str) else canonical(value)) for name, value in mapping.items()]


def _opening(text: str, terms: list[words.Term]) -> int:
    start, end = next(words.spans(text, terms), (0, 0))
    if end <= _IN_VIEW:
        return 0
    lead = max(start - _LEAD, 0)
    return max(text.find(" ", lead, start) + 1, lead)


def _marked(text: str, terms: list[words.Term]) -> Iterator[Piece]:
    done = 0
    for start, end in words.spans(text, terms):
        if end > done:
            yield "span", text[done:start]
            yield "mark", text[max(start, done) : end]
            done = end
    yield "span", text[done:]


def _tokens(value: Any) -> list[str]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    return re.findall(r"\w+|\s+|.", "" if value is None else value if isinstance(value, str) else canonical(value))


def _diff(old: list[str], new: list[str]) -> Iterator[Piece]:
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    runs = [("replace", 0, len(gone), 0, len(come))]
    if len(gone) * len(come) <= _MOST_COMPARISONS:
        # Spaces are junk, or those between changed words would chop a phrase into pieces.
        runs = list(SequenceMatcher(str.isspace, gone, come, autojunk=False).get_opcodes())
    yield "span", "".join(old[:head])
    for kind, *edges in runs:
        was, now = "".join(gone[edges[0] : edges[1]]), "".join(come[edges[2] : edges[3]])
        yield from [("span", was)] if kind == "equal" else [("del", was), ("ins", now)]
    yield "span", "".join(old[len(old) - tail :])


def _shared(a: list[str], b: list[str]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _html(pieces: Iterable[Piece]) -> SafeString:
    return format_html_join("", "<{0}>{1}</{0}>", (piece for piece in pieces if piece[1]))
