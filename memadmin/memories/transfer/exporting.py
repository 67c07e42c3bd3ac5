"""Exports memories as a stream. The trash is left out."""

from collections.abc import Iterator
from typing import Any

from memadmin.backends.filters import EVERYTHING, Filter
from memadmin.backends.rows import to_row
from memadmin.core.access import Access, Permission
from memadmin.memories import events, finding
from memadmin.memories.stores import Stores
from memadmin.trail.actions import Action


def rows(access: Access, where: Filter = EVERYTHING) -> Iterator[dict[str, Any]]:
    """Each chunk is audited before it leaves, so an export that is cut short is still on record."""
    stores, empty = Stores(access, Permission.EXPORT), True
    for memories in finding.walk(stores, where):
        events.record(stores, Action.MEMORY_EXPORTED, memories)
        empty = False
        yield from map(to_row, memories)
    if empty:
        events.record(stores, Action.MEMORY_EXPORTED)
