"""Short ways to act as someone, and to see what is stored."""

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import COMMAND
from memadmin.memories import editing, finding, settlement
from memadmin.memories.models import Pending
from memadmin.memories.reasons import Reason
from memadmin.memories.stores import Stores
from memadmin.tenants.reach import access_for
from tests.factories import StaffFactory

WRONG = Reason("wrong", retract=True)


def as_role(role, tenant):
    return access_for(StaffFactory(role=role, tenant=tenant))


def stored(access=COMMAND):
    """Oldest first."""
    return [memory for chunk in finding.walk(Stores(access), EVERYTHING) for memory in chunk]


def texts(access=COMMAND):
    return [memory.text for memory in stored(access)]


def correct(shown, /, access=COMMAND, reason=WRONG, **fields):
    return editing.correct(access, shown.handle, fields, reason=reason, seen=shown.fingerprint)


def add_many(tenant, count, **fields):
    rows = [{"memory": f"Fact {n}", "user_id": "alice"} | fields for n in range(count)]
    return [outcome.memory for outcome in editing.add(COMMAND, tenant, rows)]


def settle():
    """Ask Mem0 after its pending changes, as the worker would."""
    for _ in range(5):
        for row in Pending.objects.filter(state=Pending.State.PENDING):
            settlement.settle(row)
