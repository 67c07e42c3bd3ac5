"""What happens between a backup and its restore."""

from memadmin.backends.filters import Field, equals, present
from memadmin.backends.local.models import StoredMemory
from memadmin.core.access import on_behalf_of
from memadmin.memories import agent_memories
from memadmin.memories.write import trash

STAFF = on_behalf_of("staff:1", "ana@example.com")


def served():
    return sorted(StoredMemory.objects.values_list("text", flat=True))


def delete_for_good(memory):
    trash.delete_memory(STAFF, memory.handle)
    trash.purge_memory(STAFF, memory.handle)


def delete_all(tenant, user_id):
    where = present(Field.USER_ID) if user_id == "*" else equals(Field.USER_ID, user_id)
    agent_memories.delete_all(on_behalf_of("key:1", "bot").within(tenant.parts), where)
