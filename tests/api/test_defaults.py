import pytest

from tests.api.caller import Caller, texts

READS = [
    ("/v3/memories/search/", {"query": "tea", "threshold": 0}),
    ("/v2/memories/search/", {"query": "tea"}),
    ("/v1/memories/search/", {"query": "tea"}),
    ("/v3/memories/", {}),
    ("/v2/memories/", {}),
]


@pytest.fixture
def stored(api):
    api.add("Alice likes tea", user_id="alice", categories=["drinks"], infer=False)
    api.add("Bob told Ada of tea", user_id="bob", agent_id="ada", categories=["drinks"], infer=False)
    api.add("Ada sells tea", agent_id="ada", infer=False)
    api.add("Max hates tea", agent_id="max", infer=False)


def read(caller, path, body):
    answer = caller.post(path, body)
    return texts(answer["results"] if isinstance(answer, dict) else answer)


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ({"user_id": "alice"}, ["Alice likes tea"]),
        ({"scope_mode": "agent"}, ["Ada sells tea"]),
        ({"scope_mode": "agent", "agent_id": "max", "user_id": "alice"}, ["Max hates tea"]),
        ({"scope_mode": "both"}, ["Ada sells tea"]),
        ({"scope_mode": "both", "user_id": "alice"}, ["Ada sells tea", "Alice likes tea"]),
    ],
)
def test_a_read_that_names_nobody_gets_the_default_scope(any_backend, stored, project, profile, expected):
    caller = Caller(project, "ada", **profile)
    for path, body in READS:
        assert read(caller, path, body) == expected
    assert texts(caller.get("/v1/memories/")) == expected


@pytest.mark.parametrize(
    ("profile", "ids"),
    [
        ({"user_id": "alice"}, ("alice", None)),
        ({"scope_mode": "agent", "user_id": "alice"}, (None, "ada")),
        ({"scope_mode": "both"}, (None, "ada")),
        ({"scope_mode": "both", "user_id": "alice", "agent_id": "brand"}, ("alice", "brand")),
    ],
)
def test_an_add_that_names_nobody_gets_the_default_scope(any_backend, project, profile, ids):
    caller = Caller(project, "ada", **profile)
    memory = caller.get(f"/v1/memories/{caller.add('Likes tea', infer=False)}/")
    assert (memory["user_id"], memory["agent_id"]) == ids


@pytest.mark.parametrize("named", [{"run_id": "r1"}, {"filters": {"run_id": "r1"}}])
def test_an_add_that_names_an_id_gets_no_other(project, named):
    caller = Caller(project, scope_mode="both", user_id="alice")
    memory = caller.get(f"/v1/memories/{caller.add('Likes tea', **named)}/")
    assert (memory["user_id"], memory["agent_id"], memory["run_id"]) == (None, None, "r1")


@pytest.mark.parametrize("named", [{"user_id": "bob"}, {"filters": {"AND": [{"OR": [{"user_id": "bob"}]}]}}])
def test_a_read_that_names_an_id_gets_no_other(stored, project, named):
    assert read(Caller(project, user_id="alice"), "/v2/memories/", named) == ["Bob told Ada of tea"]


def test_other_conditions_narrow_the_default_scope(stored, project):
    caller = Caller(project, "ada", scope_mode="both", user_id="alice")
    assert caller.listed({"AND": [{"categories": "drinks"}, {"org_id": "acme"}]}) == ["Alice likes tea"]


def test_repeating_the_app_does_not_lift_the_default_scope(app):
    caller = Caller(app, user_id="alice")
    caller.add("Alice's", app_id="web", categories=["drinks"])
    caller.add("Bob's", user_id="bob", categories=["drinks"])
    assert caller.listed({"app_id": "web"}) == ["Alice's"]
    assert caller.listed({"OR": [{"app_id": "web"}, {"categories": "drinks"}]}) == ["Alice's"]


def test_with_no_scope_from_either_side_the_answer_is_400(api):
    for path, body in [*READS, ("/v1/memories/", {"messages": "Hi"}), ("/v3/memories/add/", {"messages": "Hi"})]:
        assert api.post(path, body, 400)["code"] == "no_scope"


@pytest.mark.parametrize("filters", [{"user_id": None}, {"user_id": ""}, {"NOT": {"user_id": "bob"}}])
def test_an_id_that_selects_nobody_is_refused_and_not_replaced(project, filters):
    Caller(project, user_id="alice").post("/v2/memories/", {"filters": filters}, 400)


def test_a_delete_never_gets_the_default_scope(stored, project):
    caller = Caller(project, "ada", scope_mode="both", user_id="alice", allow_wipe=True)
    assert caller.delete("/v1/memories/", status=400)["code"] == "no_scope"
    assert len(caller.everything()) == 4
