"""Runs the checks of an add on memories that are stored by other means than `commit`."""

from collections.abc import Sequence

from memadmin.backends.contract import Add
from memadmin.backends.memory import Memory
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases
from memadmin.trail.actions import Action


def check_adds(stores: Stores, memories: Sequence[Memory]) -> list[Memory | None]:
    """Return each memory as an add would store it, or None if it is withheld."""
    act = Act(Action.MEMORY_ADDED)
    changes = checks.run_checks(stores, act, [Add(memory) for memory in aliases.use_main_ids(memories)])
    withheld = checks.find_withheld(stores, act, changes)
    return [None if index in withheld else change.memory for index, change in enumerate(changes)]
