import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memadmin.agents.filters.conditions import FILTER_KEYS
from tests.factories import MemoryFactory

pytestmark = pytest.mark.sql

ANYONE = {"OR": [{owner: "*"} for owner in ("user_id", "agent_id", "run_id", "app_id")]}
ROWS = {
    "a": {"metadata": {"priority": 1, "topic": "Food"}, "categories": ["diet"], "created_at": "2025-03-01T12:00Z"},
    "b": {"metadata": {"priority": 3, "tags": ["x"]}, "agent_id": "bot", "created_at": "2025-03-02T12:00Z"},
    "c": {"metadata": {"priority": 5, "category": "travel"}, "user_id": "bob", "agent_id": "bot", "run_id": "r1"},
    "D": {"metadata": {"priority": "9"}, "user_id": None, "agent_id": "bot", "expiration_date": "2999-01-01"},
}


@pytest.fixture(autouse=True)
def _memories(project):
    for text, row in ROWS.items():
        MemoryFactory(tenant=project, id=f"id-{text}", memory=text, **{"created_at": "2025-04-01"} | row)


def nested(levels, leaf):
    for level in range(levels):
        leaf = {("OR", "NOT", "AND")[level % 3]: [{"metadata": {"n": {"ne": level}}}, leaf], "run_id": {"ne": "x"}}
    return leaf | {"user_id": "alice"}


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"user_id": "alice"}, "ab"),
        ({"user_id": {"eq": " alice "}}, "ab"),
        ({"user_id": "Alice"}, ""),
        ({"user_id": {"in": ["alice", "bob"]}}, "abc"),
        ({"user_id": "*"}, "abc"),
        ({"agent_id": "bot"}, "D"),
        ({"agent_id": "bot", "user_id": "*"}, "bc"),
        ({"user_id": "alice", "agent_id": "bot"}, "b"),
        ({"OR": [{"user_id": "alice"}]}, "ab"),
        ({"OR": [{"user_id": "bob"}, {"agent_id": "bot"}]}, "Dc"),
        ({"OR": [{"user_id": "bob"}, {"categories": "diet"}]}, "c"),
        ({"agent_id": "bot", "user_id": {"ne": "bob"}}, "D"),
        ({"AND": [{"user_id": "*"}, {"user_id": {"ne": "bob"}}]}, "ab"),
        ({"agent_id": "bot", "user_id": "*", "NOT": {"run_id": "r1"}}, "b"),
        ({"agent_id": "bot", "NOT": [{"run_id": "r1"}, {"user_id": "alice"}]}, "D"),
        ({"AND": [{"agent_id": "bot"}], "OR": [{"run_id": "r1"}, {"run_id": "r2"}]}, "c"),
    ],
)
def test_owners_and_groups_choose_the_same_in_list_and_search(api, filters, expected):
    assert api.listed(filters) == api.found("anything", filters) == list(expected)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"metadata": {"priority": {"gte": 3}}}, "bc"),
        ({"metadata": {"priority": {"gt": 1, "lt": 5}}}, "b"),
        ({"metadata": {"priority": {"in": [1, "9"]}}}, "Da"),
        ({"metadata": {"priority": 1.0}}, "a"),
        ({"metadata": {"priority": True}}, ""),
        ({"metadata": {"topic": {"ne": "Food"}}}, "Dbc"),
        ({"metadata": {"topic": {"contains": "oo"}}}, "a"),
        ({"metadata": {"topic": "*"}}, "a"),
        ({"metadata": {"tags": {"contains": "x"}}}, "b"),
        ({"categories": {"in": ["diet", "travel"]}}, "ac"),
        ({"categories": {"contains": "TRAV"}}, "c"),
        ({"keywords": {"contains": "d"}}, ""),
        ({"keywords": {"icontains": "d"}}, "D"),
        ({"keywords": {"contains": "."}}, ""),
        ({"memory_ids": ["id-a", "id-c"]}, "ac"),
        ({"memory_ids": {"in": ["id-b"]}}, "b"),
        ({"created_at": "2025-03-01"}, "a"),
        ({"created_at": {"lte": "2025-03-02"}}, "ab"),
        ({"created_at": {"gt": "2025-03-01"}}, "Dbc"),
        ({"created_at": {"gte": "2025-03-01T06:00:00-07:00", "lt": "2025-04-01"}}, "b"),
        ({"updated_at": {"in": ["2025-03-01", "2025-03-02"]}}, "ab"),
        ({"timestamp": {"lt": 1740900000}}, "a"),
        ({"expiration_date": {"gte": "2100-01-01"}}, "D"),
        ({"expiration_date": {"ne": "2999-01-01"}}, "abc"),
    ],
)
def test_a_condition_is_applied(api, condition, expected):
    assert api.listed(ANYONE | condition) == api.found("anything", ANYONE | condition) == list(expected)


