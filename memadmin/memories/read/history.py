"""Lists a memory's revisions, each with the memory's state after it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import EDITABLE_FIELDS, Memory
from memadmin.backends.serialization import to_row
from memadmin.memories.models import Revision
from memadmin.trail.actions import Action

DIRECT_CALL_LABEL = "a direct call to Mem0"


@dataclass(frozen=True)
class MemoryVersion:
    number: int
    revision: Revision
    state: dict[str, Any]  # The editable fields, as in an export.
    is_current: bool  # Whether the memory still stands like this.


def list_versions(memory: Memory) -> list[MemoryVersion]:
    """Return the versions, oldest first. The caller has authorised the memory."""
    revisions = list(Revision.objects.filter(handle=memory.handle).order_by("pk"))
    if not revisions or revisions[0].action not in (Action.MEMORY_ADDED, Action.MEMORY_IMPORTED):
        # It was at Mem0 before memadmin changed it. How it stood then can be gone back to, like any revision.
        earlier = [revision.before["created_at"] for revision in revisions if "created_at" in revision.before]
        added_at = datetime.fromisoformat(earlier[0]) if earlier else memory.created_at  # A repeat moves the time.
        revisions.insert(0, Revision(action=Action.MEMORY_ADDED, actor_label=DIRECT_CALL_LABEL, at=added_at))
    state = current = to_row(memory, EDITABLE_FIELDS)
    found = []
    for number, revision in reversed(list(enumerate(revisions, start=1))):
        state = state | revision.after
        is_current = to_canonical_json(state) == to_canonical_json(current)
        found.append(MemoryVersion(number, revision, state, is_current))
        state = state | revision.before
    return found[::-1]
