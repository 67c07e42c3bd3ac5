"""Checks a profile's capture patterns and rules, as a form, a command or JSON gives them."""

from typing import Any

from memadmin.backends.serialization import CLEANERS
from memadmin.core import validation
from memadmin.core.errors import Invalid

_RULE = {"skip": validation.clean_flag, "text": validation.clean_text} | {
    name: CLEANERS[name] for name in ("class", "kind", "source", "tags", "metadata")
}


def clean_patterns(value: object, field: str) -> list[str]:
    """A list, as JSON or separated by commas or line breaks."""
    if isinstance(value, str):
        as_json = value.lstrip().startswith("[")
        value = validation.load_json(value, f"`{field}`") if as_json else value.replace(",", " ").split()
    return list(validation.clean_labels(value, field))


def clean_rules(value: object, field: str) -> dict[str, dict[str, Any]]:
    """An object that maps a signal's exact type to its rule."""
    try:
        rules = validation.load_json(value.strip() or "{}", f"`{field}`") if isinstance(value, str) else value
        return {
            validation.clean_label(kind, field): _clean_rule(rule, f"{field}[{kind[:80]}]")
            for kind, rule in validation.clean_object(rules, field).items()
        }
    except Invalid as problem:
        problem.field = field
        raise


def _clean_rule(rule: object, field: str) -> dict[str, Any]:
    parts = validation.clean_object(rule, field)
    if unknown := [name for name in parts if name not in _RULE]:
        raise Invalid(f"`{field}` has no part `{unknown[0][:40]}`. A rule's parts are {', '.join(_RULE)}.")
    cleaned: dict[str, Any] = {name: _RULE[name](value, f"{field}.{name}") for name, value in parts.items()}
    return cleaned | ({"tags": list(cleaned["tags"])} if "tags" in cleaned else {})
