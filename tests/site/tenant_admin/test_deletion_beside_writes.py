"""A tenant is deleted while something writes to it: nothing stays, and the next owner of its id sees nothing."""

import json
from datetime import timedelta

import pytest
import time_machine
from django.core.management import CommandError
from django.utils import timezone

from memadmin.agents.extraction import configuration, sources
from memadmin.agents.models import DailyRead
from memadmin.agents.usage import activity
from memadmin.backends.local import writes
from memadmin.backends.remote import writes as remote_writing
from memadmin.backends.remote.store import RemoteStore
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.insights.corrections import retractions
from memadmin.memories.stores import Stores
from memadmin.memories.transfer import imports
from memadmin.memories.write import checks, edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import profiles
from memadmin.people.directory import get_or_create_person, get_subject_digest, save_details
from memadmin.privacy.erasure import jobs
from memadmin.site.tenant_admin import deletion
from memadmin.tenants import tree
from memadmin.tenants.models import RemoteAdd
from tests.api.caller import Caller
from tests.barriers import barrier
from tests.canaries import find_canaries
from tests.factories import MemoryFactory, TenantFactory
from tests.fakes.chat import FakeChat
from tests.memories.helpers import correct, texts
from tests.privacy.conftest import stored as every_row
from tests.site.tenant_admin.steps import delete, fresh, work_off

pytestmark = pytest.mark.django_db(transaction=True)

WEB = "acme/bot/web"
SAID = {"messages": "Keeps a zyxquokka", "user_id": "zyxalice", "app_id": "web"}


def hand_on(path=WEB):
    """Delete a tenant, give its path to a new one, and return the receipt."""
    receipt = delete(TenantFactory(path=path))
    TenantFactory(path=WEB)
    return receipt


def assert_nothing_stays(receipt):
    assert (receipt.verified, texts(), find_canaries(every_row())) == (True, [], [])


@pytest.fixture
def file(tmp_path):
    rows = [{"memory": f"zyxnumber {number}", "user_id": "zyxalice", "app_id": "web"} for number in range(3)]
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize(
    ("deleted", "target"), [(WEB, WEB), (WEB, "acme/bot"), ("acme/bot", WEB), ("acme", "acme/bot")]
)
def test_an_import_stops(app, run, file, deleted, target):
    with (
        barrier(writes, "stage_changes", lambda: hand_on(deleted)) as race,
        pytest.raises(CommandError, match="deleted"),
    ):
        run("import", target, file)

    assert_nothing_stays(race.result)


def test_an_import_that_was_being_checked_does_not_go_to_the_next_owner(app, run, file):
    with barrier(imports, "check_rows", hand_on) as race, pytest.raises(CommandError, match="deleted"):
        run("import", WEB, file)

    assert_nothing_stays(race.result)


def test_an_import_reports_the_rows_of_a_deleted_app_as_bad(app, run, file):
    deletion.purge_tenant(COMMAND, app)

    with pytest.raises(CommandError, match="Bad rows: 3 of 3"):
        run("import", "acme/bot", file)
    assert "has been deleted" in run.stderr


def test_a_copy_stops(app, other_project, run):
    MemoryFactory(tenant=other_project, memory="Likes tea")

    with barrier(writes, "stage_changes", hand_on) as race, pytest.raises(CommandError, match="deleted"):
        run("copy", other_project.path, WEB)

    assert (race.result.verified, texts(COMMAND.within(("acme",)))) == (True, [])


def test_a_copy_from_a_deleted_app_does_not_read_the_next_owner(app, other_project, run):
    def hand_on_and_use():
        hand_on()
        MemoryFactory(tenant=TenantFactory(path=WEB), memory="The newcomer's")

    with barrier(Stores, "count", hand_on_and_use), pytest.raises(CommandError, match="deleted"):
        run("copy", WEB, other_project.path)

    assert texts(COMMAND.within(("rival",))) == []


@pytest.mark.parametrize("keyed", [WEB, "acme/bot"])
def test_an_agents_add_is_refused(app, keyed):
    api = Caller(TenantFactory(path=keyed))

    with barrier(writes, "stage_changes", hand_on) as race:
        api.post("/v3/memories/add/", SAID, 409)

    assert_nothing_stays(race.result)


def test_an_agents_add_loses_to_a_suspension(app):
    api = Caller(app.project)

    with barrier(writes, "stage_changes", lambda: tree.suspend(COMMAND, app)):
        api.post("/v3/memories/add/", SAID, 403)

    assert texts() == []


@pytest.mark.parametrize("step", [(checks, "run_checks"), (sources, "get_fact_fields"), (writes, "stage_changes")])
def test_an_extraction_stores_neither_messages_nor_facts(app, settings, step):
    api = Caller(app.project)
    with FakeChat() as chat:
        settings.PRIVATE_HOSTS = [f"127.0.0.1:{chat.port}"]
        configuration.save_extractor(
            COMMAND, app.project, configuration.ExtractorSettings(chat.base_url, "small", "sk-secret", "")
        )

        with barrier(*step, hand_on) as race:
            api.send("POST", "/v3/memories/add/", SAID | {"async_mode": False})

    assert_nothing_stays(race.result)


