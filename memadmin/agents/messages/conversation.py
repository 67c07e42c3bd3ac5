"""Handles each message that an agent receives: recalls memories for its prompt, and perhaps saves it."""

from dataclasses import dataclass, replace

from memadmin.agents.messages.prompt_block import join_lines
from memadmin.agents.models import Agent
from memadmin.agents.profiles import default_scope
from memadmin.agents.profiles.default_scope import Sender
from memadmin.backends.contract import Hit, Status
from memadmin.backends.filters import Field, all_of, equals
from memadmin.core import limits, validation
from memadmin.core.access import Access
from memadmin.core.errors import Conflict
from memadmin.memories import agent_memories, hooks
from memadmin.memories.stores import Stores
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import edits
from memadmin.people import suppression

_TEXT = "content.text"


@dataclass(frozen=True, repr=False)
class IncomingMessage:
    sender: Sender
    text: str  # Blank for an image or a reaction.
    app_id: str | None = None  # Keeps a project's key to one app.


def build_question(agent: Agent, message: IncomingMessage) -> Question:
    query = validation.clean_query(message.text, _TEXT)
    app = [equals(Field.APP_ID, message.app_id)] if message.app_id else []
    where = all_of(default_scope.build_read_filter(agent, message.sender), *app)
    return Question(query, where, agent.context_limit, latest_only=True)


def recall_context(access: Access, agent: Agent, asked: Question) -> list[Hit]:
    """Return the best current memories in the default scope, however weak, with no text twice."""
    stores = Stores(access)
    limit = agent.context_limit + 1
    while True:
        hits = agent_memories.rank_memories(access, replace(asked, limit=min(limit, limits.ITEMS))).hits
        kept: dict[str, Hit] = {}
        for hit in hits:
            text = join_lines(hit.memory.wording)
            is_echo = agent.auto_save and text == join_lines(asked.query)
            if not is_echo and hooks.is_fit_for_prompt(stores, hit.memory):
                kept.setdefault(text, hit)
        if len(kept) >= agent.context_limit or len(hits) < limit:
            return list(kept.values())[: agent.context_limit]
        limit *= 4


def build_auto_save_row(agent: Agent, message: IncomingMessage) -> dict[str, str] | None:
    """Return the memory that `auto_save_message` stores, with its fields named as in an export."""
    if not (agent.auto_save and message.text.strip()):
        return None
    text = validation.clean_text(message.text, _TEXT)
    app = {"app_id": message.app_id} if message.app_id else {}
    return {"memory": text, **default_scope.get_write_scope(agent, message.sender), **app}


def auto_save_message(access: Access, agent: Agent, message: IncomingMessage) -> bool:
    """Store the message as it is, if the profile says so, and say whether it is now stored."""
    row = build_auto_save_row(agent, message)
    if not row:
        return False
    try:
        [outcome] = edits.add_memories(access, agent.tenant, [row])
    except Conflict as refusal:
        if refusal.code != suppression.STOPPED:  # Their conversation goes on, unremembered.
            raise
        return False
    return outcome.status is not Status.WITHHELD