@pytest.mark.parametrize(
    ("condition", "says"),
    [
        ({"metadata": {"priority": {"near": 3}}}, "`near`"),
        ({"metadata": {"priority": {"gte": [3]}}}, "`gte`"),
        ({"metadata": {"priority": None}}, "null"),
        ({"metadata": {}}, "`metadata`"),
        ({"priority": 3}, "`priority`"),
        ({"run_id": {"nin": ["r1"]}}, "`nin`"),
        ({"run_id": {"in": []}}, "empty"),
        ({"run_id": {"in": "r1"}}, "list"),
        ({"run_id": {}}, "empty"),
        ({"run_id": ""}, "blank"),
        ({"created_at": {">=": "2025-03-01"}}, "`>=`"),
        ({"created_at": "03/04/2025"}, "ambiguous"),
        ({"AND": []}, "`AND`"),
        ({"NOT": [{}]}, "`NOT`"),
        ({"Lives in Austin": 1}, "not shown"),
        (nested(11, {"run_id": "r1"}), "10 levels"),
        ({"AND": [{"run_id": "r1"}] * 197}, "200 conditions"),
        ({"run_id": [str(n) for n in range(10_001)]}, "10,000 values"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(api, condition, says):
    assert says in api.post("/v3/memories/", {"filters": ANYONE | condition}, 400)["detail"]


@pytest.mark.parametrize(
    "filters",
    [{}, None, {"categories": "diet"}, {"user_id": {"ne": "bob"}}, {"NOT": [{"user_id": "bob"}]}, {"org_id": "acme"}],
)
def test_a_filter_must_state_an_owner(api, filters):
    assert api.post("/v3/memories/", {"filters": filters}, 400)["code"] == "no_scope"


@pytest.mark.parametrize(
    "filters",
    [
        {"user_id": ["alice", *map(str, range(9_999))]},
        {"OR": [{"user_id": "alice"}, *({"metadata": {"n": {"contains": str(n)}}} for n in range(199))]},
        {"user_id": "alice", "OR": [{"user_id": "alice"}, nested(9, {"metadata": {"tags": {"contains": "x"}}})]},
    ],
)
def test_a_filter_at_the_limits_is_applied(api, filters):
    assert api.listed(filters) == api.found("anything", filters) == ["a", "b"]


OPERATORS = st.sampled_from(["eq", "ne", "in", "gt", "gte", "lt", "lte", "contains", "icontains", "near"])
AWKWARD = ["alice", "bot", "acme", "*", "", "\0", "\ud800", "2025-03-01", "9999-12-31", "1000-01-01", 10**400, 2**63]
SCALARS = st.sampled_from(AWKWARD) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner), max_leaves=4
)
OPERANDS = SCALARS | st.dictionaries(OPERATORS, SCALARS | JSON, min_size=1, max_size=1) | JSON
CONDITIONS = st.dictionaries(
    st.sampled_from([*FILTER_KEYS, "org_id", "project_id", "OR"]), OPERANDS, min_size=1, max_size=1
)
ON_METADATA = st.builds(lambda name, value: {"metadata": {name: value}}, st.just("priority") | st.text(), OPERANDS)
FILTERS = st.recursive(
    CONDITIONS | ON_METADATA,
    lambda inner: st.dictionaries(
        st.sampled_from(["AND", "OR", "NOT"]), st.lists(inner, min_size=1, max_size=2), min_size=1, max_size=1
    ),
    max_leaves=3,
)


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(filters=FILTERS)
@pytest.mark.sweep
def test_any_filter_is_applied_or_refused_and_never_crosses_a_project(api, other_project, filters):
    MemoryFactory(tenant=other_project, memory="A rival's")
    response = api.send("POST", "/v2/memories/", {"filters": {"OR": [{"user_id": "alice"}, filters]}})
    assert response.status_code in (200, 400, 403, 413)
    if response.status_code == 200:
        assert {"a", "b"} <= {memory["memory"] for memory in response.json()} <= ROWS.keys()
