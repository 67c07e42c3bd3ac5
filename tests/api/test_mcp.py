"""MCP's tools. `tests/clients/test_mcp.py` drives the protocol with the official SDK."""

import pytest

from memadmin.agents.models import Refusal, Usage
from memadmin.agents.usage import activity
from memadmin.api.mcp.tools import TOOLS
from memadmin.memories.models import Trace
from tests.api.caller import Caller, refusals, texts
from tests.factories import MemoryFactory

HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}


def send(caller, method, headers=None, path="/mcp", **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return caller.client.post(path, body, content_type="application/json", headers=HEADERS | (headers or {}))


def use(caller, tool, /, *, fails=False, **arguments):
    result = send(caller, "tools/call", name=tool, arguments=arguments).json()["result"]
    assert result.get("isError", False) is fails, result
    return result["structuredContent"]


def test_every_tool_works_on_every_backend(any_backend, api):
    added = use(api, "add_memory", text="Likes tea", user_id="alice", run_id=None, infer=False)
    memory_id = added["results"][0]["id"]
    use(api, "add_memory", messages=[{"role": "user", "content": "Likes jam"}], user_id="bob", infer=False)
    assert texts(use(api, "search_memories", query="tea", filters={"user_id": "alice"})["results"]) == ["Likes tea"]
    assert use(api, "update_memory", memory_id=memory_id, text="Likes oolong")["memory"] == "Likes oolong"
    assert use(api, "get_memory", memory_id=memory_id)["memory"] == "Likes oolong"
    page = use(api, "get_memories", filters={"user_id": "*"}, page_size=1)
    assert (page["count"], page["next"], page["previous"]) == (2, 2, None)
    assert use(api, "list_entities")["total_users"] == use(api, "list_events")["count"] == 2
    assert use(api, "get_event_status", event_id=added["event_id"])["status"] == "SUCCEEDED"
    record = use(api, "remember", text="Takes the aisle", user_id="alice", **{"class": "semantic"})["record"]
    assert use(api, "recall", classes=["semantic"])["memory_results"] == [record]
    assert use(api, "forget", id=record["id"]) == {"last_memory_deleted?": True}
    use(api, "delete_memory", memory_id=memory_id)
    assert use(api, "delete_all_memories", user_id="alice")["count"] == 0
    assert use(api, "delete_entities", user_id="bob")["count"] == 1


def test_a_key_lists_and_runs_only_the_tools_that_it_may_use(project, api):
    reader = Caller(project, read_only=True)
    every, some = (
        [tool["name"] for tool in send(key, "tools/list").json()["result"]["tools"]] for key in (api, reader)
    )
    assert (every, len(every)) == (list(TOOLS), 14)
    assert some == [
        "search_memories",
        "get_memories",
        "get_memory",
        "list_entities",
        "list_events",
        "get_event_status",
        "recall",
    ]
    assert use(reader, "add_memory", text="Likes tea", user_id="alice", fails=True)["status"] == 403
    assert refusals() == ["needs_write"]


@pytest.mark.parametrize(
    "arguments",
    [{}, {"user_id": None}, {"user_id": ""}, {"user_id": "*"}, {"user_id": None, "run_id": "r1"}, {"userId": "alice"}],
)
@pytest.mark.parametrize("tool", ["delete_all_memories", "delete_entities"])
def test_a_vague_delete_deletes_nothing(api, project, tool, arguments):
    MemoryFactory(tenant=project, run_id="r1")
    use(api, tool, fails=True, **arguments)
    assert len(api.everything()) == 1


def test_a_confined_key_needs_no_ids_and_can_name_no_other(app):
    MemoryFactory(tenant=app, user_id="bob")
    key = Caller(app, confined_to="alice")
    use(key, "add_memory", text="Likes tea")
    assert texts(use(key, "search_memories", query="tea")["results"]) == ["Likes tea"]
    assert use(key, "get_memories", filters={"user_id": "bob"}, fails=True)["code"] == "confined"
    assert use(key, "delete_all_memories")["count"] == 1


def test_calls_are_counted_traced_and_shown_as_on_any_route(api):
    assert "excludes" not in str(use(api, "add_memory", text="Likes tea", user_id="alice"))
    assert "colour" in use(api, "search_memories", query="tea", user_id="alice", colour="red")["notices"][0]
    use(api, "get_memory", memory_id="none", fails=True)
    activity.flush()
    assert Usage.objects.values_list("calls", "writes", "errors").get() == (3, 1, 1)
    assert (Trace.objects.count(), Refusal.objects.filter(status=404).get().route) == (1, "/mcp/")


def test_what_is_no_call_is_refused(api, client):
    assert client.post("/mcp").status_code == 401
    assert api.client.get("/mcp").status_code == 405
    assert send(api, "tools/list", {"Origin": "https://elsewhere.example"}).status_code == 403
    assert send(api, "tools/list", path="/mcp?user_id=alice").status_code == 400
    assert send(api, "tools/call", name="wipe").json()["error"]["code"] == -32602
    assert (
        api.client.post("/mcp/", "{", content_type="application/json", headers=HEADERS).json()["error"]["code"]
        == -32700
    )
