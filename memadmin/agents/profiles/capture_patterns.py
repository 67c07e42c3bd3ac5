"""Validates a profile's capture patterns and rules, and matches a signal's type to a pattern without backtracking."""

from typing import Any

from memadmin.backends.serialization import CLEANERS
from memadmin.core import validation
from memadmin.core.errors import Invalid


def matches_pattern(pattern: str, signal_type: str) -> bool:
    """Say whether a type matches. A final `.*` stands for the rest at any depth. Any other `*` stops at a dot."""
    pattern_parts = pattern.split(".")
    parts = signal_type.split(".")
    if pattern.endswith(".*"):
        parts = parts[: len(pattern_parts)]
    return len(pattern_parts) == len(parts) and all(map(_part_matches, pattern_parts, parts))


def _part_matches(pattern: str, part: str) -> bool:
    if "*" not in pattern:
        return pattern == part
    head, *middle, tail = pattern.split("*")
    if len(head) + len(tail) > len(part) or not (part.startswith(head) and part.endswith(tail)):
        return False
    rest = part[len(head) : len(part) - len(tail)]
    for piece in filter(None, middle):
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True


_RULE_CLEANERS = {"skip": validation.clean_flag, "text": validation.clean_text} | {
    name: CLEANERS[name] for name in ("class", "kind", "source", "tags", "metadata")
}


def clean_patterns(value: object, field: str) -> list[str]:
    """Read a list of patterns, given as JSON or separated by commas or line breaks."""
    if isinstance(value, str):
        as_json = value.lstrip().startswith("[")
        value = validation.load_json(value, f"`{field}`") if as_json else value.replace(",", " ").split()
    return list(validation.clean_labels(value, field))


def clean_rules(value: object, field: str) -> dict[str, dict[str, Any]]:
    """Read an object that maps a signal's exact type to its rule."""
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
    unknown = [name for name in parts if name not in _RULE_CLEANERS]
    if unknown:
        raise Invalid(f"`{field}` has no part `{unknown[0][:40]}`. A rule's parts are {', '.join(_RULE_CLEANERS)}.")
    cleaned: dict[str, Any] = {name: _RULE_CLEANERS[name](value, f"{field}.{name}") for name, value in parts.items()}
    return cleaned | ({"tags": list(cleaned["tags"])} if "tags" in cleaned else {})
