"""Follows the link from a superseded or merged memory to the one that took its place."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from memadmin.backends.memory import Memory
from memadmin.memories.stores import Stores


def find_handles(stores: Stores, memories: Sequence[Memory]) -> dict[str, str]:
    """Map the handle of each memory that names a replacement to the handle that the replacement has now."""
    named = {memory.handle: replace(memory, id=memory.replaced_by) for memory in memories if memory.replaced_by}
    return dict(zip(named, stores.locate_handles(list(named.values())), strict=True))


def update_links(stores: Stores, memories: Sequence[Memory]) -> list[Memory]:
    """Return the memories with the present ids of their replacements. Mem0 gives a new id on a copy or an undo."""
    handles = find_handles(stores, memories)
    updated = []
    for memory in memories:
        link = memory.replaced_by
        if link and handles[memory.handle] != stores.build_handle(memory.project_id, memory.app_id, None, link):
            link = handles[memory.handle].partition(".")[2]
        updated.append(replace(memory, replaced_by=link))
    return updated


def trace_back(stores: Stores, memories: Sequence[Memory], outdated: Sequence[Memory]) -> dict[str, list[Memory]]:
    """Return, by handle, those of the outdated memories that each memory replaced, directly or not, latest first."""
    successors = find_handles(stores, outdated)
    predecessors = defaultdict(list)
    for older in outdated:
        predecessors[successors.get(older.handle)].append(older)
    found = {}
    for memory in memories:
        replaced = predecessors.pop(memory.handle, [])
        for older in replaced:  # The list grows as it is read.
            replaced += predecessors.pop(older.handle, [])
        found[memory.handle] = sorted(replaced, key=lambda older: older.created_at, reverse=True)
    return found