def test_a_restore_from_the_trash_is_refused(app):
    memory = MemoryFactory(tenant=app, memory="Keeps a zyxquokka")
    trash.delete_memory(COMMAND, memory.handle)

    with barrier(writes, "stage_changes", hand_on) as race, pytest.raises(Conflict, match="deleted"):
        trash.restore_memory(COMMAND, memory.handle)

    assert_nothing_stays(race.result)


def test_a_relearned_write_is_neither_held_nor_stored(app):
    api = Caller(app.project)
    memory = MemoryFactory(tenant=app, memory=SAID["messages"], user_id="zyxalice")
    correct(memory, memory="Keeps no pet", reason=Reason("wrong", retract=True))

    with barrier(retractions, "find_restated", hand_on) as race:
        api.post("/v3/memories/add/", SAID, 409)

    assert_nothing_stays(race.result)


def test_a_persons_details_are_refused(app):
    api = Caller(app)

    with barrier(profiles, "save_profile", hand_on, before=True) as race:
        api.put("/agent/v1/people/zyxalice/", {"name": "Zyxalice"}, 409)

    assert_nothing_stays(race.result)


def test_buffered_traces_and_reads_do_not_reach_the_next_owner(app):
    api, search = Caller(app.project), {"user_id": "zyxalice", "app_id": "web"}
    MemoryFactory(tenant=app, memory="Keeps a zyxquokka", user_id="zyxalice")
    assert api.found("zyxquokka", search)
    receipt = delete(app)
    api.found("zyxquokka, asked while nobody had the id", search)
    TenantFactory(path=WEB)

    activity.flush()

    assert_nothing_stays(receipt)
    assert not DailyRead.objects.exists()


def test_what_staff_add_between_the_receipt_and_the_end_goes_too(app):
    memory = MemoryFactory(tenant=app)
    receipt = jobs.run_to_receipt(deletion.start_deletion(COMMAND, app, typed="web"))
    get_or_create_person(app.project.pk, "web", "alice")
    save_details(COMMAND, get_subject_digest(memory), name="Zyxalice", email="")

    deletion.finish_due_deletions()

    assert_nothing_stays(receipt)


def test_an_add_that_has_not_been_sent_to_mem0_is_refused(app, mem0, connect):
    connect(app.project, mem0)

    with barrier(RemoteStore, "stage", hand_on) as race, pytest.raises(Conflict, match="deleted"):
        MemoryFactory(tenant=app, memory="Keeps a zyxquokka")

    assert_nothing_stays(race.result)


def test_an_add_on_its_way_to_mem0_delays_the_receipt_and_is_taken_back(app, mem0, connect, run):
    connect(app.project, mem0)

    with (
        barrier(remote_writing, "_write", lambda: delete(app), before=True) as race,
        pytest.raises(Conflict, match="deleted"),
    ):
        MemoryFactory(tenant=app, memory="Keeps a zyxquokka", user_id="zyxalice")

    assert (race.result.verified, fresh(app).deleted_at, list(mem0.texts())) == (False, None, [])
    assert json.loads(run("tenant", "delete", WEB, "--yes"))["verified"]
    assert find_canaries(every_row()) == []


def test_a_delete_on_its_way_to_mem0_leaves_nothing_in_the_trash(app, mem0, connect):
    connect(app.project, mem0)
    memory = MemoryFactory(tenant=app, memory="Keeps a zyxquokka")

    with barrier(remote_writing, "_write", hand_on) as race:
        trash.delete_memory(COMMAND, memory.handle)

    assert_nothing_stays(race.result)


def test_feedback_on_a_memory_at_mem0_is_refused(app, platform, connect):
    connect(app.project, platform)
    api, memory = Caller(app), MemoryFactory(tenant=app)

    with barrier(edits, "rate_memory", hand_on, before=True) as race:
        api.post("/v1/feedback/", {"memory_id": memory.id, "feedback": "NEGATIVE", "feedback_reason": "zyxreason"}, 409)

    assert_nothing_stays(race.result)


def test_a_deletion_is_not_verified_until_mem0_has_finished_drawing_facts(app, platform, connect):
    connect(app.project, platform)
    platform.hold()
    assert Caller(app).post("/v3/memories/add/", SAID)["status"] == "PENDING"

    assert not delete(app).verified
    platform.release()
    assert list(platform.texts())
    deletion.resume_deletion(COMMAND, fresh(app))

    assert_nothing_stays(work_off(app))
    assert (list(platform.texts()), RemoteAdd.objects.count()) == ([], 0)


def test_an_add_in_doubt_delays_the_receipt_for_a_while(app, mem0_server, connect):
    connect(app.project, mem0_server)
    mem0_server.drop(method="POST", path="/memories")
    Caller(app).send("POST", "/v3/memories/add/", SAID | {"infer": False})

    assert not delete(app).verified
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        deletion.resume_deletion(COMMAND, fresh(app))
        assert_nothing_stays(work_off(app))
