"""The refusals that depend on state which another connection can change while a write is being prepared."""

from collections.abc import Sequence

from memadmin.backends.contract import Add, Change, Remove
from memadmin.memories import locks
from memadmin.memories.ledger import Act
from memadmin.memories.stores import Stores
from memadmin.people import holds, markers
from memadmin.trail.actions import Action


def require_allowed(stores: Stores, act: Act, changes: Sequence[Change]) -> None:
    """Refuse a write that a closed tenant, an erasure, a legal hold or a lock forbids.

    Call it inside the transaction that holds the write or, for Mem0, the one that records the intent.
    """
    added = [change.memory for change in changes if isinstance(change, Add)]
    # Staff and rules may still change or delete what a closed tenant has, since that leaves it with no more.
    stores.require_writable([change.memory for change in changes] if stores.access.is_key else added)
    markers.require_storable(added)
    if act.action is Action.MEMORY_REDACTED:
        holds.require_free([change.memory for change in changes])
    # An agent's delete passes a legal hold, since it only hides: the trash keeps the memory while the hold stands.
    removed = [change.memory for change in changes if isinstance(change, Remove)]
    if removed and not stores.access.actor.is_agent:
        holds.require_free(removed)
    locks.require_unlocked(stores, act, changes)
