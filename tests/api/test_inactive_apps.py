"""A suspended, closing or deleted app's data is out of the reach of its project's keys, on every backend."""

import pytest

from memadmin.agents.extraction import configuration
from memadmin.agents.extraction.models import Extraction
from memadmin.agents.models import Agent
from memadmin.backends.filters import Field, equals
from memadmin.backends.local import search
from memadmin.core.access import COMMAND
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.memories.read import explanations
from memadmin.memories.traces.queries import Question
from memadmin.people.models import Person
from memadmin.site.tenant_admin import deletion
from memadmin.tenants import tree
from tests.api.caller import Caller, texts
from tests.factories import MemoryFactory, TenantFactory
from tests.fakes.chat import FakeChat
from tests.memories.helpers import texts as all_texts
from tests.pages import url

ALICE = {"user_id": "alice"}
SHELF = {"app_id": "web", "namespace": "notes"}
MESSAGE = {"app_id": "web", "user_id": "alice", "content": {"text": "What do I like?"}}
CLOSURES = {
    "suspended": lambda app: tree.suspend(COMMAND, app),
    "closing": lambda app: tree.begin_deletion(COMMAND, app),
    # Its memories are left, as when they were written straight to Mem0 afterwards.
    "deleted": locked(EVERYTHING)(lambda app: tree.leave_tombstones(COMMAND, app)),
}


@pytest.fixture(params=[*((state, None) for state in CLOSURES), ("suspended", "platform"), ("deleted", "mem0_server")])
def close(request, app, connect):
    """Closes the app, and returns the status with which a write to it is then refused."""
    state, backend = request.param
    if backend:
        connect(app.project, request.getfixturevalue(backend))

    def close():
        CLOSURES[state](app)
        return 403 if state == "suspended" else 409

    return close


def test_a_projects_key_reads_nothing_of_a_closed_app(wiper, app, other_app, close):
    added = wiper.post("/v3/memories/add/", {"messages": "Likes zyxtea", "infer": False, "app_id": "web", **ALICE})
    memory_id = added["results"][0]["id"]
    wiper.post("/agent/v1/remember/", {"id": "r1", "text": "Noted zyxtea", **SHELF})
    MemoryFactory(tenant=other_app, memory="Likes coffee")
    MemoryFactory(tenant=app.project, memory="Likes water")

    close()

    assert wiper.listed(ALICE) == wiper.found("Likes", ALICE) == ["Likes coffee", "Likes water"]
    assert wiper.listed({"app_id": "web"}) == []
    assert wiper.post("/v3/memories/", {"filters": ALICE})["count"] == 2
    for path in (f"memories/{memory_id}", f"memories/{memory_id}/history", f"event/{added['event_id']}"):
        wiper.get(f"/v1/{path}/", 404)
    wiper.get("/agent/v1/records/r1/?app_id=web&namespace=notes", 404)
    wiper.post("/agent/v1/explain/", {"query": "tea", "filters": ALICE, "memory_id": memory_id}, 404)
    answers = [
        *(wiper.get(f"/v1/{path}/") for path in ("entities", "events", "memories/events")),
        wiper.post("/agent/v1/recall/", SHELF),
        wiper.post("/agent/v1/context/", MESSAGE),
        wiper.post("/agent/v1/actions/MEM0_SEARCH_MEMORIES/", MESSAGE),
    ]
    assert not [answer for answer in answers if "zyxtea" in str(answer) or "'web'" in str(answer)]


def test_a_projects_key_changes_nothing_in_a_closed_app(wiper, app, other_app, close):
    memory_id = MemoryFactory(tenant=app, memory="Likes tea").id
    MemoryFactory(tenant=other_app, memory="Likes coffee")

    refused = close()

    for infer in (True, False):
        wiper.post("/v3/memories/add/", {"messages": "New", "infer": infer, "app_id": "web", **ALICE}, refused)
    wiper.post("/agent/v1/remember/", {"text": "New", **SHELF}, refused)
    Caller(app.project, auto_save=True).post("/agent/v1/messages/", MESSAGE, refused)
    wiper.post("/agent/v1/signals/", {"type": "ai.react.query", "data": {"query": "New"}, **SHELF}, refused)
    wiper.put("/agent/v1/people/bob/", {"app_id": "web", "name": "Bob"}, refused)
    wiper.delete("/v1/memories/?user_id=alice&app_id=web", status=refused)
    wiper.post("/agent/v1/forget/", {"id": "r1", **SHELF}, refused)
    wiper.post("/agent/v1/signals/", {"type": "memory.forget", "data": {"id": "r1"}, **SHELF}, refused)
    wiper.put(f"/v1/memories/{memory_id}/", {"text": "Changed"}, 404)
    wiper.delete(f"/v1/memories/{memory_id}/", status=404)
    wiper.put("/v1/batch/", {"memories": [{"memory_id": memory_id, "text": "Changed"}]}, 404)
    wiper.delete("/v1/batch/", {"memories": [{"memory_id": memory_id}]}, 404)
    wiper.post("/v1/feedback/", {"memory_id": memory_id, "feedback": "NEGATIVE"}, 404)
    wiper.delete("/v1/memories/?user_id=alice")
    wiper.delete("/v1/memories/?user_id=*&agent_id=*&app_id=*&run_id=*")
    assert all_texts() == ["Likes tea"]
    assert not Person.objects.filter(user_id="bob").exists()


