"""What was read before an erasure must not list its person again afterwards."""

import pytest

from memadmin.backends.local.store import LocalStore
from memadmin.backends.remote.store import RemoteStore
from memadmin.core.access import COMMAND
from memadmin.memories import people_index
from memadmin.memories.stores import Stores
from memadmin.memories.write import redaction
from memadmin.people import discovery
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs
from memadmin.site.tenant_admin import deletion
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.pages import url
from tests.privacy.conftest import stored
from tests.privacy.erasure.test_erasure import start

pytestmark = pytest.mark.django_db(transaction=True)
DETAILS = {"name": "Ms Quokka", "email": "quokka@example.com"}


@pytest.fixture(autouse=True)
def _details_in_metadata(project):
    people_index.configure_tenant(COMMAND, project, {"name_key": "name", "email_key": "email"}).run()


def traces():
    return [word for word in ("alice", "quokka") if word in stored().lower()]


@pytest.mark.parametrize("whole_tenant", [False, True])
def test_a_scan_beside_an_erasure_brings_nobody_back(app, whole_tenant):
    MemoryFactory(tenant=app, metadata=DETAILS)
    MemoryFactory(tenant=app.project, user_id="bob", metadata={"nick": "Bobby"})
    scan = people_index.configure_tenant(COMMAND, app.project, {"name_key": "nick"})

    def erase():
        return jobs.run_to_receipt(
            deletion.start_deletion(COMMAND, app, typed=app.name) if whole_tenant else start(app)
        )

    with barrier(LocalStore, "page", erase) as race:
        scan.run()

    assert (race.result.verified, traces(), Person.objects.get().name) == (True, [], "Bobby")


def test_a_scan_beside_a_redaction_does_not_bring_the_address_back(app):
    memory = MemoryFactory(tenant=app, metadata=DETAILS)
    scan = people_index.configure_tenant(COMMAND, app, {"name_key": "nick"})

    with barrier(LocalStore, "page", lambda: redaction.redact_memory(COMMAND, memory.handle, [DETAILS["email"]])):
        scan.run()

    assert DETAILS["email"] not in stored()


@pytest.mark.parametrize(
    "read", [people_index.index_newest, lambda stores: people_index.index_user_id(stores, "alice")]
)
def test_a_look_at_mem0_beside_an_erasure_brings_nobody_back(app, project, mem0, connect, read):
    connect(project, mem0)
    mem0.seed("Likes tea", user_id="alice", app_id="web", metadata=DETAILS)

    with barrier(RemoteStore, "page", lambda: jobs.run_to_receipt(start(app))):
        read(Stores(COMMAND))

    assert traces() == []


def test_a_page_over_mem0_beside_an_erasure_brings_nobody_back(app, project, platform, connect, support):
    connect(project, platform)
    platform.seed("Likes tea", user_id="alice", app_id="web", metadata=DETAILS)

    with barrier(discovery, "discover_people", lambda: jobs.run_to_receipt(start(app)), before=True):
        support.get(url("memories"))

    assert traces() == []


def test_someone_who_came_back_straight_to_mem0_is_listed(app, project, platform, connect):
    connect(project, platform)
    platform.seed("Old", user_id="alice", app_id="web")
    jobs.run_to_receipt(start(app))
    platform.seed("New", user_id="alice", app_id="web", metadata={"name": "Alice"})

    people_index.index_newest(Stores(COMMAND))

    assert Person.objects.get().name == "Alice"
