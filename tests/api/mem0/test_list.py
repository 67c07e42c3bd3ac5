import pytest
import time_machine

from tests.api.caller import texts
from tests.factories import MemoryFactory

ALICE = {"filters": {"user_id": "alice"}}


@pytest.fixture
def five(project):
    for day in range(1, 6):
        MemoryFactory(tenant=project, memory=str(day), created_at=f"2025-03-0{day}T12:00Z", categories=[f"c{day}"])


def test_v3_pages_newest_first(api, five):
    seen, link = [], "/v3/memories/?page_size=2"
    while link:
        page = api.post(link, ALICE)
        seen.append([memory["memory"] for memory in page["results"]])
        link = page["next"]
    assert (seen, page["count"]) == ([["5", "4"], ["3", "2"], ["1"]], 5)
    assert page["previous"] == "http://testserver/v3/memories/?page_size=2&page=2"


def test_the_querys_page_wins_over_the_bodys(api, five):
    assert texts(api.post("/v3/memories/?page=2", ALICE | {"page": 1, "page_size": 3})["results"]) == ["1", "2"]


def test_v1_and_v2_answer_a_page_only_to_both_paging_options(api, five):
    assert len(api.post("/v2/memories/", ALICE)) == len(api.get("/v1/memories/?user_id=alice")) == 5
    assert api.post("/v2/memories/?page=1&page_size=2", ALICE)["count"] == 5
    assert api.get("/v1/memories/?user_id=alice&page=1&page_size=2")["count"] == 5


def test_limit_and_offset_choose_a_bare_array(api, five):
    assert api.listed(**ALICE, limit=2, offset=1) == ["3", "4"]


def test_a_page_past_the_end_is_a_404_only_in_v1(api, five):
    assert api.get("/v1/memories/?user_id=alice&page=9&page_size=2", 404)["detail"] == "Invalid page."
    assert api.post("/v3/memories/?page=9", ALICE)["results"] == []


def test_a_cap_never_passes_for_the_whole(api, five, monkeypatch):
    monkeypatch.setattr("memadmin.api.mem0.memory_list.UNPAGED", 4)
    assert "5 memories match" in api.post("/v2/memories/", ALICE, 400)["detail"]


def test_options_beside_the_filter_narrow_it(api, five):
    assert api.listed(**ALICE, start_date="2025-03-02", end_date="2025-03-03") == ["2", "3"]
    assert api.listed(**ALICE, keywords="4") == ["4"]
    assert texts(api.get("/v1/memories/?user_id=alice&categories=c1,c5")) == ["1", "5"]


@pytest.mark.parametrize(
    "query", ["", "user_id=", "user_id=alice&filters=[object Object]", "user_id=alice&page=0", "user_id=a&limit=1001"]
)
def test_a_list_without_a_scope_or_with_a_bad_option_is_refused(api, query):
    api.get(f"/v1/memories/?{query}", 400)


@pytest.mark.parametrize(("name", "value"), [("page", 0), ("limit", 1001), ("show_expired", "maybe")])
def test_a_bad_option_is_named_in_a_query_as_in_a_body(api, name, value):
    detail = api.get(f"/v1/memories/?user_id=alice&{name}={value}", 400)["detail"]
    assert detail.startswith(f"`{name}` should be")
    assert detail == api.post("/v2/memories/", ALICE | {name: value}, 400)["detail"]


def test_a_memory_is_hidden_after_its_last_day_but_kept(api):
    memory_id = api.add("Has a cold", user_id="alice", expiration_date="2030-01-01")
    with time_machine.travel("2030-01-01T23:59:00+00:00"):
        assert api.listed(**ALICE) == ["Has a cold"]
    with time_machine.travel("2030-01-02T00:00:00+00:00"):
        assert api.listed(**ALICE) == api.found("cold", **ALICE) == []
        assert api.listed(**ALICE, show_expired=True) == api.found("cold", **ALICE, show_expired=True) == ["Has a cold"]
        assert api.get(f"/v1/memories/{memory_id}/")["memory"] == "Has a cold"


def test_records_are_out_of_reach(wiper, project):
    record = MemoryFactory(tenant=project, namespace="agent:bot")
    assert wiper.everything() == wiper.get("/v1/entities/")["results"] == []
    assert wiper.get("/v1/memories/events/")["results"] == []
    wiper.get(f"/v1/memories/{record.id}/", 404)
    assert wiper.delete("/v1/memories/?user_id=*&agent_id=*&run_id=*&app_id=*")["count"] == 0


def test_a_page_takes_the_same_few_queries_whatever_its_size(api, five, django_assert_max_num_queries):
    with django_assert_max_num_queries(5):
        api.post("/v3/memories/", ALICE)
