"""Items of a LangGraph store, as `Item.dict()` gives them, and tables with the same three columns."""

import ast
from contextlib import suppress
from typing import Any

from memadmin.core import limits
from memadmin.core.errors import Invalid
from memadmin.core.values import load_json

UNOWNED = (
    "Some items name no `user_id`, so they belong to nobody here, and erasing a person would not remove them. "
    "A namespace does not say which of its parts is a person: give each personal item a `user_id`."
)

_TEXTS = ("memory", "text", "content", "data")


def is_item(fields: dict[str, Any]) -> bool:
    return {"namespace", "key", "value"} <= fields.keys() and not {"memory", "content"} & fields.keys()


def to_fields(item: dict[str, Any]) -> dict[str, Any]:
    """Return the record's fields that stand for an item's namespace, key and value."""
    namespace, value = _decoded(item["namespace"]), _decoded(item["value"])
    if isinstance(namespace, list) and all(isinstance(label, str) for label in namespace):
        namespace = ".".join(namespace)  # LangGraph allows no full stop in a label, and joins them so itself.
    fields = {"namespace": namespace, "id": item["key"], "content": value, "memory": _text(value)}
    if isinstance(value, dict) and not {"user_id", "subject"} & item.keys():
        fields["user_id"] = value.get("user_id")
    return fields


def _text(value: Any) -> str | None:
    if isinstance(value, dict):  # LangMem nests it: {"kind": "Memory", "content": {"content": "…"}}.
        inner = value.get("content")
        found = [value.get(name) for name in _TEXTS] + [inner.get("content") if isinstance(inner, dict) else None]
        return next((text for text in found if isinstance(text, str) and text.strip()), None)
    return value if isinstance(value, str) else None


def _decoded(cell: Any) -> Any:
    """A table holds lists and objects as text, in JSON's spelling or in Python's."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", "(")) and len(cell) <= limits.JSON_BYTES:
        with suppress(Invalid):
            return load_json(cell, "The cell")
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(cell.strip())
            if isinstance(value, tuple | list | dict):
                return list(value) if isinstance(value, tuple) else value
    return cell
