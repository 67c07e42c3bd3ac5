"""Decides what an add stores from a conversation."""

from collections.abc import Mapping, Sequence
from typing import Any

from memadmin.agents.messages.small_talk import is_small_talk
from memadmin.agents.messages.turns import SPEAKERS, Turn
from memadmin.backends.contract import AddOptions, Outcome
from memadmin.core import limits, validation
from memadmin.core.access import Access
from memadmin.core.errors import Invalid
from memadmin.memories.models import PendingChange
from memadmin.memories.read.scopes import OWNER_FIELDS
from memadmin.memories.remote import pending
from memadmin.memories.write import edits
from memadmin.memories.write.commit import Then
from memadmin.tenants.models import Tenant


def extract_at_mem0(
    access: Access, tenant: Tenant, turns: Sequence[Turn], fields: Mapping[str, Any], options: AddOptions, *, wait: bool
) -> PendingChange | None:
    """Have the project's Mem0 extract facts from a conversation. Return None if it cannot, or there is no content."""
    kept = _select_turns(_repair_context(turns, fields), fields, SPEAKERS)
    messages: list[dict[str, Any]] = []
    for place, turn in enumerate(turns):
        contents = [kept[place].text] if place in kept else []
        messages += [{"role": turn.role, "content": content} for content in (*contents, *turn.attachments) if content]
    if not messages:
        return None
    template = edits.build_memory(tenant, {**fields, "memory": "Conversation"})  # Only its other fields are used.
    return pending.extract_facts(access, template, messages, wait=wait, options=options)


def store_turns(
    access: Access,
    tenant: Tenant,
    turns: Sequence[Turn],
    fields: Mapping[str, Any],
    *,
    infer: bool,
    then: Then | None = None,
    only_adds: bool = False,
) -> list[Outcome]:
    """Store a memory for each turn worth keeping. `fields` are named as in an export, and go on every one."""
    # What an assistant says to a person is not a fact about them.
    roles = ("user",) if infer and fields.get("user_id") else SPEAKERS
    kept = [turn for turn in _select_turns(turns, fields, roles).values() if not (infer and is_small_talk(turn.words))]
    rows = [{**fields, "memory": turn.text} for turn in kept]
    return edits.add_memories(access, tenant, rows, then=then, replaces=[()] * len(rows) if only_adds else None)


def get_extractable_turns(turns: Sequence[Turn], fields: Mapping[str, Any]) -> list[Turn]:
    return list(_select_turns(_repair_context(turns, fields), fields, SPEAKERS).values())


def _repair_context(turns: Sequence[Turn], fields: Mapping[str, Any]) -> Sequence[Turn]:
    """Repair the assistant's turns. Beside a person's words they are only context, and must not fail the add."""
    if not fields.get("user_id"):
        return turns
    repaired = (Turn(turn.role, turn.text and _repair_text(turn.text), is_named=turn.is_named) for turn in turns)
    return [turn if turn.role == "user" else context for turn, context in zip(turns, repaired, strict=True)]


def _select_turns(turns: Sequence[Turn], fields: Mapping[str, Any], roles: Sequence[str]) -> dict[int, Turn]:
    """Return the turns with text to keep, by their place in the conversation."""
    if not any(fields.get(owner) for owner in OWNER_FIELDS):
        raise Invalid("Say whose memory this is, with `user_id`, `agent_id`, `run_id` or `app_id`.", code="no_scope")
    for turn in turns:
        if turn.role in roles:
            turn.require_readable()
    kept = {place: turn for place, turn in enumerate(turns) if turn.role in roles and turn.text is not None}
    # An assistant's turn is blank when it only calls a tool, which is no reason to refuse the rest.
    kept = {place: turn for place, turn in kept.items() if turn.role == "user" or (turn.text or "").strip()} or kept
    texts = {place: validation.clean_text(turn.text, f"messages[{place}].content") for place, turn in kept.items()}
    return {place: Turn(kept[place].role, text, is_named=kept[place].is_named) for place, text in texts.items()}


def _repair_text(text: str) -> str:
    """Return as much of a text as can be stored."""
    return text.replace("\0", "").encode(errors="ignore")[: limits.TEXT_BYTES].decode(errors="ignore")
