"""Updates memories, and takes feedback on them."""

from typing import Annotated, Any

from pydantic import Field

from memadmin.agents.mem0_options import Operation
from memadmin.api import inputs
from memadmin.api.auth import AgentRequest, note_read
from memadmin.api.inputs import ArgumentsIn, IsBatch, Label, OptionsIn, with_example
from memadmin.api.mem0 import schemas, serializers
from memadmin.core.errors import Invalid
from memadmin.memories import agent_memories
from memadmin.memories.write import edits


class EditIn(OptionsIn):
    operation = Operation.UPDATE

    text: inputs.Text | None = None
    memory: inputs.Text | None = Field(None, description="The same as `text`.")
    metadata: inputs.Metadata | None = Field(None, description="Replaces the whole object.")
    categories: inputs.Names | None = None
    timestamp: inputs.Time = Field(None, description="Sets `created_at`.")
    expiration_date: inputs.Date = Field(None, description="Null clears it.")

    def to_row(self) -> dict[str, Any]:
        """Return the fields to change, named as in an export."""
        if self.text and self.memory and self.text != self.memory:
            raise Invalid("`text` and `memory` mean the same, and differ here. Send one.", field="memory")
        text = self.text or self.memory
        sent = {"memory": text, "metadata": self.metadata, "categories": self.categories, "created_at": self.timestamp}
        row: dict[str, Any] = {name: value for name, value in sent.items() if value is not None}
        if "expiration_date" in self.model_fields_set:
            row["expiration_date"] = self.expiration_date
        if not row:
            raise Invalid("Say what to change: `text`, `metadata`, `categories`, `timestamp` or `expiration_date`.")
        return row


class UpdateIn(EditIn, ArgumentsIn):
    model_config = with_example(text="Lives in Boston")


class BatchEditIn(EditIn):
    memory_id: inputs.Id


class BatchUpdateIn(ArgumentsIn):
    operation = Operation.BATCH

    memories: Annotated[list[BatchEditIn], IsBatch]

    model_config = with_example(memories=[{"memory_id": schemas.EXAMPLE_ID, "text": "Lives in Boston"}])


class FeedbackIn(ArgumentsIn):
    operation = Operation.FEEDBACK

    memory_id: inputs.Id
    feedback: Label = Field(None, description="POSITIVE, NEGATIVE or VERY_NEGATIVE. Null withdraws earlier feedback.")
    feedback_reason: inputs.String = None

    model_config = with_example(memory_id=schemas.EXAMPLE_ID, feedback="NEGATIVE")


def update_memory(request: AgentRequest, memory_id: str, update: UpdateIn) -> schemas.MemoryOut:
    """Change the fields that are sent, and keep the rest."""
    row = update.to_row()
    current = agent_memories.get(request.access, memory_id, app_id=update.app_id)
    [memory] = edits.update_memories(request.access, [(current, row)])
    note_read(request, [memory])  # The answer also has what was not sent.
    return serializers.dump_detail(memory)


def batch_update(request: AgentRequest, batch: BatchUpdateIn) -> schemas.DoneOut:
    """Change many memories. If one is missing or one change is refused, none is made."""
    rows = [edit.to_row() for edit in batch.memories]
    memories = agent_memories.get_many(request.access, [edit.memory_id for edit in batch.memories], app_id=batch.app_id)
    updated = edits.update_memories(request.access, list(zip(memories, rows, strict=True)))
    return schemas.DoneOut(message=f"Memories updated: {len({memory.handle for memory in updated})}.")


def feedback(request: AgentRequest, rating: FeedbackIn) -> schemas.FeedbackOut:
    """Say whether a memory helped. Staff see it beside the memory."""
    memory = agent_memories.get(request.access, rating.memory_id, app_id=rating.app_id)
    verdict = rating.feedback.upper() if rating.feedback else None
    stored = edits.rate_memory(request.access, memory, rating=verdict, reason=rating.feedback_reason)
    agent_memories.send_feedback(request.access, memory, stored)
    reason = stored.reason if stored and stored.reason else None
    return schemas.FeedbackOut(id=memory.id, feedback=verdict, feedback_reason=reason)
