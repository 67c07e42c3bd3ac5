"""Staff lock a memory, and agents can then neither change it nor single it out to delete it."""

from collections.abc import Sequence

from django.db import transaction

from memadmin.backends.contract import Add, Change
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Forbidden
from memadmin.memories import audit_events
from memadmin.memories.models import Lock
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import Act, build_row_fields
from memadmin.tenants import tree
from memadmin.trail.actions import Action


def set_locked(access: Access, handle: str, *, locked: bool) -> None:
    if access.actor.is_agent:
        raise Forbidden("Only staff lock and unlock memories.", code="staff_only")
    stores = Stores(access)
    memory = stores.get(handle, Permission.WRITE)
    stores.masking_policy.require_unmasked(memory)
    with transaction.atomic():
        tree.require_not_deleted(stores.get_tenant_of(memory))
        if locked:
            _, changed = Lock.objects.get_or_create(handle=memory.handle, defaults=build_row_fields(stores, memory))
        else:
            changed = bool(Lock.objects.filter(handle=memory.handle).delete()[0])
        if changed:
            audit_events.record(stores, Action.MEMORY_LOCKED if locked else Action.MEMORY_UNLOCKED, [memory])


def require_unlocked(stores: Stores, act: Act, changes: Sequence[Change]) -> None:
    """Refuse an agent's change to a locked memory.

    A delete-all is let through, since a person may have asked for it.
    """
    if not stores.access.actor.is_agent or act.wholesale:
        return
    handles = [change.memory.handle for change in changes if not isinstance(change, Add)]
    if handles and Lock.objects.filter(handle__in=handles).exists():
        raise Conflict("Staff have locked this memory, so agents cannot change or delete it.", code="locked")
