"""What an agent does with each message that it receives: recalls for its prompt, and perhaps saves it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from memadmin.agents.models import Agent
from memadmin.agents.profiles import default_scope
from memadmin.agents.profiles.default_scope import Sender
from memadmin.backends.contract import Hit, Status
from memadmin.backends.filters import Field, all_of, equals
from memadmin.backends.memory import Memory
from memadmin.core import limits, validation
from memadmin.core.access import Access
from memadmin.core.errors import Conflict
from memadmin.memories import agent_memories
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import edits
from memadmin.people import suppression

HEADING = "Mem0 memories:"

_TEXT = "content.text"


@dataclass(frozen=True, repr=False)
class Message:
    sender: Sender
    text: str  # Blank for an image or a reaction.
    app_id: str | None = None  # Keeps a project's key to one app.


def question(agent: Agent, message: Message) -> Question:
    query = validation.clean_query(message.text, _TEXT)
    app = [equals(Field.APP_ID, message.app_id)] if message.app_id else []
    where = all_of(default_scope.read_scope(agent, message.sender), *app)
    return Question(query, where, agent.context_limit, latest_only=True)


def context(access: Access, agent: Agent, asked: Question) -> list[Hit]:
    """The best current memories in the default scope, however weak, with no text twice."""
    wanted = agent.context_limit + 1
    while True:
        hits = agent_memories.ranking(access, replace(asked, limit=min(wanted, limits.ITEMS))).hits
        kept: dict[str, Hit] = {}
        for hit in hits:
            if not _echoes(agent, hit.memory, asked.query):
                kept.setdefault(line(hit.memory), hit)
        if len(kept) >= agent.context_limit or len(hits) < wanted:
            return list(kept.values())[: agent.context_limit]
        wanted *= 4


def line(memory: Memory) -> str:
    """On one line, so that a memory cannot pass for a part of the prompt."""
    return _one_line(memory.wording)


def block(memories: Sequence[Memory]) -> str:
    return "\n- ".join([HEADING, *map(line, memories)]) if memories else ""


def would_save(agent: Agent, message: Message) -> dict[str, str] | None:
    """The memory that `receive` stores, named as in an export."""
    if not (agent.auto_save and message.text.strip()):
        return None
    app = {"app_id": message.app_id} if message.app_id else {}
    return {
        "memory": validation.clean_text(message.text, _TEXT),
        **default_scope.write_scope(agent, message.sender),
        **app,
    }


def receive(access: Access, agent: Agent, message: Message) -> bool:
    """Store the message as it is, if the profile says so, and say whether it is now stored."""
    if not (row := would_save(agent, message)):
        return False
    try:
        [outcome] = edits.add(access, agent.tenant, [row])
    except Conflict as refusal:
        if refusal.code != suppression.STOPPED:  # Their conversation goes on, unremembered.
            raise
        return False
    return outcome.status is not Status.WITHHELD


def _echoes(agent: Agent, memory: Memory, question: str) -> bool:
    return agent.auto_save and line(memory) == _one_line(question)


def _one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, text.splitlines())))
