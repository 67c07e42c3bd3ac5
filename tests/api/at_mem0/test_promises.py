from memadmin.backends.remote import server
from tests.api.caller import Caller


def test_an_apps_key_reaches_no_other_app_whatever_mem0_returns(app_api, mem0):
    mem0.seed("Likes tea", app_id="web")
    theirs = [mem0.seed("Likes quokka tea", agent_id="spy", user_id="alice", app_id=app) for app in ("kiosk", None)]
    mem0.leaky = True
    assert app_api.everything() == app_api.found("tea", {"user_id": "alice"}) == ["Likes tea"]
    assert [entity["name"] for entity in app_api.get("/v1/entities/")["results"]] == ["web", "alice"]
    for row in theirs:
        path = f"/v1/memories/{row['id']}/"
        app_api.get(path, status=404)
        app_api.get(f"{path}history/", status=404)
        app_api.put(path, {"text": "Mine now"}, status=404)
        app_api.delete(path, status=404)
        app_api.delete("/v1/batch/", {"memories": [row["id"]]}, status=404)
        app_api.post("/v1/feedback/", {"memory_id": row["id"], "feedback": "NEGATIVE"}, status=404)
    assert mem0.sent("PUT") == mem0.sent("DELETE") == mem0.sent(path="history") == []


def test_an_apps_bulk_and_entity_deletes_reach_mem0_only_by_id(app, mem0):
    ours = [mem0.seed("Ours", user_id=user_id, app_id="web")["id"] for user_id in ("alice", "bob", "cy")]
    for user_id in ("alice", "bob", "cy"):
        mem0.seed("Theirs", user_id=user_id, app_id="kiosk")
    mem0.leaky, api = True, Caller(app, allow_wipe=True)
    for path in ("/v1/memories/?user_id=alice", "/v2/entities/user/bob/", "/v1/memories/?user_id=*"):
        assert api.delete(path)["count"] == 1
    assert [request.path.strip("/").rpartition("/")[2] for request in mem0.sent("DELETE")] == ours
    assert mem0.texts() == ["Theirs"] * 3


def test_a_caller_cannot_set_the_key_that_holds_the_app(api, mem0):
    path, metadata = f"/v1/memories/{mem0.seed('Likes tea')['id']}/", {"metadata": {"memadmin_app": "kiosk"}}
    for infer in (True, False):
        body = {"messages": "Sings", "user_id": "alice", "infer": infer, **metadata}
        assert api.post("/v3/memories/add/", body, status=400)["code"] == "reserved"
    assert api.put(path, metadata, status=400)["code"] == "reserved"
    assert (mem0.texts(), mem0.sent("PUT")) == (["Likes tea"], [])


def test_people_never_mix(api, mem0):
    mem0.seed("Alice likes tea", user_id="alice", agent_id="bot")
    mem0.seed("Bob likes tea", user_id="bob")
    mem0.seed("The bot likes tea", agent_id="bot")
    either = {"OR": [{"user_id": "bob"}, {"agent_id": "bot"}]}
    assert api.listed(either) == api.found("tea", either) == ["Bob likes tea", "The bot likes tea"]


def test_a_filter_that_mem0_lacks_is_applied_here(api, mem0):
    for priority in (1, 3, 5):
        mem0.seed(f"Task {priority}", metadata={"priority": priority})
    urgent = {"user_id": "alice", "metadata": {"priority": {"gte": 3}}}
    assert api.listed(urgent) == api.found("task", urgent) == ["Task 3", "Task 5"]


def test_a_delete_with_no_scope_sends_nothing(api, mem0):
    for query, status in [("", 400), ("?user_id=", 400), ("?user_id=*", 403)]:
        api.delete(f"/v1/memories/{query}", status=status)
    assert mem0.requests == []


def test_a_cap_never_passes_for_the_whole_but_a_delete_gets_past_it(api, project, mem0_server, connect, monkeypatch):
    monkeypatch.setattr(server, "LISTING_CAP", 5)
    connect(project, mem0_server)
    for n in range(12):
        mem0_server.seed(f"Fact {n}")
    assert api.post("/v3/memories/", {"filters": {"user_id": "alice"}}, status=502)["code"] == "incomplete"
    assert api.get("/v1/entities/", status=502)["code"] == "incomplete"
    assert (api.delete("/v1/memories/?user_id=alice")["count"], mem0_server.texts()) == (12, [])
