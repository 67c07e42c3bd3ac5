import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.traces import recorder
from memadmin.memories.write import trash
from tests.factories import MemoryFactory

ALICE = {"user_id": "alice"}
CASES = {
    None: ({}, {}),
    "expired": ({"expiration_date": "2020-01-01"}, {"filters": {"user_id": "bob"}}),
    "outdated": ({"lifecycle_state": "merged"}, {}),
    "scope": ({}, {"filters": {"user_id": "bob", "metadata": {"tier": "gold"}}}),
    "filter": ({}, {"filters": ALICE | {"metadata": {"tier": "gold"}}, "threshold": 1}),
    "threshold": ({}, {"threshold": 1, "limit": 1}),
    "rank": ({}, {"limit": 1}),
}


def explain(caller, memory, status=200, **search):
    search = {"query": "likes green tea", "filters": ALICE, "threshold": 0} | search
    return caller.post("/agent/v1/explain", {"memory_id": memory.id, **search}, status)


def found_by(caller, search):
    return [hit["id"] for hit in caller.post("/v3/memories/search/", search)["results"]]


@pytest.mark.usefixtures("any_backend")
@pytest.mark.parametrize("cause", CASES)
def test_the_first_cause_is_named_and_the_suggested_search_finds_the_memory(app, app_api, cause):
    fields, search = CASES[cause]
    MemoryFactory(tenant=app, memory="Likes green tea")
    memory = MemoryFactory(tenant=app, memory="Had tea at the station once", **fields)

    answer = explain(app_api, memory, **search)

    assert answer["cause"] == cause
    assert (answer["suggestion"] is None) if cause is None else memory.id in found_by(app_api, answer["suggestion"])


@pytest.mark.usefixtures("any_backend")
def test_a_deleted_memory_has_no_suggestion(app, app_api):
    trash.delete_memory(COMMAND, (memory := MemoryFactory(tenant=app)).handle)
    answer = explain(app_api, memory)
    assert (answer["cause"], answer["suggestion"]) == ("deleted", None)


def test_rank_and_score_are_the_real_searchs_and_it_leaves_no_trace(app, app_api):
    memory, _ = (MemoryFactory(tenant=app, memory=text) for text in ("Had tea once", "Likes green tea"))
    answer = explain(app_api, memory, limit=1)
    assert not recorder.buffer.drain().asked
    hit = app_api.post("/v2/memories/search/", {"query": "likes green tea", "filters": ALICE})[1]
    assert (answer["rank"], answer["score"]) == (2, pytest.approx(hit["score"], abs=1e-3))
    assert answer["detail"] == "It ranks 2, and the limit is 1."


def test_what_another_person_told_the_same_agent_is_out_of_scope(app, app_api):
    memory = MemoryFactory(tenant=app, memory="Likes green tea", agent_id="bot")
    assert explain(app_api, memory, filters={"OR": [{"user_id": "bob"}, {"agent_id": "bot"}]})["cause"] == "scope"


def test_a_record_is_out_of_every_searchs_scope(app, app_api):
    answer = explain(app_api, MemoryFactory(tenant=app, memory="Likes green tea", namespace="notes"))
    assert (answer["cause"], answer["suggestion"]) == ("scope", None)


def test_another_apps_memory_answers_as_a_missing_one(other_app, app_api):
    explain(app_api, MemoryFactory(tenant=other_app), status=404)


def test_an_id_that_two_apps_have_needs_the_app(app, other_app, api):
    memory, _ = (MemoryFactory(tenant=each, id="m1", memory="Likes green tea") for each in (app, other_app))
    assert "which app" in explain(api, memory, status=409)["detail"]
    assert explain(api, memory, filters=ALICE | {"app_id": "web"})["cause"] is None
