"""Puts what is stored by other means than `commit` through the checks of an add."""

from collections.abc import Sequence

from memadmin.backends.contract import Add
from memadmin.backends.memory import Memory
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases
from memadmin.trail.actions import Action


def admitted(stores: Stores, memories: Sequence[Memory]) -> list[Memory | None]:
    """Each as an add would store it, or None if it is withheld."""
    act = Act(Action.MEMORY_ADDED)
    changes = checks.passed(stores, act, [Add(memory) for memory in aliases.resolved(memories)])
    aside = checks.withheld(stores, act, changes)
    return [None if place in aside else change.memory for place, change in enumerate(changes)]
