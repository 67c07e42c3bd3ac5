"""Cleans values from outside. Each function returns the value as it is stored, or raises `Invalid` naming the field."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge

WILDCARD = "*"
# A digit and no spaces, so that a name or an address does not pass for a ticket and stay in the audit log for ever.
REFERENCE = re.compile(r"(?=.*\d)[A-Za-z0-9#_./:-]{1,40}", re.ASCII)


def clean_string(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise Invalid(f"`{field}` must be text.", field=field)
    if "\0" in value:
        raise Invalid(f"`{field}` contains a NUL character, which cannot be stored.", field=field)
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Invalid(f"`{field}` contains half of a Unicode surrogate pair.", field=field) from None
    return value


def clean_text(value: object, field: str) -> str:
    """Return text that is not blank, exactly as it came."""
    text = clean_string(value, field)
    if len(text.encode()) > limits.TEXT_BYTES:
        raise TooLarge(f"`{field}` is over the limit of {limits.TEXT_BYTES // limits.KIB} KiB.", field=field)
    if not text.strip():
        raise Invalid(f"`{field}` is blank.", field=field)
    return text


def clean_query(value: object, field: str) -> str:
    """Return a query, or only its end if it is over the limit. So long a query is a chat, whose question is last."""
    if isinstance(value, str) and len(value.encode(errors="replace")) > limits.TEXT_BYTES:
        value = value.rstrip()[-limits.QUERY_END :]
    return clean_text(value, field)


def clean_label(value: object, field: str) -> str:
    """Return a short name, such as a tag. A whole number counts as its digits."""
    label = clean_string(str(value) if type(value) is int else value, field).strip()
    if not label:
        raise Invalid(f"`{field}` is blank.", field=field)
    if len(label) > limits.ID_LENGTH:
        raise Invalid(f"`{field}` is over the limit of {limits.ID_LENGTH} characters.", code="too_large", field=field)
    return label


def clean_id(value: object, field: str) -> str:
    """Return an id with its letter case kept. This is the one place that trims ids, for reads, writes and deletes."""
    label = clean_label(value, field)
    if label == WILDCARD:
        raise Invalid(f"`{field}` cannot be `*`, which is Mem0's wildcard and nobody's id.", field=field)
    return label


def clean_labels(value: object, field: str) -> tuple[str, ...]:
    """Return a list's labels in order, without duplicates."""
    if not isinstance(value, list | tuple):
        raise Invalid(f"`{field}` must be a list.", field=field)
    if len(value) > limits.ITEMS:
        raise TooLarge(f"`{field}` is over the limit of {limits.ITEMS:,} items.", field=field)
    return tuple(dict.fromkeys(clean_label(item, field) for item in value))


def clean_email(value: object, field: str) -> str:
    email = clean_label(value, field)
    try:
        validate_email(email)
    except ValidationError:
        raise Invalid(f"`{field}` is not an email address.", field=field) from None
    return email


def clean_reference(value: object, field: str) -> str:
    reference = clean_label(value, field)
    if not REFERENCE.fullmatch(reference):
        message = f"`{field}` goes in the audit log, so it needs a digit and no spaces, as in CASE-1042."
        raise Invalid(message, field=field)
    return reference


def clean_flag(value: object, field: str) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise Invalid(f"`{field}` must be true or false.", field=field)
    return word in ("true", "yes", "1")


def clean_json(value: Any, field: str) -> Any:
    too_large = TooLarge(f"`{field}` is over the limit of {limits.JSON_BYTES // limits.KIB} KiB.", field=field)
    for count, leaf in enumerate(_walk_leaves(value, field, depth=1)):
        if 2 * count > limits.JSON_BYTES:  # Each takes a character and a comma at least.
            raise too_large
        if isinstance(leaf, str):
            clean_string(leaf, field)
        elif isinstance(leaf, float) and not math.isfinite(leaf):
            raise Invalid(f"`{field}` contains NaN or an infinite number, which JSON does not allow.", field=field)
    if len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()) > limits.JSON_BYTES:
        raise too_large
    return value


def clean_object(value: object, field: str) -> dict[str, Any]:
    return clean_json(require_object(value, field), field)


def require_object(value: object, field: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(f"`{field}` must be a JSON object.", field=field)
    return value


def load_json(text: str | bytes, source: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _build_object(pairs, source))
    except json.JSONDecodeError as error:
        raise Invalid(f"{source} is not valid JSON: {error.msg} (character {error.pos + 1}).") from None
    except RecursionError:
        raise Invalid(f"{source} is nested past the limit of {limits.JSON_DEPTH} levels.", code="too_large") from None
    except ValueError:
        raise Invalid(f"{source} is not UTF-8 text, or contains a number with too many digits.") from None


def _build_object(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    """Refuse a key that is given twice with different values. `json` would silently keep only the last."""
    result: dict[str, Any] = {}
    for name, value in pairs:
        if result.setdefault(name, value) is not value and result[name] != value:
            raise Invalid(f"{source} gives {json.dumps(name[:40])} twice, with different values.")
    return result


def _walk_leaves(value: Any, field: str, depth: int) -> Iterator[Any]:
    if not isinstance(value, dict | list):
        yield value
        return
    if depth > limits.JSON_DEPTH:
        message = f"`{field}` is nested past the limit of {limits.JSON_DEPTH} levels."
        raise Invalid(message, code="too_large", field=field)
    children = [*value, *value.values()] if isinstance(value, dict) else value
    for child in children:
        yield from _walk_leaves(child, field, depth + 1)
