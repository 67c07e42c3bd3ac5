import json

import pytest

from memadmin.backends.local.models import StoredMemory
from tests.api.caller import Caller, refusals, texts

ADD, SEARCH, LIST = "MEM0_ADD_MEMORIES", "MEM0_SEARCH_MEMORIES", "MEM0_GET_MEMORIES"
GET, UPDATE, DELETE = "MEM0_GET_MEMORY", "MEM0_UPDATE_MEMORY", "MEM0_DELETE_MEMORY"


def send(caller, name, message, status=200):
    """The matching route's answer, or the error's sentence."""
    answer = caller.post(f"/agent/v1/actions/{name}", message, status)
    assert answer["success"] is (status == 200)
    return answer["data"]["response"] if answer["success"] else answer["error"]


def act(caller, name, text=None, /, *, status=200, **args):
    return send(caller, name, {"user_id": "alice", "content": {"text": text, "args": args}}, status)


def test_each_action_answers_as_its_route_does(any_backend, api):
    api.add("Bob likes tea", user_id="bob", infer=False)
    act(api, ADD, "I like tea", metadata={"topic": "drinks"}, async_mode=False)

    [listed] = act(api, LIST)
    path = f"/v1/memories/{listed['id']}/"
    assert [listed] == api.post("/v2/memories/", {"user_id": "alice"})
    assert act(api, SEARCH, "tea") == api.post("/v2/memories/search/", {"query": "tea", "user_id": "alice"}) != []
    assert act(api, GET, memory_id=listed["id"]) == api.get(path)

    updated = act(api, UPDATE, "Please change it", memory_id=listed["id"], memory="Likes coffee")
    assert (updated["memory"], updated["metadata"]) == ("Likes coffee", {"topic": "drinks"})
    assert act(api, UPDATE, memory_id=listed["id"], metadata={})["memory"] == "Likes coffee"

    assert act(api, DELETE, memory_id=listed["id"]) == {"message": "Memory deleted."}
    act(api, GET, memory_id=listed["id"], status=404)


def test_arguments_replace_the_text_and_the_default_scope(api):
    act(api, ADD, "Ignored", messages=[{"role": "user", "content": "Bob likes tea"}], user_id="bob")
    assert act(api, LIST) == []
    assert texts(act(api, SEARCH, "Ignored", query="tea", filters={"user_id": "bob"})) == ["Bob likes tea"]


def test_filters_that_name_nobody_stay_within_the_senders_scope(api):
    for user_id in ("alice", "bob"):
        api.add(f"{user_id} likes tea", user_id=user_id, categories=["drinks"])
    assert texts(act(api, LIST, filters={"categories": "drinks"})) == ["alice likes tea"]


def test_a_fact_for_the_agent_alone_keeps_who_it_came_from(api):
    act(api, ADD, "Ada sells tea", agent_id="ada")
    assert list(StoredMemory.objects.values_list("user_id", "agent_id", "subject")) == [("", "ada", "alice")]


def test_a_list_takes_limit_and_offset(api):
    for text in ("one", "two", "three"):
        act(api, ADD, text)
    assert texts(act(api, LIST, limit=1, offset=1)) == ["two"]


def test_the_first_object_in_the_content_holds_the_arguments(api):
    places = ["args", "params", "parameters", "input", "data"]
    content = {place: {"messages": place} for place in places} | {"text": json.dumps({"messages": "text"})}
    for place in [*places, "text"]:
        [added] = send(api, ADD, {"user_id": "alice", "content": content})
        assert added["memory"] == place
        content[place] = ["no object"]


@pytest.mark.parametrize("text", ['{"messages": ', "[1, 2]", "42"])
def test_text_that_is_no_json_object_is_only_text(api, text):
    assert texts(send(api, ADD, {"user_id": "alice", "content": {"text": text}})) == [text]


@pytest.mark.parametrize(
    ("name", "args", "field"),
    [
        (ADD, {}, "messages"),
        (ADD, {"messages": "Hi", "metadata": []}, "metadata"),
        (ADD, {"messages": "Hi", "async_mode": "soon"}, "async_mode"),
        (SEARCH, {}, "query"),
        (SEARCH, {"query": "tea", "limit": 0}, "limit"),
        (LIST, {"filters": 3}, "filters"),
        (LIST, {"offset": -1}, "offset"),
        (LIST, {"page": 1}, "page"),
        (LIST, {"userId": "bob"}, "userId"),
        (GET, {}, "memory_id"),
        (UPDATE, {"memory": "New"}, "memory_id"),
        (UPDATE, {"memory_id": "m", "memory": " "}, "memory"),
        (DELETE, {"memory_id": "*"}, "memory_id"),
        (DELETE, {"memory_id": "m", "user_id": "alice"}, "user_id"),
    ],
)
def test_a_bad_argument_is_refused_by_name(api, name, args, field):
    assert f"`{field}`" in act(api, name, status=400, **args)


@pytest.mark.parametrize("name", [ADD, SEARCH, LIST])
def test_a_message_from_nobody_does_not_reach_its_whole_app(app_api, name):
    assert "`user_id`" in send(app_api, name, {"app_id": "web", "content": {"text": "Hi"}}, 400)


@pytest.mark.parametrize("level", ["org", "project", "app"])
def test_another_tenants_id_is_refused_wherever_it_stands(app_api, level):
    rival = {f"{level}_id": "rival"}
    act(app_api, LIST, org_id="acme", project_id="bot", app_id="web")
    send(app_api, LIST, {"user_id": "alice", **rival}, 403)
    act(app_api, LIST, status=403, **rival)
    act(app_api, LIST, status=403, filters={"AND": [rival]})
    assert refusals() == [f"other_{level}"] * 3


def test_a_messages_app_keeps_a_projects_key_to_it(api):
    memory_id = api.add("Likes tea", user_id="alice", app_id="web")
    message = {"user_id": "alice", "app_id": "kiosk"}
    assert send(api, LIST, message) == []
    send(api, DELETE, {**message, "content": {"args": {"memory_id": memory_id}}}, 404)
    assert "`app_id`" in send(api, LIST, {**message, "content": {"args": {"app_id": "web"}}}, 400)


def test_every_failure_has_the_actions_shape(api, project, client):
    assert ADD in act(api, "MEM0_NOPE", status=404)
    assert "read-only" in act(Caller(project, read_only=True), ADD, "Hi", status=403)
    send(api, ADD, b"{", 400)
    assert api.get(f"/agent/v1/actions/{ADD}", 405)["success"] is False
    stranger = client.post(f"/agent/v1/actions/{ADD}")
    assert (stranger.status_code, stranger.json()["success"]) == (401, False)


def test_the_documented_examples_work(api, client):
    document = client.get("/api/openapi.json").json()
    memory_id = api.add("Is vegetarian", user_id="alice")
    for name in (ADD, SEARCH, LIST, GET, UPDATE, DELETE):
        body = document["paths"][f"/agent/v1/actions/{name}/"]["post"]["requestBody"]["content"]["application/json"]
        [example] = document["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]["examples"]
        if "memory_id" in example["content"]["args"]:
            example["content"]["args"]["memory_id"] = memory_id
        assert send(api, name, example)
