"""Refuses a write because of state that another connection can change while the write is being prepared."""

from collections.abc import Sequence

from django.db.models import Q

from memadmin.backends.contract import Add, Change, Remove, Replace
from memadmin.backends.memory import Memory
from memadmin.core.db.locking import require_locked
from memadmin.core.errors import Conflict
from memadmin.memories.models import Lock, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write.reasons import ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.people import legal_holds, suppression
from memadmin.trail.actions import STATE_CHANGES, Action


def require_allowed(stores: Stores, act: Act, changes: Sequence[Change]) -> None:
    """Refuse a write that an inactive tenant, an erasure, a legal hold or a lock forbids.

    Call it inside the write's transaction or, for Mem0, the one that records the intent.
    """
    require_locked(*stores.list_lock_paths(change.memory for change in changes))
    added = [change.memory for change in changes if isinstance(change, Add)]
    # Staff and rules may still change or delete what an inactive tenant has, since that leaves it with no more.
    stores.require_writable([change.memory for change in changes] if stores.access.stops_at_suspension else added)
    suppression.require_storable(added)
    if stores.access.actor.is_agent:  # Or an agent could store new facts in an old memory.
        replacing = (change for change in changes if isinstance(change, Replace))
        suppression.require_remembered([one.after for one in replacing if one.after.wording != one.memory.wording])
    if act.action is Action.MEMORY_REDACTED:
        legal_holds.require_no_hold([change.memory for change in changes])
    removed = [change.memory for change in changes if isinstance(change, Remove)]
    if removed and not stores.access.actor.is_outsider:
        legal_holds.require_no_hold(removed)
    if act.unasked and find_protected([change.memory for change in changes]):
        raise Conflict("Staff have locked or corrected this memory, so only they can supersede it.", code="locked")
    if act.action not in STATE_CHANGES:
        require_unlocked(stores, act, changes)


def find_protected(memories: Sequence[Memory]) -> set[str]:
    """Return the handles that nothing may supersede unasked: immutable, or locked, corrected or kept by staff."""
    handles = [memory.handle for memory in memories]
    decided = Q(action=Action.MEMORY_CORRECTED) | Q(action=Action.MEMORY_REINSTATED, reason=ReasonCode.WRONG)
    by_staff = Revision.objects.filter(decided, handle__in=handles).values_list("handle", flat=True)
    locks = Lock.objects.filter(handle__in=handles).values_list("handle", flat=True)
    return {*by_staff.union(locks), *(memory.handle for memory in memories if memory.immutable)}


def require_unlocked(stores: Stores, act: Act, changes: Sequence[Change]) -> None:
    """Refuse an outsider's change to a locked memory. A person's wish to be forgotten passes, as does a delete-all."""
    if not stores.access.actor.is_outsider or act.wholesale or act.forgets:
        return
    handles = [change.memory.handle for change in changes if not isinstance(change, Add)]
    if handles and Lock.objects.filter(handle__in=handles).exists():
        raise Conflict("Staff have locked this memory, so agents cannot change or delete it.", code="locked")
