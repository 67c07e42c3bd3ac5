import pytest

from tests.api.caller import Caller, refusals
from tests.factories import MemoryFactory, TenantFactory

pytestmark = pytest.mark.sql

ALICE = {"user_id": "alice"}


@pytest.mark.parametrize("theirs", ["acme/bot/kiosk", "acme/other/web", "rival/bot/web"])
def test_no_route_reaches_another_tenant(app, theirs):
    we, they = Caller(app, allow_wipe=True), Caller(TenantFactory(path=theirs))
    ours = we.add("Likes tea", **ALICE)
    added = they.post("/v3/memories/add/", {"messages": "Likes tea", "run_id": "theirs", **ALICE})
    memory_id = added["results"][0]["id"]
    path, wide = f"/v1/memories/{memory_id}/", {"OR": [{"user_id": "*"}, {"app_id": "*"}, {"NOT": [ALICE]}]}

    assert [each["id"] for each in we.post("/v2/memories/search/", {"query": "tea", "filters": wide})] == [ours]
    assert we.post("/v3/memories/", {"filters": wide})["count"] == 1
    assert we.get("/v1/events/")["count"] == we.get("/v1/memories/events/")["count"] == 1
    assert [each["name"] for each in we.get("/v1/entities/")["results"]] == ["web", "alice"]
    assert we.get(path, 404) == we.get("/v1/memories/unknown/", 404)
    we.get(f"{path}history/", 404)
    we.get(f"/v1/event/{added['event_id']}/", 404)
    we.put(path, {"text": "Changed"}, 404)
    we.put("/v1/batch/", {"memories": [{"memory_id": memory_id, "text": "Changed"}]}, 404)
    we.post("/v1/feedback/", {"memory_id": memory_id, "feedback": "NEGATIVE"}, 404)
    we.delete(path, status=404)
    we.delete("/v1/batch/", {"memories": [memory_id]}, 404)
    assert we.delete("/v2/entities/run/theirs/")["count"] == 0
    assert we.delete("/v1/memories/?user_id=alice")["count"] == 1
    assert they.everything() == ["Likes tea"]
    they.delete(path)
    we.get(f"{path}history/", 404)


def places(name, value):
    """A list of Alice's memories that repeats a tenant's id, in each place where one may stand."""
    said = {name: value}
    yield f"/v2/memories/?{name}={value}", {"filters": ALICE}
    yield "/v2/memories/", {"filters": ALICE, **said}
    for filters in (ALICE | said, {"AND": [ALICE, {"AND": [{name: {"in": [value]}}]}]}, {"OR": [ALICE, said]}):
        yield "/v2/memories/", {"filters": filters}


@pytest.mark.parametrize(
    ("name", "value"),
    [("org_id", "acme"), ("org_id", "org_M0"), ("project_id", "bot"), ("project_id", "proj_M0"), ("app_id", "web")],
)
def test_the_keys_own_ids_may_stand_anywhere_and_widen_nothing(app, name, value):
    TenantFactory(path="acme", mem0_id="org_M0")
    TenantFactory(path="acme/bot", mem0_id="proj_M0")
    MemoryFactory(tenant=app, memory="Alice's")
    MemoryFactory(tenant=app, user_id="bob")
    MemoryFactory(tenant=app, user_id=None, agent_id="bot")
    api = Caller(app)
    for path, body in places(name, value):
        assert [memory["memory"] for memory in api.post(path, body)] == ["Alice's"]


@pytest.mark.parametrize("level", ["org", "project", "app"])
def test_another_tenants_id_is_an_audited_403_anywhere(app_api, level):
    name = f"{level}_id"
    for path, body in places(name, "kiosk"):
        app_api.post(path, body, 403)
    app_api.post("/v1/memories/", {"messages": "Tea", name: "kiosk", **ALICE}, 403)
    app_api.post("/v1/memories/", {"messages": "Tea", "filters": {name: "kiosk", **ALICE}}, 403)
    app_api.delete(f"/v1/memories/?user_id=alice&{name}=kiosk", status=403)
    assert (refusals(), app_api.everything()) == ([f"other_{level}"] * 8, [])


def test_an_apps_key_writes_to_its_app_and_a_projects_key_sees_all(api, app_api, other_app):
    app_api.add("Web's", **ALICE)
    api.add("Kiosk's", app_id="kiosk", **ALICE)
    assert api.listed(ALICE) == ["Kiosk's", "Web's"]
    assert api.listed({"app_id": "web"}) == app_api.listed(ALICE) == ["Web's"]
