"""The quirks of the self-hosted Mem0 server."""

import uuid
from dataclasses import replace

import pytest

from memadmin.backends.contract import RELEVANT_SCORE, Add, Count, Replace, Status
from memadmin.backends.filters import EVERYTHING, Field, equals
from memadmin.core.errors import Invalid, Unavailable
from tests.backends.memories import found, listed, make, put, write

ALICE = equals(Field.USER_ID, "alice")


def fill(server, count, **fields):
    for n in range(count):
        server.seed(f"Fact {n}", **fields)


def test_a_missing_memory_is_missing_though_the_answer_is_200(mem0_server, store_on):
    assert store_on(mem0_server).get([str(uuid.uuid4())]) == []


def test_a_store_past_the_cap_is_listed_whole_person_by_person(mem0_server, store_on):
    fill(mem0_server, 600)
    fill(mem0_server, 600, user_id="bob")
    fill(mem0_server, 3, agent_id="bot")
    assert {key for _, key in store_on(mem0_server).keys(EVERYTHING)} == set(mem0_server.rows)


def test_a_failure_between_two_people_never_passes_for_the_whole(mem0_server, store_on):
    fill(mem0_server, 500)
    fill(mem0_server, 501, user_id="bob")
    mem0_server.fail(500, path=mem0_server.LISTING, after=2)
    with pytest.raises(Unavailable, match="outage"):
        list(store_on(mem0_server).keys(EVERYTHING))


def test_a_person_past_the_cap_is_incomplete_on_a_page_and_fails_a_walk(mem0_server, store_on):
    fill(mem0_server, 1030)
    store = store_on(mem0_server, brief=True)
    assert store.count(ALICE) == Count(1000, exact=False)
    assert (len(store.page(ALICE, limit=5).memories), store.cut_short) == (5, True)
    with pytest.raises(Unavailable, match="incomplete"):
        list(store.walk(ALICE))


def test_adding_again_is_noticed_even_past_the_cap(mem0_server, store_on):
    [memory] = put(store_on(mem0_server), make(id="m1"))
    row = mem0_server.rows.pop(memory.key) | {"id": "ffffffff-ffff-4fff-8fff-ffffffffffff"}  # Listed last.
    mem0_server.rows[row["id"]] = row
    fill(mem0_server, 1000)
    assert write(store_on(mem0_server), Add(make(id="m1")))[0].status is Status.EXISTS


def test_a_key_that_is_not_an_admins_still_lists_everything(mem0_server, store_on):
    mem0_server.admin = False
    mem0_server.seed("Alice's")
    mem0_server.seed("Bot's", agent_id="bot")
    assert listed(store_on(mem0_server)) == {"Alice's", "Bot's"}


def test_a_memory_is_the_same_whichever_route_returns_it(mem0_server, store_on):
    store = store_on(mem0_server)
    stored = put(store, make(app_id="web", metadata={"k": 1}, expiration_date="2999-01-01"))
    assert store.page(EVERYTHING, limit=5).memories == store.page(ALICE, limit=5).memories == stored


def test_an_edit_keeps_the_app_and_cannot_change_the_owner(mem0_server, store_on):
    [memory] = put(store_on(mem0_server), make(app_id="web"))
    [outcome] = write(store_on(mem0_server), Replace(memory, replace(memory, metadata={"agent_id": "bot"})))
    assert (outcome.memory.app_id, outcome.memory.agent_id) == ("web", None)


def test_a_memory_that_has_only_an_app_can_be_stored(mem0_server, store_on):
    [memory] = put(store_on(mem0_server), make(user_id=None, app_id="web"))
    assert (memory.run_id, listed(store_on(mem0_server, "web"))) == (None, {"Likes tea"})


def test_an_id_with_a_space_finds_nothing_and_is_refused_by_name(mem0_server, store_on):
    store, theirs = store_on(mem0_server), equals(Field.USER_ID, "Ana Lima")
    assert (listed(store, theirs), found(store, "tea", theirs)) == (set(), [])
    with pytest.raises(Invalid, match="space"):
        write(store, Add(make()), Add(make(user_id="Ana Lima")))
    assert mem0_server.texts() == []


def test_an_apps_memories_are_reached_though_another_app_fills_the_persons_cap(mem0_server, store_on):
    fill(mem0_server, 1040, app_id="kiosk")
    fill(mem0_server, 11, app_id="web")
    assert len(list(store_on(mem0_server, "web").keys(ALICE))) == 11


def test_a_keyword_match_does_not_sink_the_other_scores(mem0_server, store_on):
    put(store_on(mem0_server), "Drinks green tea")
    assert found(store_on(mem0_server), "tea time", threshold=RELEVANT_SCORE) == ["Drinks green tea"]


def test_a_memory_that_holds_the_querys_words_is_relevant_whatever_its_score(mem0_server, store_on):
    rows = [mem0_server.seed(text) | {"score": 0.1} for text in ("A Note on tea", "Notes nothing")]
    mem0_server.fail(200, body={"results": rows})
    assert found(store_on(mem0_server), "note", ALICE, threshold=RELEVANT_SCORE) == ["A Note on tea"]


@pytest.mark.parametrize("others", [50, 1000])
@pytest.mark.parametrize("neighbours", [None, 40])
def test_a_walk_does_not_trust_a_search_that_goes_through_an_index(mem0_server, store_on, others, neighbours):
    fill(mem0_server, others, user_id="bob")
    store = store_on(mem0_server)
    [noted] = put(store, make(user_id=None, agent_id="bot", subject="alice"))
    mem0_server.neighbours = neighbours
    assert [key for _, key in store.keys(equals(Field.SUBJECT, "alice"))] == [noted.key]
