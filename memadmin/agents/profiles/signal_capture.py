"""Validates an agent's capture patterns and rules, and says which record a signal becomes under them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memadmin.agents.models import Agent
from memadmin.agents.profiles.default_scope import get_placement_fields
from memadmin.backends.serialization import CLEANERS
from memadmin.core import times, validation
from memadmin.core.errors import Invalid
from memadmin.memories.records import derive_id

Cleaner = Callable[[Any, str], Any]


@dataclass(frozen=True, repr=False, kw_only=True)
class Signal:
    type: str
    id: str | None = None
    source: str | None = None
    subject: str | None = None  # CloudEvents' subject, which is any text. The person is `user_id`.
    time: datetime | None = None
    data: Any = None
    user_id: str | None = None
    agent_id: str | None = None
    app_id: str | None = None
    namespace: str | None = None

    @property
    def content(self) -> dict[str, Any]:
        if self.data is None:
            return {}
        return self.data if isinstance(self.data, dict) else {"value": self.data}

    @property
    def identity(self) -> list[Any]:
        """Return what stays the same when the signal is sent again. With no id, that is all of its content."""
        return [self.type, self.source, self.user_id, self.id or [self.subject, str(self.time), self.data]]


FIELDS: dict[str, Cleaner] = {
    "type": validation.clean_label,
    "id": validation.clean_label,
    "source": validation.clean_text,
    "subject": validation.clean_text,
    "time": times.clean_milliseconds,
    "data": validation.clean_json,
    "user_id": validation.clean_id,
    "agent_id": validation.clean_id,
    "app_id": validation.clean_id,
    "namespace": validation.clean_label,
}


def parse_signal(sent: object) -> Signal:
    """Read a signal from its JSON. Unknown attributes are ignored, since CloudEvents lets a sender add its own."""
    if not isinstance(sent, dict):
        raise Invalid("A signal must be a JSON object.")
    if sent.get("type") is None:
        raise Invalid("`type` is missing.", field="type")
    return Signal(**{name: clean(sent[name], name) for name, clean in FIELDS.items() if sent.get(name) is not None})


def build_record_row(agent: Agent, signal: Signal) -> dict[str, Any] | None:
    """Return the signal's record, with its fields named as in an export, or None if it is not captured."""
    rule = agent.capture_rules.get(signal.type, {})
    is_match = any(matches_pattern(pattern, signal.type) for pattern in agent.capture_patterns)
    if not (agent.auto_capture and is_match) or rule.get("skip"):
        return None
    memory_class, kind, text, tags = _get_defaults(signal)
    metadata = {"signal_id": signal.id, "signal_type": signal.type, "subject": signal.subject}
    row = {
        "id": derive_id("captured", *signal.identity),
        **get_placement_fields(agent, namespace=signal.namespace, agent_id=signal.agent_id, user_id=signal.user_id),
        "app_id": signal.app_id,
        "class": rule.get("class", memory_class),
        "kind": rule.get("kind", kind),
        "memory": rule.get("text", text),
        "content": signal.content,
        "tags": list(dict.fromkeys([*tags, signal.type, *rule.get("tags", ())])),
        "source": rule.get("source", signal.source),
        "observed_at": times.to_milliseconds(signal.time) if signal.time else None,
        "metadata": {name: value for name, value in metadata.items() if value} | rule.get("metadata", {}),
    }
    return {name: value for name, value in row.items() if value is not None}


def _get_defaults(signal: Signal) -> tuple[str, str, str | None, list[str]]:
    """Return the class, kind, text and tags that a rule starts from."""
    data = signal.content
    match signal.type:
        case "ai.react.query":
            return "episodic", "user_query", _find_text(data, "query", "text"), ["ai", "query"]
        case "ai.llm.response":
            text = _find_text(data, "text", "answer", "content", "result")
            return "episodic", "assistant_response", text, ["ai", "llm"]
        case "ai.tool.result":
            tool = _find_text(data, "tool_name", "name", clean=validation.clean_label) or "tool"
            return "episodic", "tool_result", f"{tool} result", ["ai", "tool", tool]
    return "working", "signal_event", signal.type, ["signal"]


def _find_text(data: dict[str, Any], *names: str, clean: Cleaner = validation.clean_text) -> str | None:
    for name in names:
        value = data.get(name)
        text = value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
        if text and text.strip():
            return clean(text, f"data.{name}")
    return None


def matches_pattern(pattern: str, signal_type: str) -> bool:
    """Say whether a type matches, without backtracking. A final `.*` takes any depth; another `*` stops at a dot."""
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


_RULE_CLEANERS: dict[str, Cleaner] = {"skip": validation.clean_flag, "text": validation.clean_text}
_RULE_CLEANERS |= {name: CLEANERS[name] for name in ("class", "kind", "source", "tags", "metadata")}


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