@pytest.mark.parametrize("path", ["/v1/memories/?user_id=alice", "/v2/entities/user/alice/"])
def test_a_delete_says_that_it_left_out_a_suspended_app(wiper, app, other_app, path):
    MemoryFactory(tenant=app, memory="Likes tea")
    MemoryFactory(tenant=other_app, memory="Likes coffee")
    tree.suspend(COMMAND, app)

    partial = wiper.delete(path)
    assert (partial["count"], "Suspended apps were left out" in partial["message"]) == (1, True)
    assert wiper.delete("/v1/memories/?user_id=alice&app_id=kiosk")["message"] == "Memories deleted: 0."

    tree.suspend(COMMAND, app, suspended=False)
    assert wiper.delete(path)["message"] == "Memories deleted: 1."
    assert "Suspended apps were left out" in str(wiper.get(f"/v1/event/{partial['event_id']}/"))


def test_a_delete_whose_filters_name_a_closed_app_is_refused_as_its_app_id_is(api, app, close):
    MemoryFactory(tenant=app, memory="Likes tea")
    close()
    ids = {"app_id": "web", **ALICE}
    by_ids, by_filters = (api.send("DELETE", "/v1/memories/", body) for body in (ids, {"filters": ids}))
    assert by_ids.status_code in (403, 409)
    assert by_filters.json() == by_ids.json()


def test_the_playground_and_explain_leave_out_a_closed_app(sign_in, api, app, other_app, close):
    MemoryFactory(tenant=app, memory="Likes zyxtea")
    coffee = MemoryFactory(tenant=other_app, memory="Likes coffee")
    staff, agent = sign_in(), Agent.objects.get()

    close()

    trial = staff.post(url("agent_playground", agent.pk), {"text": "Likes?", **ALICE}).context["trial"]
    assert trial.block == "Mem0 memories:\n- Likes coffee"
    signal = '{"type": "ai.tool.result", "app_id": "web", "data": {"name": "maps"}}'
    assert "would be refused" in staff.post(url("agent_playground", agent.pk, send="signal"), {"signal": signal}).text
    asked = Question("Likes zyxtea", equals(Field.USER_ID, "alice"), 10, 0)
    found = explanations.explain_search(COMMAND.within(other_app.project.parts), asked, coffee, trashed=False)
    assert found.detail == "It was returned, as hit 1 of 1."


def test_the_playground_says_that_a_suspended_apps_agent_is_refused(sign_in, app):
    Caller(app)
    MemoryFactory(tenant=app, memory="Likes zyxtea")
    tree.suspend(COMMAND, app)

    page = sign_in().post(url("agent_playground", Agent.objects.get().pk), {"text": "Likes?", **ALICE}).text

    assert ("each of its calls is refused" in page, "zyxtea" in page) == (True, False)


def test_a_search_of_a_large_project_leaves_out_a_suspended_app(api, app, other_app, monkeypatch):
    monkeypatch.setattr(search, "SMALL_SCOPE", 1)
    for tenant, text in ((app, "Likes tea"), (other_app, "Likes coffee"), (other_app, "Likes milk")):
        MemoryFactory(tenant=tenant, memory=text)

    tree.suspend(COMMAND, app)

    assert api.found("Likes", ALICE) == ["Likes coffee", "Likes milk"]


def test_resuming_brings_an_app_back_and_staff_above_never_lose_it(api, app):
    tree.suspend(COMMAND, app)
    MemoryFactory(tenant=app, memory="Likes tea")
    assert (api.listed(ALICE), all_texts()) == ([], ["Likes tea"])

    tree.suspend(COMMAND, app, suspended=False)

    assert api.listed(ALICE) == ["Likes tea"]


def test_a_deleted_apps_id_works_again_once_a_new_app_has_it(api, app):
    deletion.purge_tenant(COMMAND, app)
    assert "deleted" in api.post("/v3/memories/add/", {"messages": "Old", "app_id": "web", **ALICE}, 409)["detail"]

    heir = TenantFactory(path="acme/bot/web")
    api.add("New", app_id="web", **ALICE)

    assert texts(Caller(heir).post("/v2/memories/", {"filters": ALICE})) == ["New"]


def test_an_acknowledged_extraction_waits_out_a_suspension(api, app, settings):
    with FakeChat() as chat:
        settings.PRIVATE_HOSTS = [f"127.0.0.1:{chat.port}"]
        configuration.save_extractor(
            COMMAND, app.project, configuration.ExtractorSettings(chat.base_url, "small", "sk-secret", "")
        )
        chat.requests.clear()
        api.post("/v3/memories/add/", {"messages": "I like tea", "app_id": "web", **ALICE})
        tree.suspend(COMMAND, app)

        Extraction.objects.get().run()
        assert (Extraction.objects.get().state, chat.requests, all_texts()) == ("running", [], [])

        tree.suspend(COMMAND, app, suspended=False)
        Extraction.objects.update(leased_until=None)
        Extraction.objects.get().run()
        assert (Extraction.objects.get().state, len(chat.requests)) == ("done", 1)
