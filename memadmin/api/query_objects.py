"""Reads an object from a query string, where Mem0's Python client prints a dict as Python does and not as JSON."""

import ast
import json
from typing import Any

from memadmin.api.inputs import require_object
from memadmin.core import limits, validation
from memadmin.core.errors import Invalid


def clean_printed_object(value: object, field: str) -> dict[str, Any]:
    if value == "[object Object]":
        remedy = f"Pass `{field}` through JSON.stringify() first."
        raise Invalid(f"`{field}` arrived as [object Object], so nothing was deleted. {remedy}", field=field)
    if isinstance(value, str):
        text = validation.clean_text(value, field)
        try:
            value = validation.load_json(text, f"`{field}`")
        except Invalid as refusal:
            value = _parse_python_literal(text)
            if value is None:
                raise refusal from None
    return require_object(value, field)


def _parse_python_literal(text: str) -> Any:
    """Return the JSON value that a literal spells, or None if it spells none or gives a key twice. Nothing is run."""
    if len(text) > limits.TEXT_BYTES // 8:  # Python's parser is not made for long input from outside.
        return None
    try:
        tree = ast.parse(text.strip(), mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Dict):
                keys = {ast.literal_eval(key) for key in node.keys if key}
                if len(keys) < len(node.keys):
                    return None
        return validation.load_json(json.dumps(ast.literal_eval(tree), allow_nan=False), "It")
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError, OverflowError, Invalid):
        return None
