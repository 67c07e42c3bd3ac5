"""Shows memories: with a search's matches marked, as a diff, as a tree or summed up, and with notices about them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import count
from typing import Any

from django import template
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from memadmin.backends import words
from memadmin.backends.contract import Count
from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import Memory
from memadmin.backends.special_categories import SPECIAL_CATEGORIES
from memadmin.core import times
from memadmin.core.errors import NotFound, Unavailable
from memadmin.core.templatetags.ui import counted, exact
from memadmin.memories.models import Batch
from memadmin.memories.read import replacements
from memadmin.memories.remote import notices
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash

register = template.Library()

EXCERPT_LENGTH = 360
_VISIBLE_LENGTH = 160  # About how many characters a row has room for.
_CONTEXT_LENGTH = 40  # Characters kept before a match.
# difflib is quadratic. Past this many pairs of words, the changed stretch is shown whole.
_MOST_COMPARISONS = 1_000_000
MOST_BRANCHES = 500  # Past these, what is left is shown as JSON, which costs a page far less.
_OPEN_DEPTH = 2
_OPEN_SIZE = 12

Piece = tuple[str, str]  # An element's name, and its text.


@dataclass(frozen=True)
class TreeNode:
    name: str
    text: str  # A leaf's value, or how much a branch contains.
    kind: str = "literal"
    children: tuple["TreeNode", ...] = ()
    open: bool = False


@register.filter
def excerpt(text: str, query: str | None = None) -> SafeString:
    """Show a text from its start or, if it is long, from just before its first match. Mark the query's words."""
    terms = words.parse_query(query, typing=True) if query else []
    start = _find_excerpt_start(text, terms) if terms and len(text) > _VISIBLE_LENGTH else 0
    end = start + EXCERPT_LENGTH
    shown = f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"
    return _join_html(_mark_matches(shown, terms) if terms else [("span", shown)])


@register.filter
def diff_from(after: Any, before: Any) -> SafeString:
    return _join_html(_diff_tokens(_tokenize(before), _tokenize(after)))


@register.filter
def batch_summary(batch: Batch) -> str:
    verb = {"delete": "Deleted", "tag": "Tagged", "restore": "Restored", "untag": "Removed the tag from"}[batch.kind]
    return f"{verb} {counted(batch.changed, 'memory,memories')}"


@register.inclusion_tag("memories/notices.html", takes_context=True)
def outcome_notices(context: template.RequestContext, person: str = "", handle: str = "") -> dict[str, Any]:
    """Show how changes at Mem0 ended late: all that the actor can read, or those of one person or memory."""
    found = notices.find_notices(context["request"].access, person=person, handle=handle)
    return {"notices": found, "person": person, "handle": handle, "may": context["may"]}


@register.inclusion_tag("memories/replacement.html", takes_context=True)
def replacement_notice(context: template.RequestContext, memory: Memory) -> dict[str, Any]:
    """Say what took the place of a superseded or merged memory."""
    stores = Stores(context["request"].access)
    handle = replacements.find_handles(stores, [memory]).get(memory.handle)
    notice = {"request": context["request"], "memory": memory, "handle": handle}
    if not handle:
        return notice
    try:
        _, trashed = trash.get_live_or_trashed(stores, handle)
    except NotFound:
        return notice | {"handle": None, "missing": True}
    except Unavailable:  # The link can still be tried.
        return notice
    return notice | {"trashed": bool(trashed)}


@register.filter
def floored(count: Count) -> str:
    """Format a count, and say so if it is only a lower bound."""
    if count.exact:
        return f"{count.value:,}"
    return f"at least {count.value:,}" if count.value else "unknown"


@register.filter
def special_label(name: str) -> str:
    return SPECIAL_CATEGORIES[name]


@register.filter
def event_label(event: str) -> str:
    return {"ADD": "Added", "UPDATE": "Updated", "DELETE": "Deleted", "NOOP": "Left as it was"}.get(event, event)


@register.filter
def get(mapping: dict[str, Any], key: str) -> Any:
    return mapping[key]


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the items as text. In a template, `mapping.items` would find a key named "items" first."""
    return [(name, value if isinstance(value, str) else to_canonical_json(value)) for name, value in mapping.items()]


@register.filter
def tree(content: Any) -> TreeNode:
    return _build_node("", content, 0, count())


@register.filter
def readable(value: Any, field: str) -> Any:
    """Format a field's value, as a revision stores it, for people to read."""
    if value is not None and field in ("observed_at", "expires_at"):
        return exact(times.clean_milliseconds(value, field))
    if value is not None and field == "created_at":
        return exact(times.clean_time(value, field))
    return value


def _build_node(name: str, value: Any, depth: int, counter: Iterator[int]) -> TreeNode:
    nodes_made = next(counter)
    if isinstance(value, str) and value.strip():
        return TreeNode(name, value, "text")
    if not (isinstance(value, dict | list) and value) or nodes_made + len(value) > MOST_BRANCHES:
        return TreeNode(name, json.dumps(value, ensure_ascii=False))
    entries = value.items() if isinstance(value, dict) else enumerate(value, start=1)
    children = tuple(_build_node(str(key), child, depth + 1, counter) for key, child in entries)
    size = counted(len(value), "field,fields" if isinstance(value, dict) else "item,items")
    return TreeNode(name, size, children=children, open=depth <= _OPEN_DEPTH and len(value) <= _OPEN_SIZE)


def _find_excerpt_start(text: str, terms: list[words.Term]) -> int:
    start, end = next(words.find_spans(text, terms), (0, 0))
    if end <= _VISIBLE_LENGTH:
        return 0
    earliest = max(start - _CONTEXT_LENGTH, 0)
    return max(text.find(" ", earliest, start) + 1, earliest)


def _mark_matches(text: str, terms: list[words.Term]) -> Iterator[Piece]:
    done = 0
    for start, end in words.find_spans(text, terms):
        if end > done:
            yield "span", text[done:start]
            yield "mark", text[max(start, done) : end]
            done = end
    yield "span", text[done:]


def _tokenize(value: Any) -> list[str]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    elif not isinstance(value, str):
        value = "" if value is None else to_canonical_json(value)
    return re.findall(r"\w+|\s+|.", value)


def _diff_tokens(old: list[str], new: list[str]) -> Iterator[Piece]:
    head = _count_common_prefix(old, new)
    tail = _count_common_prefix(old[head:][::-1], new[head:][::-1])
    removed = old[head : len(old) - tail]
    added = new[head : len(new) - tail]
    opcodes = [("replace", 0, len(removed), 0, len(added))]
    if len(removed) * len(added) <= _MOST_COMPARISONS:
        # Spaces are junk, or those between changed words would chop a phrase into pieces.
        opcodes = list(SequenceMatcher(str.isspace, removed, added, autojunk=False).get_opcodes())
    yield "span", "".join(old[:head])
    for kind, old_start, old_end, new_start, new_end in opcodes:
        if kind == "equal":
            yield "span", "".join(removed[old_start:old_end])
        else:
            yield "del", "".join(removed[old_start:old_end])
            yield "ins", "".join(added[new_start:new_end])
    yield "span", "".join(old[len(old) - tail :])


def _count_common_prefix(old: list[str], new: list[str]) -> int:
    mismatches = (index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(mismatches, min(len(old), len(new)))


def _join_html(pieces: Iterable[Piece]) -> SafeString:
    return format_html_join("", "<{0}>{1}</{0}>", (piece for piece in pieces if piece[1]))
