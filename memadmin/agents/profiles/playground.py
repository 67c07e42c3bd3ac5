"""Shows staff what an agent's profile makes of a message or a signal. It stores nothing, and audits the read."""

from dataclasses import dataclass
from typing import Any

from memadmin.agents.messages import conversation, prompt_block
from memadmin.agents.messages.conversation import IncomingMessage
from memadmin.agents.models import Agent
from memadmin.agents.profiles import default_scope, signal_capture
from memadmin.agents.profiles.default_scope import Sender
from memadmin.backends.filters import Field, Not, all_of, equals, present
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Forbidden, Invalid, Unavailable
from memadmin.memories import agent_memories, audit_events, records
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.memories.write.checks import check_adds
from memadmin.people import aliases, suppression
from memadmin.trail.actions import Action

_READ_ONLY = "Nothing: this agent may only read."
_WITHHELD = "Nothing: it repeats what staff retracted, so it would be withheld for review."
_REFUSALS = (Conflict, Forbidden, Invalid, Unavailable)  # The agent's, and not those of whoever is trying it out.


@dataclass(frozen=True, repr=False)
class PlaygroundResult:
    scope: dict[str, str]
    row: dict[str, Any] | None  # What would be stored.
    why_not: str  # For when that is nothing.
    block: str | None = None  # A signal recalls nothing.
    recalled: int = 0


def try_message(access: Access, agent: Agent, message: IncomingMessage) -> PlaygroundResult:
    access = _narrow_to_agent(access, agent)
    if agent.tenant.app_id and message.app_id not in (None, agent.tenant.app_id):
        raise Invalid(f"This agent belongs to the app “{agent.tenant.app_id}”, and reaches no other.", field="app_id")
    scope = default_scope.get_scope_ids(agent, message.sender)
    app_id = agent.tenant.app_id or message.app_id
    if app_id:
        scope["app_id"] = app_id
    hits = conversation.recall_context(access, agent, conversation.build_question(agent, message))
    memories = [hit.memory for hit in hits]
    audit_events.record(Stores(access), Action.MEMORY_SEARCHED, memories, agent=agent.pk)
    row = None if agent.read_only else conversation.build_auto_save_row(agent, message)
    why_not = _READ_ONLY if agent.read_only else "Nothing: the profile does not save messages."
    if row:
        try:
            row = _preview_add(access, edits.build_memory(agent.tenant, row), _resolve_aliases(agent, row))
            why_not = _WITHHELD
        except _REFUSALS as refusal:
            row = None
            why_not = f"Nothing: the message would be refused. {refusal}"
    scope = _resolve_aliases(agent, scope)
    return PlaygroundResult(scope, row, why_not, prompt_block.format_block(agent, memories), len(memories))


def try_signal(access: Access, agent: Agent, sent: object) -> PlaygroundResult:
    access.require(Permission.DEVELOP, agent.tenant.parts)
    access = _narrow_to_agent(access, agent)
    signal = signal_capture.parse_signal(sent)
    row = signal_capture.build_record_row(agent, signal)
    if not row or agent.read_only:
        return PlaygroundResult({}, None, _explain_uncaptured(agent, signal))
    try:
        record = records.build_record(agent.tenant, row)
        row = _preview_add(access, record, _resolve_aliases(agent, row))
    except _REFUSALS as refusal:
        return PlaygroundResult({}, None, f"Nothing: the call would be refused. {refusal}")
    if records.is_known(access, record):
        why_not = "Nothing: this signal was captured before. Its record is stored, or in the trash."
        return PlaygroundResult({}, None, why_not)
    [record] = aliases.use_main_ids([record])
    scope = {name: getattr(record, name) for name in ("namespace", "agent_id", "subject", "app_id")}
    return PlaygroundResult({name: value for name, value in scope.items() if value}, row, _WITHHELD)


def guess_sender(access: Access, agent: Agent, *, user_id: str = "", app_id: str | None = None) -> Sender | None:
    """Return the ids of the newest memory of the kind that this profile writes, for a test with no real message."""
    if agent.scope_mode == Agent.ScopeMode.AGENT:
        owner = all_of(present(Field.AGENT_ID), Not(present(Field.USER_ID)))
    else:
        owner = equals(Field.USER_ID, user_id) if user_id else present(Field.USER_ID)
    where = all_of(owner, *([equals(Field.APP_ID, app_id)] if app_id else []))
    for memory in agent_memories.list_memories(_narrow_to_agent(access, agent), where, limit=1).memories:
        return Sender(memory.user_id, memory.agent_id, memory.run_id)
    return None


def _preview_add(access: Access, memory: Memory, row: dict[str, Any]) -> dict[str, Any] | None:
    """Return the row as an add would store it, or None if it would be withheld. Raise what an add would raise."""
    stores = Stores(access)
    stores.require_active_app(memory.app_id)
    [memory] = aliases.use_main_ids([memory])
    [checked] = check_adds(stores, [memory])
    if not checked:
        return None
    suppression.require_storable([checked])
    stores.require_fit_for_mem0([checked])
    before = to_row(memory)
    return row | {name: value for name, value in to_row(checked).items() if value != before[name]}


def _resolve_aliases(agent: Agent, row: dict[str, Any]) -> dict[str, Any]:
    [memory] = aliases.use_main_ids([edits.build_memory(agent.tenant, {"memory": "Any text", **row})])
    return row | {name: getattr(memory, name) for name in ("user_id", "subject") if name in row}


def _explain_uncaptured(agent: Agent, signal: signal_capture.Signal) -> str:
    if agent.read_only:
        return _READ_ONLY
    if signal.type in ("memory.remember", "memory.recall", "memory.forget"):
        return "This type is not captured. It runs an action on its data, which the playground does not do."
    if not agent.auto_capture:
        return "Nothing: the profile does not capture signals."
    if agent.capture_rules.get(signal.type, {}).get("skip"):
        return "Nothing: a rule skips this type."
    return f"Nothing: this type matches none of the profile's patterns ({', '.join(agent.capture_patterns)})."


def _narrow_to_agent(access: Access, agent: Agent) -> Access:
    """Return as much of the viewer's access as the agent's keys have."""
    access.require(Permission.READ, agent.tenant.parts)
    if agent.tenant.is_inactive:
        state = "being deleted" if agent.tenant.deletion_started else "suspended"
        raise Invalid(f"This agent's {agent.tenant.level} is {state}, so each of its calls is refused.")
    return access.within(agent.tenant.parts).as_preview()
