"""Decides what an add stores from a conversation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memadmin.backends.contract import Outcome
from memadmin.core import limits, values
from memadmin.core.access import Access
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories import editing, pending
from memadmin.memories.commit import Then
from memadmin.memories.models import Pending
from memadmin.memories.scoping import OWNERS
from memadmin.tenants.models import Tenant

ROLES = ("user", "assistant", "system", "developer", "tool", "function")


@dataclass(frozen=True, repr=False)
class Turn:
    role: str
    text: str | None  # None for an image, a document or a tool call.


def clean_turns(messages: object, field: str) -> list[Turn]:
    """A conversation from a list of messages, or from one. A bare string is something that the user said."""
    items = messages if isinstance(messages, list) else [messages]
    if not items:
        raise Invalid(f"`{field}` is empty.", field=field)
    if len(items) > limits.ITEMS:
        raise TooLarge(f"`{field}` is over the limit of {limits.ITEMS:,} messages.", field=field)
    return [_turn(item, f"{field}[{place}]") for place, item in enumerate(items)]


def hand_to_mem0(
    access: Access, tenant: Tenant, turns: Sequence[Turn], fields: Mapping[str, Any], *, wait: bool
) -> Pending | None:
    """Have the project's backend draw facts from a conversation. None if it cannot, or if there is nothing to send."""
    if not (tenant.remote and (said := spoken(turns, fields))):
        return None
    messages = [{"role": turn.role, "content": turn.text or ""} for turn in said]
    return pending.extract(access, editing.placed(tenant, {**fields, "memory": said[0].text}), messages, wait=wait)


def remember(
    access: Access,
    tenant: Tenant,
    turns: Sequence[Turn],
    fields: Mapping[str, Any],
    *,
    infer: bool,
    then: Then | None = None,
) -> list[Outcome]:
    """Store a memory for each turn worth keeping. `fields` are named as in an export, and go on every one."""
    # What an assistant says to a person is not a fact about them.
    roles = ("user",) if infer and fields.get("user_id") else ("user", "assistant")
    rows = [{**fields, "memory": turn.text} for turn in _worth_keeping(turns, fields, roles)]
    return editing.add(access, tenant, rows, then=then)


def spoken(turns: Sequence[Turn], fields: Mapping[str, Any]) -> list[Turn]:
    """The turns that facts can be drawn from."""
    return _worth_keeping(turns, fields, ("user", "assistant"))


def _worth_keeping(turns: Sequence[Turn], fields: Mapping[str, Any], roles: Sequence[str]) -> list[Turn]:
    if not any(fields.get(owner) for owner in OWNERS):
        raise Invalid("Say whose memory this is, with `user_id`, `agent_id`, `run_id` or `app_id`.", code="no_scope")
    kept = {place: turn for place, turn in enumerate(turns) if turn.role in roles and turn.text is not None}
    # An assistant's turn is blank when it only calls a tool, which is no reason to refuse the rest.
    kept = {place: turn for place, turn in kept.items() if turn.role == "user" or (turn.text or "").strip()} or kept
    return [Turn(turn.role, values.clean_text(turn.text, f"messages[{place}].content")) for place, turn in kept.items()]


def _turn(message: object, field: str) -> Turn:
    if isinstance(message, str):
        return Turn("user", message)
    if not isinstance(message, dict):
        raise Invalid(f"`{field}` must be text, or an object with `role` and `content`.", field=field)
    if (role := values.clean_label(message.get("role", "user"), f"{field}.role").lower()) not in ROLES:
        raise Invalid(f"`{field}.role` must be one of {', '.join(ROLES)}.", field=field)
    if message.get("content") is None and role != "user":
        return Turn(role, None)
    return Turn(role, _text(message.get("content"), f"{field}.content"))


def _text(content: object, field: str) -> str | None:
    if not isinstance(content, dict | list):
        return values.clean_string(content, field)
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    found = [values.clean_string(text, field) for text in texts if text is not None]
    return "\n".join(found) if found else None
