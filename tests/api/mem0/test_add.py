import json

import pytest

from tests.api.caller import texts
from tests.trail.database import no_room_for_events

ADD = "/v3/memories/add/"
TALK = [
    {"role": "system", "content": "Be brief"},
    {"role": "user", "content": "I am vegetarian"},
    {"role": "user", "content": {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}},
    {"role": "assistant", "content": None, "tool_calls": []},
    {"role": "assistant", "content": "I will suggest no meat"},
]


def test_an_add_is_searchable_once_it_answers(api):
    added = api.post(ADD, {"messages": [{"role": "user", "content": "Likes tea"}], "user_id": "alice"})
    [result] = added["results"]
    assert (added["status"], result["event"]) == ("SUCCEEDED", "ADD")
    assert result["memory"] == result["data"]["memory"] == "Likes tea"
    assert api.found("tea", {"user_id": "alice"}) == ["Likes tea"]


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"user_id": "alice"}, ["I am vegetarian"]),
        ({"user_id": "alice", "infer": False}, ["I am vegetarian", "I will suggest no meat"]),
        ({"agent_id": "bot"}, ["I am vegetarian", "I will suggest no meat"]),
    ],
)
def test_the_assistants_words_are_kept_only_verbatim_or_with_no_person(api, options, stored):
    assert texts(api.post(ADD, {"messages": TALK, **options})["results"]) == api.everything() == stored


@pytest.mark.parametrize(
    "messages", ["Tea", ["Tea"], {"content": "Tea"}, [{"role": "user", "content": [{"type": "text", "text": "Tea"}]}]]
)
def test_messages_come_in_any_of_the_clients_shapes(api, messages):
    assert texts(api.post(ADD, {"messages": messages, "user_id": "alice"})["results"]) == ["Tea"]


def test_v1_answers_an_array_that_output_format_wraps(api):
    body = {"messages": "Tea", "user_id": "alice", "async_mode": True, "org_id": "acme", "project_id": "bot"}
    [item] = api.post("/v1/memories/", body)
    assert item.keys() >= {"id", "memory", "data", "event", "status", "event_id"}
    wrapped = api.post("/v1/memories/", body | {"messages": "Coffee", "output_format": "v1.1"})
    assert (texts(wrapped["results"]), wrapped["relations"]) == (["Coffee"], [])


def test_every_field_is_kept(api):
    sent = {"user_id": "alice", "agent_id": "bot", "run_id": "r1", "app_id": "unregistered", "immutable": True}
    sent |= {"metadata": {"camelCase": [1, None]}, "categories": ["food"], "expiration_date": "2999-01-01"}
    memory = api.get(f"/v1/memories/{api.add(' Thé 🍵 ', timestamp=1743429900, **sent)}/")
    assert {name: memory[name] for name in sent} == sent
    assert (memory["memory"], memory["session_id"], memory["created_at"]) == (" Thé 🍵 ", "r1", "2025-03-31T14:05:00Z")


def test_the_same_text_in_the_same_scope_is_stored_once(api):
    first = api.add("Likes tea", user_id="alice")
    [again] = api.post(ADD, {"messages": "Likes tea", "user_id": " alice "})["results"]
    assert (again["id"], again["event"]) == (first, "NOOP")
    assert api.add("Likes tea", user_id="Alice") != first


def test_ids_may_come_in_filters(api):
    api.add("Likes tea", filters={"user_id": "alice", "run_id": "r1"})
    assert api.listed({"user_id": "alice", "run_id": "r1"}) == ["Likes tea"]


def test_options_for_mem0s_extractor_are_tolerated(api):
    api.add("Tea", user_id="alice", source="CLI", version="v2", custom_categories=[{"a": "b"}], enable_graph=False)
    assert api.everything() == ["Tea"]


@pytest.mark.parametrize("path", [ADD, "/v1/memories/"])
@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_message_stores_nothing(api, path, blank):
    assert "blank" in api.post(path, {"messages": ["Likes tea", blank], "user_id": "alice"}, 400)["detail"]
    assert api.everything() == []


@pytest.mark.parametrize(
    ("change", "status", "says"),
    [
        ({"user_id": None}, 400, "whose"),
        ({"user_id": " "}, 400, "`user_id` is blank"),
        ({"user_id": "*"}, 400, "wildcard"),
        ({"userId": "bob"}, 400, "`userId`"),
        ({"filters": {"user_id": "bob"}}, 400, "twice"),
        ({"filters": {"run_id": {"in": ["a", "b"]}}}, 400, "one value"),
        ({"messages": []}, 400, "empty"),
        ({"messages": None}, 400, "`messages[0]`"),
        ({"messages": [{"role": "wizard", "content": "Tea"}]}, 400, "role"),
        ({"messages": "a\0b"}, 400, "NUL"),
        ({"messages": "\ud83d"}, 400, "surrogate"),
        ({"metadata": [1]}, 400, "`metadata`"),
        ({"metadata": {"a": float("nan")}}, 400, "NaN"),
        ({"timestamp": "soon"}, 400, "`timestamp`"),
        ({"infer": "perhaps"}, 400, "`infer`"),
        ({"user_id": "a" * 256}, 400, "255 characters"),
        ({"messages": "é" * (32 * 1024 + 1)}, 413, "64 KiB"),
        ({"messages": ["Tea"] * 1001}, 413, "1,000"),
        ({"metadata": {"a": "x" * 256 * 1024}}, 413, "256 KiB"),
        ({"metadata": json.loads('{"a":' * 21 + "1" + "}" * 21)}, 400, "20 levels"),
    ],
)
def test_a_bad_add_names_its_fault_and_stores_nothing(api, change, status, says):
    assert says in api.post(ADD, {"messages": "Tea", "user_id": "alice"} | change, status)["detail"]
    assert api.everything() == []


def test_an_add_at_the_limits_is_stored(api):
    api.add("x" * 64 * 1024, user_id="a" * 255, metadata=json.loads('{"a":' * 20 + "1" + "}" * 20))
    api.post(ADD, {"messages": [f"Fact {n}" for n in range(1000)], "user_id": "alice"})
    assert len(api.everything()) == 1001


def test_an_add_whose_audit_event_fails_stores_nothing(api):
    with no_room_for_events():
        api.post(ADD, {"messages": "Tea", "user_id": "alice"}, 500)
    assert api.everything() == []
