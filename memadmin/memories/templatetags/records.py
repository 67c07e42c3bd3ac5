"""Shows a record's content as a tree, and its times as times."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from django import template

from memadmin.core import times
from memadmin.core.templatetags.ui import counted, exact

register = template.Library()

MOST_BRANCHES = 500  # Past these, what is left is shown as JSON, which costs a page far less.
_OPEN_DEPTH = 2
_OPEN_SIZE = 12


@dataclass(frozen=True)
class TreeNode:
    name: str
    text: str  # A leaf's value, or how much a branch holds.
    kind: str = "literal"
    children: tuple["TreeNode", ...] = ()
    open: bool = False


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
