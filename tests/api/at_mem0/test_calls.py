from tests.api.caller import texts
from tests.remote import outcomes

ALICE = {"user_id": "alice"}


def test_a_memory_is_added_found_changed_and_deleted_at_mem0(app_api, mem0):
    memory_id = app_api.add("Lives in Austin. For now.", infer=False, metadata={"tier": "gold"}, **ALICE)
    assert app_api.add("Lives in Austin. For now.", infer=False, **ALICE) == memory_id
    path = f"/v1/memories/{memory_id}/"
    assert list(mem0.rows) == [memory_id]
    assert app_api.listed(ALICE) == app_api.found("Austin", ALICE) == ["Lives in Austin. For now."]
    app_api.put(path, {"text": "Lives in Boston"})
    got = app_api.get(path)
    assert (got["memory"], got["metadata"], got["app_id"]) == ("Lives in Boston", {"tier": "gold"}, "web")
    assert [change["event"] for change in app_api.get(f"{path}history/")] == ["ADD", "UPDATE"]
    assert app_api.delete(path) == {"message": "Memory deleted."}
    app_api.get(path, status=404)
    assert [change["event"] for change in app_api.get(f"{path}history/")] == ["ADD", "UPDATE", "DELETE"]
    assert [change["event"] for change in app_api.get("/v1/memories/events/")["results"]] == ["DELETE", "UPDATE", "ADD"]
    assert not any(app_api.key in str(request.headers) for request in mem0.requests)


def test_mem0_draws_the_facts_and_each_is_on_record(api, mem0):
    added = api.post("/v3/memories/add/", {"messages": "Likes tea. Has a cat.", **ALICE})
    event = api.get(f"/v1/event/{added['event_id']}/")
    assert (event["status"], texts(event["results"])) == ("SUCCEEDED", ["Has a cat", "Likes tea"])
    assert outcomes("memory.added") == ["intended", "done"]
    waited = api.post("/v1/memories/", {"messages": "Drives a van. Sings.", "async_mode": False, **ALICE})
    assert texts(waited) == ["Drives a van", "Sings"]


def test_the_server_draws_no_facts_for_an_app(app_api, project, mem0_server, connect):
    connect(project, mem0_server)
    app_api.add("Likes tea. Has a cat.", **ALICE)
    assert mem0_server.texts() == ["Likes tea. Has a cat."]


def test_an_add_is_pending_until_mem0_ends_it(api, support, project, platform, connect):
    connect(project, platform)
    for failed, ending in [(True, "FAILED"), (False, "SUCCEEDED")]:
        platform.hold()
        added = api.post("/v3/memories/add/", {"messages": "Likes tea", **ALICE})
        path = f"/v1/event/{added['event_id']}/"
        assert added["status"] == api.get(path)["status"] == "PENDING"
        assert "1 change is pending" in support.get("/memories/").text
        platform.release(failed=failed)
        assert api.get(path)["status"] == ending
    assert outcomes("memory.added") == ["intended", "failed backend_failed", "intended", "done"]


def test_a_delete_is_pending_until_a_fresh_read_confirms_it(api, project, platform, connect):
    connect(project, platform)
    one, other = (platform.seed(text, user_id="bob")["id"] for text in ("Drives a van", "Sings"))
    platform.seed("Likes tea")
    platform.hold()
    assert api.delete(f"/v1/memories/{one}/")["status"] == "PENDING"
    assert api.delete("/v1/batch/", {"memories": [other]})["status"] == "PENDING"
    deleted = api.delete("/v1/memories/?user_id=alice")
    path = f"/v1/event/{deleted['event_id']}/"
    assert deleted["status"] == api.get(path)["status"] == api.get("/v1/events/")["results"][0]["status"] == "PENDING"
    platform.release()
    assert (api.get(path)["status"], platform.texts()) == ("SUCCEEDED", [])


def test_a_batch_changes_all_that_it_names_or_if_one_is_missing_none(api, mem0):
    ids = [mem0.seed(text)["id"] for text in ("Likes tea", "Likes jam")]
    api.put("/v1/batch/", {"memories": [{"memory_id": each, "text": f"Fact {n}"} for n, each in enumerate(ids)]})
    api.delete("/v1/batch/", {"memories": [*ids, "not-an-id"]}, status=404)
    assert mem0.texts() == ["Fact 0", "Fact 1"]
    api.delete("/v1/batch/", {"memories": ids})
    assert mem0.texts() == []


def test_an_agent_follows_a_restored_memory_by_its_old_id(api, support, project, mem0):
    old = mem0.seed("Likes tea")["id"]
    api.delete(f"/v1/memories/{old}/")
    support.post(f"/memories/{project.pk}.{old}/restore/")
    assert [api.get(f"/v1/memories/{old}/")["id"]] == list(mem0.rows) != [old]


def test_a_delete_does_not_stop_at_a_page(api, project, platform, connect):
    connect(project, platform)
    platform.page_cap = 10
    for n in range(24):
        platform.seed(f"Fact {n}")
    platform.seed("Drives a van", user_id="bob")
    assert (api.delete("/v1/memories/?user_id=alice")["count"], platform.texts()) == (24, ["Drives a van"])
