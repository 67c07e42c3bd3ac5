"""What one add asks of the extractor, beside its project's instructions."""

from collections.abc import Mapping
from typing import Any

from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, TooLarge

CATEGORIES = "custom_categories"

# By the names of Mem0's options. The categories are a list of objects, each a name and its description.
Guidance = Mapping[str, Any]


def choose_guidance(options: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that guide this add. As at Mem0, the agent's instructions are for its own memories."""
    guidance = {name: options.get(name) for name in ("includes", "excludes", "custom_instructions", CATEGORIES)}
    if options.get("agent_custom_instructions") and fields.get("agent_id") and not fields.get("user_id"):
        guidance["custom_instructions"] = options["agent_custom_instructions"]
    return {name: value for name, value in guidance.items() if value}


def list_category_names(guidance: Guidance) -> list[str]:
    return [name for category in guidance.get(CATEGORIES, ()) for name in category]


def clean_instructions(value: object, field: str) -> str:
    text = validation.clean_string(value, field).replace("\r\n", "\n").strip()
    if len(text.encode()) > limits.TEXT_BYTES:
        raise TooLarge(f"`{field}` is over the limit of {limits.TEXT_BYTES // limits.KIB} KiB.", field=field)
    return text


def clean_categories(value: object, field: str) -> list[dict[str, str]]:
    """Read a list of objects that give names and their descriptions. One object, or a list of names, will do."""
    value = validation.clean_json(value, field)
    described: dict[str, str] = {}
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, str | dict):
            raise Invalid(f"`{field}` must be a list of objects, each with a name and its description.", field=field)
        for name, description in ({item: item} if isinstance(item, str) else item).items():
            described[validation.clean_label(name, field)] = clean_instructions(description or name, field)
    if len(described) > limits.ITEMS:
        raise TooLarge(f"`{field}` is over the limit of {limits.ITEMS:,} items.", field=field)
    return [{name: description} for name, description in described.items()]
