"""A hold or a lock that commits while a write is being prepared still stops it, on every backend."""

import pytest

from memadmin.backends.local import writes
from memadmin.backends.remote.store import RemoteStore
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, NotFound
from memadmin.memories import agent_memories
from memadmin.memories.write import redaction, trash
from memadmin.people import legal_holds
from memadmin.people.directory import get_subject_digest
from tests.api.caller import Caller
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.memories.helpers import WRONG, texts

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(params=["built_in", "platform", "mem0_server"])
def staging(request, project, connect):
    """The last step of a write before its transaction."""
    if request.param == "built_in":
        return writes, "stage_changes"
    connect(project, request.getfixturevalue(request.param))
    return RemoteStore, "stage"


@pytest.mark.parametrize(
    "destroy",
    [
        lambda memory: redaction.redact_memory(COMMAND, memory.handle, ["4111"]),
        lambda memory: trash.delete_memory(COMMAND, memory.handle, reason=WRONG),
    ],
    ids=["redact", "delete"],
)
def test_a_hold_placed_at_the_last_moment_stops_the_write(app, staging, destroy):
    memory = MemoryFactory(tenant=app, memory="Card 4111")

    def hold():
        legal_holds.place_on_person(COMMAND, get_subject_digest(memory), reference="CASE-1")

    with barrier(*staging, hold), pytest.raises(Conflict, match="legal hold"):
        destroy(memory)

    assert texts() == ["Card 4111"]


def test_of_two_deletes_at_once_only_one_claims_it(app):
    api = Caller(app)
    path = f"/v1/memories/{MemoryFactory(tenant=app).id}/"
    with barrier(agent_memories, "delete", lambda: api.delete(path), before=True):
        api.delete(path, status=404)

    handle = MemoryFactory(tenant=app).handle
    with barrier(trash, "commit", lambda: trash.delete_memory(COMMAND, handle), before=True), pytest.raises(NotFound):
        trash.delete_memory(COMMAND, handle)
