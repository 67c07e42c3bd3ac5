"""Reads the items of a LangGraph store, as `Item.dict()` gives them or as a table with the same three columns."""

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge
from memadmin.core.unicode import compose
from memadmin.core.validation import clean_labels, load_json

PERSON = "{user_id}"
ANY = "*"
UNOWNED = "It has no `user_id`, and no pattern fits its namespace, so erasing its person would not remove it."
ADVICE = (
    "Some LangGraph items have no `user_id`. Give a pattern for each kind of namespace, to say whose they are: "
    f"`memories.{PERSON}` takes the person from the second part, and `docs.{ANY}` says that these are nobody's."
)
MOST_PATTERNS = 50
COLUMNS = {"namespace", "key", "value"}

_TEXTS = ("memory", "text", "content", "data")


def is_item(fields: dict[str, Any]) -> bool:
    return fields.keys() >= COLUMNS and not {"memory", "content"} & fields.keys()


def is_owned(item: dict[str, Any]) -> bool:
    """Return whether the item, or its value, names a person."""
    return _has_owner(item) or _has_owner(to_fields(item))


def _has_owner(fields: dict[str, Any]) -> bool:
    return any(fields.get(name) is not None and str(fields[name]).strip() for name in ("user_id", "subject"))


def to_fields(item: dict[str, Any]) -> dict[str, Any]:
    """Return the record's fields that stand for an item's namespace, key and value."""
    namespace = _decode_cell(item["namespace"])
    value = _decode_cell(item["value"])
    if isinstance(namespace, list) and all(isinstance(label, str) for label in namespace):
        namespace = ".".join(map(str.strip, namespace))  # LangGraph allows no full stop in a label.
    fields = {"namespace": namespace, "id": item["key"], "content": value, "memory": _find_text(value)}
    if isinstance(value, dict) and not _has_owner(item):
        fields["user_id"] = value.get("user_id")
    return fields


def clean_patterns(patterns: Iterable[str]) -> list[str]:
    cleaned = list(clean_labels([pattern for pattern in patterns if pattern.strip()], "namespace"))
    if len(cleaned) > MOST_PATTERNS:
        raise TooLarge(f"Give up to {MOST_PATTERNS} namespace patterns.")
    for pattern in cleaned:
        parts = pattern.split(".")
        is_garbled = any(part not in (PERSON, ANY) and (not part or set(part) & set("{}*")) for part in parts)
        if is_garbled or parts.count(PERSON) > 1:
            raise Invalid(
                f"A namespace pattern has parts between full stops. Each is a name or `{ANY}`, and one may be "
                f"`{PERSON}`, as in `memories.{PERSON}.{ANY}`."
            )
    return cleaned


def find_person(item: dict[str, Any], patterns: Sequence[str]) -> str | None:
    """Return the id in an item's namespace, or None if a pattern says that it is nobody's.

    A pattern that names a person comes before any that does not. An item that none fits is refused.
    """
    namespace = _decode_cell(item["namespace"])
    if not isinstance(namespace, list):
        namespace = str(namespace).split(".")
    labels = [str(label).strip() for label in namespace]
    for pattern in sorted(patterns, key=lambda pattern: PERSON not in pattern):
        parts = pattern.split(".")
        if len(parts) == len(labels) and all(map(_fits, parts, labels)):
            return labels[parts.index(PERSON)] if PERSON in parts else None
    raise Invalid(UNOWNED)


def _fits(part: str, label: str) -> bool:
    return bool(label) and (part in (PERSON, ANY) or compose(part) == compose(label))


def _find_text(value: Any) -> str | None:
    if isinstance(value, dict):  # LangMem nests it: {"kind": "Memory", "content": {"content": "…"}}.
        inner = value.get("content")
        candidates = [value.get(name) for name in _TEXTS] + [inner.get("content") if isinstance(inner, dict) else None]
        return next((text for text in candidates if isinstance(text, str) and text.strip()), None)
    return value if isinstance(value, str) else None


def _decode_cell(cell: Any) -> Any:
    """Decode a list or an object that a table stores as text, in JSON's spelling or in Python's."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", "(")) and len(cell) <= limits.JSON_BYTES:
        with suppress(Invalid):
            return load_json(cell, "The cell")
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(cell.strip())
            if isinstance(value, tuple | list | dict):
                return list(value) if isinstance(value, tuple) else value
    return cell
