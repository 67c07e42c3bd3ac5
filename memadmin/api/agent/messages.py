"""Takes the messages that an agent receives."""

from typing import Annotated, Any

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from memadmin.agents.messages import conversation, prompt_block
from memadmin.agents.profiles.default_scope import Sender
from memadmin.api.auth import AgentRequest, record_trace
from memadmin.api.inputs import ArgumentsIn, Id, clean_with, with_example
from memadmin.core import validation
from memadmin.core.errors import Invalid
from memadmin.memories.traces.models import Trace

# A framework's message describes itself with these. Elsewhere they would be options that narrow a request.
_ENVELOPE = ("id", "createdAt", "created_at", "timestamp", "metadata", "type", "sessionId")


class ContentIn(BaseModel):
    text: Annotated[str | None, clean_with(lambda text, _: validation.clean_string(text, "content.text"))] = None


class MessageIn(ArgumentsIn):
    user_id: Id | None = Field(None, description="Who sent it.")
    agent_id: Id | None = Field(None, description="Who received it.")
    room_id: Id | None = Field(None, description="The channel, thread or ticket.")
    entityId: Id | None = Field(None, description="The same as `user_id`.")
    agentId: Id | None = Field(None, description="The same as `agent_id`.")
    roomId: Id | None = Field(None, description="The same as `room_id`.")
    content: ContentIn

    reports_unknown = False  # A framework's message has many fields of its own.

    model_config = with_example(user_id="alice", room_id="kitchen", content={"text": "What should I cook?"})

    @classmethod
    def collect_options(cls, data: Any, request: AgentRequest) -> Any:
        return {name: value for name, value in super().collect_options(data, request).items() if name not in _ENVELOPE}

    def to_message(self) -> conversation.IncomingMessage:
        user_id = self._get_id("user_id", "entityId")
        agent_id = self._get_id("agent_id", "agentId")
        room_id = self._get_id("room_id", "roomId")
        return conversation.IncomingMessage(Sender(user_id, agent_id, room_id), self.content.text or "", self.app_id)

    def _get_id(self, name: str, alias: str) -> str | None:
        values = {getattr(self, name), getattr(self, alias)} - {None}
        if len(values) > 1:
            raise Invalid(f"`{name}` and `{alias}` mean the same, and differ here. Send one.", field=name)
        return next(iter(values), None)


class ContextLinesOut(TypedDict):
    mem0Memories: list[str]


class ContextOut(TypedDict):
    """`text` is the block for the prompt, and is empty when nothing is in scope. The others list its lines."""

    text: str
    values: ContextLinesOut
    data: ContextLinesOut


class MessageOut(TypedDict):
    saved: bool


def context(request: AgentRequest, message: MessageIn) -> ContextOut:
    """Search the default scope with the message's text, and answer with a block for the prompt."""
    received = message.to_message()
    question = conversation.build_question(request.key.agent, received)
    hits = conversation.recall_context(request.access, request.key.agent, question)
    record_trace(request, Trace.Kind.CONTEXT, question, [(hit.memory, hit.score) for hit in hits], received.sender)
    memories = [hit.memory for hit in hits]
    lines = ContextLinesOut(mem0Memories=prompt_block.format_lines(request.key.agent, memories))
    return ContextOut(text=prompt_block.format_block(request.key.agent, memories), values=lines, data=lines)


def receive(request: AgentRequest, message: MessageIn) -> MessageOut:
    """Store the message as it is, if the profile has `auto_save` on."""
    return MessageOut(saved=conversation.auto_save_message(request.access, request.key.agent, message.to_message()))
