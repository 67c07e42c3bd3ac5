"""At Mem0 Platform a person is also an entity, whose delete takes every memory with their id."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.backends.remote.platform import PlatformClient
from memadmin.core.access import COMMAND
from memadmin.memories.write import hard_delete
from memadmin.privacy.erasure import jobs
from memadmin.site.tenant_admin import deletion
from tests.api.caller import Caller
from tests.barriers import barrier
from tests.fakes import ALWAYS
from tests.privacy.conftest import check_again
from tests.privacy.erasure.test_erasure import start

pytestmark = pytest.mark.django_db(transaction=True)
ADD = {"messages": "New", "user_id": "alice", "infer": False}


@pytest.fixture
def bot(app, project, platform, connect):
    connect(project, platform)
    bot = Caller(app)
    bot.post("/v3/memories/add/", ADD | {"messages": "Old"})
    return bot


def reasons(receipt):
    return [limit["code"] for limit in receipt.document["not_reached"] if limit["code"].startswith("mem0_entity")]


def test_the_entity_of_each_of_their_ids_goes_once(app, platform, bot):
    platform.seed("Older", user_id="tg/1", app_id="web")
    platform.seed("Of bob", user_id="bob", app_id="web")
    bot.put("/agent/v1/people/alice", {"aliases": ["tg/1"]})

    receipt = jobs.run_to_receipt(start(app))

    assert (platform.users, platform.texts()) == ({"bob"}, ["Of bob"])
    assert (receipt.document["mem0_entities"], reasons(receipt)) == ({"deleted": 2, "left": 0}, [])
    bot.post("/v3/memories/add/", ADD)
    assert (check_again().receipt, len(platform.sent("DELETE", "entities"))) == (receipt, 2)


@pytest.mark.parametrize("fields", [{"app_id": "kiosk"}, {}, {"lifecycle_state": "merged", "app_id": "kiosk"}])
def test_it_stays_for_a_namesake_in_the_account(app, platform, bot, fields):
    platform.seed("Another Alice", user_id="alice", expiration_date="2020-01-01", **fields)

    receipt = jobs.run_to_receipt(start(app))

    assert (platform.texts(), platform.sent("DELETE", "entities")) == (["Another Alice"], [])
    assert (receipt.verified, reasons(receipt)) == (True, ["mem0_entity_in_use"])


def test_it_stays_for_a_namesakes_add_that_mem0_has_yet_to_finish(app, other_project, platform, connect, bot):
    connect(other_project, platform)
    erasure = start(app)

    def add():
        platform.hold()
        Caller(other_project).post("/v3/memories/add/", {"messages": "Another Alice", "user_id": "alice"})

    with barrier(hard_delete, "count_leftovers", add, call=2):
        receipt = jobs.run_to_receipt(erasure)
    platform.release()

    assert (platform.texts(), reasons(receipt)) == (["Another Alice"], ["mem0_entity_unconfirmed"])


def test_a_namesakes_first_write_waits_for_the_delete(app, other_app, other_project, platform, connect, bot):
    connect(other_project, platform)
    others = [Caller(other_app), Caller(other_project)]

    def add():
        return [other.send("POST", "/v3/memories/add/", ADD).status_code for other in others]

    with barrier(PlatformClient, "has_memories", add) as race:
        jobs.run_to_receipt(start(app))

    assert (race.result, add()) == ([503, 503], [200, 200])


def test_no_write_is_taken_while_a_queued_delete_may_still_run(app, platform, bot, settings):
    settings.OUTBOUND_SECONDS = 1
    with barrier(PlatformClient, "has_memories", platform.hold):
        receipt = jobs.run_to_receipt(start(app))

    assert reasons(receipt) == ["mem0_entity_unconfirmed"]
    bot.post("/v3/memories/add/", ADD, 503)
    platform.release()
    assert reasons(check_again().receipt) == []
    bot.post("/v3/memories/add/", ADD)


def test_a_later_try_leaves_it_for_their_new_memories(app, platform, bot):
    platform.fail(403, method="DELETE", path="entities", times=ALWAYS)
    assert reasons(jobs.run_to_receipt(start(app))) == ["mem0_entity_unconfirmed"]
    platform.mend()
    bot.post("/v3/memories/add/", ADD)

    assert (reasons(check_again().receipt), platform.texts()) == (["mem0_entity_in_use"], ["New"])


def test_it_goes_again_after_a_late_write(app, platform, bot):
    jobs.run_to_receipt(start(app))
    platform.seed("Late", user_id="alice", app_id="web")

    with time_machine.travel(timezone.now() + timedelta(minutes=5)):
        check_again()

    assert (platform.users, platform.texts()) == (set(), [])


def test_it_stays_where_agents_write_straight_to_the_account(app, other_project, platform, connect, bot):
    connect(other_project, platform, direct=True)

    assert (reasons(jobs.run_to_receipt(start(app))), platform.users) == (["mem0_entity_direct"], {"alice"})


def test_a_deleted_apps_people_lose_theirs_but_for_namesakes(app, platform, bot):
    for user_id, app_id in (("bob", "web"), ("carol", "web"), ("carol", "kiosk"), ("*", "web"), ("..", "web")):
        platform.seed(f"In {app_id}", user_id=user_id, app_id=app_id)

    assert jobs.run_to_receipt(deletion.start_deletion(COMMAND, app, typed=app.name)).verified
    assert (platform.users, platform.texts()) == ({"carol", "*", ".."}, ["In kiosk"])
