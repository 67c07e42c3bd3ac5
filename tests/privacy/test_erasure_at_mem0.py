from datetime import timedelta

import pytest
from django.core.management import CommandError

from memadmin.privacy.erasure import removing
from memadmin.privacy.erasure.models import Erasure
from tests.agents.calling import Caller
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.privacy.conftest import check_again, stored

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
    assert {"mem0_history", "mem0_direct"} <= {each["code"] for each in receipt["not_reached"]}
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
    monkeypatch.setattr(removing, "IN_FLIGHT", timedelta())
    connect(project, platform)
    bot = Caller(app)
    platform.hold()
    bot.post("/v3/memories/add/", {"messages": "Said before", "user_id": "alice"})
    erase()
    platform.release()
    bot.post("/v3/memories/add/", {"messages": "Said after", "user_id": "alice", "infer": False})
    assert len(platform.texts()) == 2

    erasure = check_again()
    assert (platform.texts(), erasure.receipts.count(), bool(erasure.sealed)) == (["Said after"], 2, True)
    erasure = check_again(after=timedelta(days=2))
    assert (platform.texts(), erasure.again_at, erasure.sealed) == (["Said after"], None, "")
