import pytest

from tests.api.caller import texts
from tests.factories import MemoryFactory

ALICE = {"user_id": "alice"}
SEARCH = "/v3/memories/search/"


@pytest.fixture(autouse=True)
def _memories(project):
    MemoryFactory(tenant=project, memory="Likes green tea", run_id="r1")
    MemoryFactory(tenant=project, memory="Lives in Austin")
    MemoryFactory(tenant=project, memory="Likes black tea", user_id="bob")


def test_v3_wraps_its_hits_and_drops_those_under_the_threshold(api):
    [hit] = api.post(SEARCH, {"query": "tea", "filters": ALICE, "threshold": 0.1})["results"]
    assert (hit["memory"], hit["run_id"], hit["session_id"]) == ("Likes green tea", "r1", "r1")
    assert 0 < hit["score"] <= 1


def test_with_no_threshold_a_broad_question_gets_the_persons_memories_and_explain_agrees(api):
    search = {"query": "What do you know about me?", "filters": ALICE}
    hits = api.post(SEARCH, search)["results"]
    assert sorted(hit["memory"] for hit in hits) == ["Likes green tea", "Lives in Austin"]
    assert api.post("/agent/v1/explain", search | {"memory_id": hits[-1]["id"]})["cause"] is None


@pytest.mark.parametrize(("question", "best"), [("Austin?", "Lives in Austin"), ("Any tea?", "Likes green tea")])
def test_a_query_over_the_limit_is_searched_by_its_end(api, question, best):
    chat = " ".join(f"café{number}" for number in range(10_000))
    [hit] = api.post(SEARCH, {"query": f"{chat} {question}\n", "filters": ALICE, "top_k": 1})["results"]
    assert hit["memory"] == best


def test_a_threshold_of_zero_keeps_all_in_scope_best_first(api):
    hits = api.post(SEARCH, {"query": "Austin", "filters": ALICE, "threshold": 0})["results"]
    assert [hit["memory"] for hit in hits] == ["Lives in Austin", "Likes green tea"]


@pytest.mark.parametrize("name", ["top_k", "limit"])
def test_limit_is_an_alias_of_top_k(api, name):
    assert api.found("tea", ALICE, **{name: 1}) == ["Likes green tea"]


def test_v1_takes_its_ids_beside_the_query(api):
    body = {"query": "tea", "user_id": "bob"}
    assert texts(api.post("/v1/memories/search/", body)) == ["Likes black tea"]
    assert texts(api.post("/v1/memories/search/", body | {"output_format": "v1.1"})["results"]) == ["Likes black tea"]


def test_a_search_finds_by_meaning(model, api):
    api.add("Is vegetarian and never eats meat", user_id="carol")
    api.add("Drives a red car", user_id="carol")
    assert api.found("What food should I cook?", {"user_id": "carol"}, top_k=1) == ["Is vegetarian and never eats meat"]


def test_fields_chooses_what_a_hit_holds(api):
    [hit] = api.post(SEARCH, {"query": "tea", "filters": ALICE, "fields": ["memory"], "top_k": 1})["results"]
    assert hit.keys() == {"id", "memory", "score"}


def test_options_that_narrow_nothing_are_tolerated(api):
    assert api.found("tea", ALICE, top_k=1, rerank=True, keyword_search=True, source="CLI") == ["Likes green tea"]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"query": " "}, "`query`"),
        ({"query": None}, "`query`"),
        ({"filters": {}}, "whose"),
        ({"filters": {"userId": "alice"}}, "`userId`"),
        ({"filter": {"run_id": "r1"}}, "`filter`"),
        ({"metadata_filters": {"a": 1}}, "`metadata_filters`"),
        ({"run_id": None}, "`run_id`"),
        ({"top_k": 0}, "`top_k`"),
        ({"top_k": 1001}, "1000"),
        ({"threshold": 2}, "`threshold`"),
        ({"threshold": float("nan")}, "`threshold`"),
        ({"fields": ["colour"]}, "`colour`"),
    ],
)
def test_a_bad_search_names_its_fault(api, change, says):
    assert says in api.post(SEARCH, {"query": "tea", "filters": ALICE} | change, 400)["detail"]
