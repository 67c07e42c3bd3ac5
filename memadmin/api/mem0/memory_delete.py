"""Deletes memories. An option that a delete cannot apply is always refused, because ignoring it would widen it."""

import ast
import json
from typing import Annotated, Any

from ninja import Query
from pydantic import Field

from memadmin.agents import events
from memadmin.agents.filters.filter_parser import parse_filters
from memadmin.agents.mem0_options import Operation
from memadmin.agents.models import Call
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import ArgumentsIn, Id, IsBatch, Label, OptionsIn, clean_with, with_example
from memadmin.api.mem0 import schemas, serializers
from memadmin.backends import filters
from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, NotFound
from memadmin.memories import agent_memories
from memadmin.memories.read.scopes import OWNER_FIELDS
from memadmin.memories.stores import NO_SUCH_MEMORY
from memadmin.memories.write.trash import DeleteCounts
from memadmin.tenants import suspension


def _clean_printed_object(value: object, field: str) -> dict[str, Any]:
    """Read an object from a query, where Mem0's Python client prints a dict as Python does and not as JSON."""
    if value == "[object Object]":
        remedy = f"Pass `{field}` through JSON.stringify() first."
        raise Invalid(f"`{field}` arrived as [object Object], so nothing was deleted. {remedy}", field=field)
    if isinstance(value, str):
        text = validation.clean_text(value, field)
        try:
            value = validation.load_json(text, f"`{field}`")
        except Invalid as refusal:
            value = _parse_python_literal(text)
            if value is None:
                raise refusal from None
    return validation.require_object(value, field)


def _parse_python_literal(text: str) -> Any:
    """Return the JSON value that a literal spells, or None if it spells none or gives a key twice. Nothing is run."""
    if len(text) > limits.TEXT_BYTES // 8:  # Python's parser is not made for long input from outside.
        return None
    try:
        tree = ast.parse(text.strip(), mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Dict):
                keys = {ast.literal_eval(key) for key in node.keys if key}
                if len(keys) < len(node.keys):
                    return None
        return validation.load_json(json.dumps(ast.literal_eval(tree), allow_nan=False), "It")
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError, OverflowError, Invalid):
        return None


Narrowing = Annotated[dict[str, Any] | None, clean_with(_clean_printed_object)]


class DeleteIn(ArgumentsIn):
    refuses_unknown = True


class DeleteOneIn(DeleteIn):
    operation = Operation.DELETE

    delete_linked: bool | None = Field(False, description="Also deletes the memories that this one replaced.")


class DeleteAllIn(DeleteIn):
    operation = Operation.DELETE_ALL

    user_id: Label = None  # Not `Id`, which refuses the wildcard.
    agent_id: Label = None
    run_id: Label = None
    app_id: Label = None
    filters: Narrowing = Field(None, description="Mem0's filter grammar. It is ANDed with the ids.")
    metadata: Narrowing = Field(None, description="Deletes only the memories that have this metadata.")


class MemoryIdIn(OptionsIn):
    refuses_unknown = True

    memory_id: Id

    @classmethod
    def collect_options(cls, data: Any, request: AgentRequest) -> Any:
        return {"memory_id": data} if isinstance(data, str) else data


class BatchDeleteIn(DeleteIn):
    operation = Operation.BATCH

    memories: Annotated[list[MemoryIdIn], IsBatch]

    model_config = with_example(memories=[{"memory_id": schemas.EXAMPLE_ID}])


def delete_memory(request: AgentRequest, memory_id: str, deletion: Query[DeleteOneIn]) -> schemas.DoneOut:
    """Move a memory to the trash, from where staff can restore it."""
    memory = agent_memories.get(request.access, memory_id, app_id=deletion.app_id)
    linked = agent_memories.find_replaced(request.access, memory) if deletion.delete_linked else []
    # Oldest first: if Mem0 fails part-way, the same call finds what is left of the chain.
    counts = agent_memories.delete(request.access, [*reversed(linked), memory])
    if not counts.count:  # Another call deleted it after it was read.
        raise NotFound(NO_SUCH_MEMORY)
    answer = serializers.dump_removal(counts, "Memory deleted.")
    if deletion.delete_linked:
        answer["cascade_count"] = len(linked)
    return answer


def batch_delete(request: AgentRequest, batch: BatchDeleteIn) -> schemas.DoneOut:
    """Move many memories to the trash. If one is missing, none is moved."""
    memories = agent_memories.get_many(request.access, [item.memory_id for item in batch.memories], app_id=batch.app_id)
    counts = agent_memories.delete(request.access, memories)
    return serializers.dump_removal(counts, f"Memories deleted: {counts.count}.")


def delete_all(request: AgentRequest, scope: Query[DeleteAllIn]) -> schemas.BulkDeleteOut:
    """Move to the trash all that a list with these options gives. `*` stands for any value, and needs `allow_wipe`."""
    owners = {owner.value: getattr(scope, owner) for owner in OWNER_FIELDS if owner in scope.model_fields_set}
    for name in ("filters", "metadata"):
        if name in scope.model_fields_set and not getattr(scope, name):
            raise Invalid(f"`{name}` is empty. Leave it out to delete all that the ids reach.", field=name)
    ids = parse_filters(request.tenant, owners)
    sources = [scope.filters or {}, {"metadata": scope.metadata} if scope.metadata else {}]
    narrowing = [parse_filters(request.tenant, *sources)] if any(sources) else []
    app_id = _get_only_app(filters.all_of(ids, *narrowing))
    if app_id:  # A suspended or deleted app looks empty, so the delete would otherwise claim success.
        suspension.require_active(request.access, (request.tenant, app_id))
    counts = agent_memories.delete_all(request.access, ids, *narrowing)
    return record_bulk_delete(request, Call.Kind.DELETE_ALL, counts, app_id)


def record_bulk_delete(
    request: AgentRequest, kind: Call.Kind, counts: DeleteCounts, app_id: str | None
) -> schemas.BulkDeleteOut:
    call = events.record_delete(
        request.access, request.tenant, kind, counts, app_id=app_id, started_at=request.started_at
    )
    return {**serializers.dump_status(call), "count": call.count}


def _get_only_app(where: filters.Filter) -> str | None:
    for condition in filters.iter_required_conditions(where):
        if condition.field is filters.Field.APP_ID and condition.op is filters.Op.IN and len(condition.value) == 1:
            return str(condition.value[0])
    return None
