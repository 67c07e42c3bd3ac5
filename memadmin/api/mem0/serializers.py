"""Turns the services' values into Mem0's objects."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, cast

from memadmin.agents.entities import Entity
from memadmin.agents.events import CallEvent, count_renewed
from memadmin.agents.models import Call
from memadmin.api.mem0 import schemas
from memadmin.api.mem0.schemas import OwnersOut
from memadmin.backends.contract import HistoryEntry, Hit, Outcome, Status
from memadmin.backends.memory import Memory
from memadmin.core.secrets import keyed_hash
from memadmin.core.times import MILLISECOND, to_iso
from memadmin.memories.read.history import MemoryVersion
from memadmin.memories.write import repeats
from memadmin.memories.write.trash import DeleteCounts
from memadmin.trail.actions import Action

Item = TypeVar("Item", bound=Mapping[str, Any])

_SKIPPED = "Suspended apps were left out, and keep their memories. Send this delete again after they are resumed."
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EVENTS: dict[Status, Literal["ADD", "UPDATE", "NOOP"]] = {Status.DONE: "ADD", Status.RENEWED: "UPDATE"}
_CHANGES: dict[str, Literal["ADD", "DELETE"]] = {
    Action.MEMORY_ADDED: "ADD",
    Action.MEMORY_IMPORTED: "ADD",
    Action.MEMORY_RESTORED: "ADD",
    Action.MEMORY_DELETED: "DELETE",
}


def wrap_if_asked(items: list[Any], output_format: str | None) -> list[Any] | schemas.ResultsOut[Any]:
    """Return the bare array that the older routes answer with, unless the client asks for it wrapped."""
    return schemas.ResultsOut(results=items, relations=[]) if output_format == "v1.1" else items


def select_fields(item: Item, fields: Sequence[str] | None) -> Item:
    if not fields:
        return item
    return cast(Item, {name: value for name, value in item.items() if name in ("id", "score", *fields)})


def dump_memory(item: Memory) -> schemas.MemoryOut:
    created = item.created_at
    answer: schemas.MemoryOut = {
        "id": item.id,
        "memory": item.wording,
        **_dump_owners(item),
        "metadata": item.metadata,
        "categories": list(item.all_categories),
        "created_at": to_iso(created),
        "updated_at": to_iso(item.updated_at),
        "expiration_date": item.expiration_date.isoformat() if item.expiration_date else None,
        "immutable": item.immutable,
        "structured_attributes": {
            **{part: getattr(created, part) for part in ("year", "month", "day", "hour", "minute")},
            "day_of_week": _WEEKDAYS[created.weekday()],
        },
        "replaced_by": item.replaced_by,
        "synthesized": False,
    }
    if item.lifecycle_state:  # Mem0's lists and searches do not tell the state, so none does not mean active.
        answer["lifecycle_state"] = item.lifecycle_state
    return answer


def dump_detail(item: Memory) -> schemas.MemoryOut:
    return {**dump_memory(item), "lifecycle_state": item.lifecycle_state or "active"}


def dump_hit(found: Hit) -> schemas.HitOut:
    return {**dump_memory(found.memory), "score": found.score}


def dump_result(outcome: Outcome) -> schemas.ResultOut:
    answer: schemas.ResultOut = {
        "id": outcome.memory.id,
        "event": _EVENTS.get(outcome.status, "NOOP"),
        "memory": outcome.memory.wording,
        "data": {"memory": outcome.memory.wording},
        **_dump_owners(outcome.memory),
    }
    if outcome.unapplied:
        answer["not_applied"] = [{"code": code, "message": repeats.EXPLANATIONS[code]} for code in outcome.unapplied]
    return answer


def dump_status(call: Call) -> schemas.StatusOut:
    verb = "added" if call.kind == Call.Kind.ADD else "deleted"
    state = call.status
    count = _count_memories(call)
    message = "Queued. Its event says when it is done." if state == "PENDING" else f"Memories {verb}: {count}."
    renewed = count_renewed(call)
    if renewed:
        message += f" Memories updated: {renewed}."
    fault = _describe_error(call) if call.extraction and state != "PENDING" else None
    if fault:
        message += f" {fault}"
    if call.skipped_suspended:
        message += f" {_SKIPPED}"
    return {"message": message, "status": state, "event_id": str(call.pk)}


def dump_removal(counts: DeleteCounts, message: str) -> schemas.DoneOut:
    if not counts.pending:
        return {"message": message}
    return {"message": f"Deletes that Mem0 has yet to confirm: {len(counts.pending)}.", "status": "PENDING"}


def dump_change(item: Memory, version: MemoryVersion) -> schemas.ChangeOut:
    revision = version.revision
    text = version.state["memory"]
    kind = _CHANGES.get(revision.action)
    return {
        "id": str(uuid.UUID(keyed_hash("revision", revision.pk), version=4)),
        "memory_id": item.id,
        "event": kind or "UPDATE",
        "old_memory": None if kind == "ADD" else revision.before.get("memory", text),
        "new_memory": None if kind == "DELETE" else text,
        "input": [],
        **_dump_owners(item),
        "metadata": version.state["metadata"],
        "categories": version.state["categories"],
        "created_at": to_iso(revision.at),
        "updated_at": to_iso(revision.at),
    }


def dump_mem0_change(item: Memory, entry: HistoryEntry, index: int) -> schemas.ChangeOut:
    at = to_iso(entry.at or item.created_at)
    return {
        "id": str(uuid.UUID(keyed_hash("history", item.handle, index), version=4)),
        "memory_id": item.id,
        "event": entry.event,
        "old_memory": entry.old_text,
        "new_memory": entry.new_text,
        "input": [],
        **_dump_owners(item),
        "metadata": item.metadata,
        "categories": list(item.categories),
        "created_at": at,
        "updated_at": at,
    }


def dump_entity(item: Entity, *, owner: str) -> schemas.EntityOut:
    return {
        "id": item.id,
        "name": item.name,
        "type": item.type,
        "owner": owner,
        "metadata": {},
        "total_memories": item.count,
        "created_at": to_iso(item.first),
        "updated_at": to_iso(item.last),
    }


def dump_event(item: CallEvent) -> schemas.EventOut:
    call = item.call
    return {
        "id": str(call.pk),
        "event_type": call.kind,
        "status": call.status,
        "payload": {},
        "metadata": {"count": _count_memories(call)},
        "results": [dump_result(outcome) for outcome in item.outcomes],
        "error": _describe_error(call),
        "graph_status": None,
        "created_at": to_iso(call.started_at),
        "updated_at": to_iso(call.completed_at),
        "started_at": to_iso(call.started_at),
        "completed_at": to_iso(call.completed_at),
        "latency": (call.completed_at - call.started_at) / MILLISECOND,
    }


def _describe_error(call: Call) -> str | None:
    job = call.extraction
    if job and job.fault and not job.error:
        return f"Messages were stored as they are, not as facts. {job.fault}"
    if job:
        return job.error or None
    if call.status == "FAILED":
        return "Mem0 failed to do this, or never confirmed it."
    return _SKIPPED if call.skipped_suspended else None


def _count_memories(call: Call) -> int:
    return len(call.handles) if call.pending else call.count


def _dump_owners(item: Memory) -> OwnersOut:
    run_id = item.run_id
    return OwnersOut(user_id=item.user_id, agent_id=item.agent_id, app_id=item.app_id, run_id=run_id, session_id=run_id)
