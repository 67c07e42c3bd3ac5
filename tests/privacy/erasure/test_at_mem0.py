from datetime import timedelta

import pytest
import time_machine
from django.core.management import CommandError
from django.utils import timezone

from memadmin.core.access import COMMAND, Permission
from memadmin.memories.models import Trashed
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.memories.write.revisions import Act
from memadmin.privacy.erasure import jobs, removal
from memadmin.privacy.erasure.models import Erasure
from memadmin.trail.actions import Action
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.privacy.conftest import check_again, stored
from tests.privacy.erasure.test_erasure import start

pytestmark = pytest.mark.django_db(transaction=True)


def statuses(erasure):
    return [each["status"] for each in erasure.receipt.document["stores"]]


def test_it_goes_past_a_page_keeps_to_the_app_and_says_what_mem0_keeps(app, project, mem0, connect, erase):
    MemoryFactory(tenant=app, memory="Quokka, from before the connection")
    connect(project, mem0, direct=True)
    mem0.page_cap = 10
    for number in range(24):
        mem0.seed(f"Quokka {number}", user_id="alice", app_id="web")
    mem0.seed("Another Alice", user_id="alice", app_id="kiosk")

    receipt = erase()

    assert mem0.texts() == ["Another Alice"]
    assert [(each["removed"], each["status"]) for each in receipt["stores"]] == [(1, "clean"), (24, "clean")]
    limits = {each["code"] for each in receipt["not_reached"]}
    assert {"mem0_history", "mem0_direct"} <= limits
    assert ("mem0_messages" in limits) == (mem0.kind == "mem0-server")
    assert "quokka" not in stored().lower()


def test_a_memory_that_search_still_returns_is_not_verified_and_is_tried_again(app, project, mem0, connect, erase):
    connect(project, mem0)
    mem0.seed("Likes tea", user_id="alice", app_id="web")
    mem0.lingering = True

    with pytest.raises(CommandError, match="not verified"):
        erase()
    assert statuses(Erasure.objects.get()) == ["clean", "not_clean"]
    assert statuses(check_again()) == ["clean", "not_clean"]
    mem0.ghosts.clear()
    assert check_again().receipt.verified


def test_a_store_that_could_not_be_read_is_never_clean(app, project, mem0, connect, erase):
    connect(project, mem0)
    Caller(app).post("/v3/memories/add/", {"messages": "Quokka", "user_id": "alice", "infer": False})
    mem0.fail(503, times=ALWAYS)

    with pytest.raises(CommandError, match="not verified"):
        erase()
    assert statuses(Erasure.objects.get()) == ["clean", "unchecked"]
    assert "alice" not in stored()
    mem0.mend()
    assert (check_again().receipt.verified, mem0.texts()) == (True, [])


def test_a_late_write_goes_a_new_memory_stays_and_then_the_ids_are_dropped(
    app, project, platform, connect, erase, monkeypatch
):
    monkeypatch.setattr(removal, "IN_FLIGHT", timedelta())
    connect(project, platform)
    bot = Caller(app)
    platform.hold()
    bot.post("/v3/memories/add/", {"messages": "Said before", "user_id": "alice"})
    erase("alice", "--allow-unknown")
    platform.release()
    bot.post("/v3/memories/add/", {"messages": "Said after", "user_id": "alice", "infer": False})
    assert len(platform.texts()) == 2

    erasure = check_again()
    assert (platform.texts(), erasure.receipts.count(), bool(erasure.sealed)) == (["Said after"], 2, True)
    erasure = check_again(after=timedelta(days=2))
    assert (platform.texts(), erasure.again_at, erasure.sealed) == (["Said after"], None, "")


def later(**time):
    return time_machine.travel(timezone.now() + timedelta(**time))


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("first_round_ran", [True, False])
def test_nothing_dated_after_the_first_15_minutes_is_destroyed(app, project, mem0, connect, direct, first_round_ran):
    connect(project, mem0, direct=direct)
    mem0.seed("Old", user_id="alice", app_id="web")
    erasure = start(app)
    if first_round_ran:
        jobs.run_to_receipt(erasure)
    with later(minutes=14, seconds=30):
        mem0.seed("Late", user_id="alice", app_id="web")
    with later(minutes=16):
        mem0.seed("New", user_id="alice", app_id="web")
        trashed = mem0.seed("New, and trashed", user_id="alice", app_id="web")
        stores = Stores(COMMAND, Permission.PRIVACY)  # No other finds it before the first round.
        trash.trash_memories(stores, Act(Action.MEMORY_DELETED), [stores.get(f"{project.pk}.{trashed['id']}")])

    with later(hours=26):
        assert check_again().receipt.verified

    assert (mem0.texts(), Trashed.objects.get().memory.text) == (["New"], "New, and trashed")


def test_a_date_in_the_future_does_not_save_a_memory_that_was_already_there(app, project, platform, connect, erase):
    connect(project, platform)
    platform.seed("Old", user_id="alice", app_id="web", created_at="2099-01-01")

    assert (erase()["verified"], platform.texts()) == (True, [])


def test_someone_who_turns_up_at_mem0_was_held_after_all(app, project, platform, connect, erase):
    connect(project, platform)
    assert erase("alice", "--allow-unknown")["nobody_held"]
    platform.seed("Late", user_id="alice", app_id="web")

    with later(minutes=5):
        assert not check_again().receipt.nobody_held
