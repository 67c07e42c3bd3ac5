"""Short ways to act as someone, and to see what is stored."""

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import COMMAND, Permission
from memadmin.memories.models import PendingChange
from memadmin.memories.read import search
from memadmin.memories.remote import reconciliation
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.memories.write.reasons import Reason
from memadmin.tenants.permissions import get_access
from tests.factories import StaffFactory

WRONG = Reason("wrong", retract=True)


def as_role(role, tenant):
    return get_access(StaffFactory(role=role, tenant=tenant))


def stored(access=COMMAND):
    """Oldest first. By default, also what is hidden because its erasure is ordered, and so still has to be removed."""
    stores = Stores(access, Permission.PRIVACY if access is COMMAND else Permission.READ)
    return [memory for chunk in search.walk_chunks(stores, EVERYTHING) for memory in chunk]


def texts(access=COMMAND):
    return [memory.text for memory in stored(access)]


def correct(shown, /, access=COMMAND, reason=WRONG, **fields):
    return edits.correct_memory(access, shown.handle, fields, reason=reason, seen=shown.fingerprint)


def add_many(tenant, count, **fields):
    rows = [{"memory": f"Fact {n}", "user_id": "alice"} | fields for n in range(count)]
    return [outcome.memory for outcome in edits.add_memories(COMMAND, tenant, rows)]


def settle():
    """Ask Mem0 after its pending changes, as the worker would."""
    for _ in range(5):
        for row in PendingChange.objects.filter(state=PendingChange.State.PENDING):
            reconciliation.reconcile(row)
