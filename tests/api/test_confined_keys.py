"""A key that is confined to one person, on every route and every backend."""

import pytest
from django.core.management import CommandError

from memadmin.core.access import COMMAND
from memadmin.people import aliases
from memadmin.people.models import person_digest
from memadmin.tenants import tree
from tests.api.caller import Caller, texts
from tests.factories import MemoryFactory
from tests.memories import helpers
from tests.privacy.conftest import erase, stored  # noqa: F401

pytestmark = pytest.mark.sql

HERS, AGENTS = ["Alice likes tea", "Alice on Telegram"], ["Persona speaks softly"]
OTHERS = "quokka"


@pytest.fixture
def world(any_backend, project):
    other = Caller(project, "bot")
    ids = {
        "hers": other.add(HERS[0], user_id="alice", run_id="r1", infer=False),
        "agents": other.add(AGENTS[0], agent_id="bot", infer=False),
        "bobs": other.add(f"Bob has a {OTHERS}", user_id="bob", agent_id="bot", run_id="r1", infer=False),
        "namesakes": other.add(f"Another {OTHERS}", user_id="alice", app_id="web", infer=False),
        "runs": other.add(f"A run's {OTHERS}", run_id="r1", infer=False),
        "personas": other.add(f"Another persona's {OTHERS}", agent_id="desk", infer=False),
    }
    other.add(HERS[1], user_id="tg:1", infer=False)
    aliases.link_alias(COMMAND, person_digest(project.pk, None, "alice"), "tg:1")
    for name, fields in {"bobs": {"user_id": "bob", "text": OTHERS}, "agents": {"text": "A rule"}}.items():
        other.post("/agent/v1/remember/", {"id": name, **fields})
    ids["event"] = other.get("/v1/events/")["results"][-1]["id"]
    return ids


@pytest.fixture
def key(world, project):
    return Caller(project, "bot", confined_to="alice", allow_wipe=True, allow_webhooks=True, auto_save=True)


def test_it_reads_her_memories_and_the_agents_own(key, world):
    assert key.listed({}) == key.listed({"user_id": "tg:1"}) == key.found("tea Telegram Alice", {}) == HERS
    assert key.listed({"agent_id": "bot"}) == AGENTS
    assert key.listed({"run_id": "r1"}) == HERS[:1]
    assert [record["text"] for record in key.post("/agent/v1/recall/", {})["memory_results"]] == ["A rule"]
    assert HERS[0] in key.post("/agent/v1/context/", {"content": {"text": "tea"}})["text"]
    assert {entity["name"] for entity in key.get("/v1/entities/")["results"]} == {"alice", "tg:1", "bot", "r1"}


def test_no_read_shows_anything_else(key, world):
    hidden = [world[name] for name in ("bobs", "namesakes", "runs", "personas")]
    for memory_id in hidden:
        for path in (f"/v1/memories/{memory_id}/", f"/v1/memories/{memory_id}/history/"):
            key.get(path, 404)
        key.post("/agent/v1/explain/", {"query": "x", "memory_id": memory_id}, 404)
    key.get(f"/v1/event/{world['event']}/", 404)
    key.get("/agent/v1/records/bobs/", 404)
    answers = [
        key.get("/v1/memories/events/"),
        key.get("/v1/events/"),
        key.post("/v2/memories/", {"filters": {"OR": [{"run_id": "*"}, {"agent_id": "*"}]}}),
        key.post("/v3/memories/search/", {"query": OTHERS, "filters": {"agent_id": "desk"}}),
    ]
    assert OTHERS not in str(answers)
    assert (answers[0]["count"], answers[1]["count"]) == (2, 0)


def test_naming_anyone_else_is_refused_and_changes_nothing(key, world):
    message = {"content": {"text": "Likes jam"}}
    filters = [
        {"user_id": "bob"},
        {"user_id": "*"},
        {"user_id": {"in": ["alice", "bob"]}},
        {"agent_id": "bot", "user_id": {"ne": "alice"}},
        {"user_id": "alice", "app_id": "web"},
        {"OR": [{"user_id": "alice"}, {"app_id": "*"}]},
    ]
    calls = [
        *(("POST", path, {"query": "x", "filters": one}) for one in filters for path in ["/v3/memories/search/"]),
        *(("POST", "/v2/memories/", {"filters": one}) for one in filters),
        *(
            ("POST", "/v3/memories/add/", {"messages": "Likes jam", **ids})
            for ids in ({"user_id": "bob"}, {"app_id": "web"}, {"filters": {"user_id": "bob"}})
        ),
        *(
            ("POST", f"/agent/v1/{route}/", message | {name: "bob"})
            for route in ("context", "messages", "actions/MEM0_GET_MEMORIES")
            for name in ("user_id", "entityId")
        ),
        (
            "POST",
            "/agent/v1/actions/MEM0_ADD_MEMORIES/",
            {"content": {"text": "Likes jam", "args": {"user_id": "bob"}}},
        ),
        *(
            ("POST", f"/agent/v1/{route}/", {"user_id": "bob", **more})
            for route, more in (
                ("remember", {"text": "x"}),
                ("recall", {}),
                ("signals", {"type": "ai.react.query", "data": {}}),
            )
        ),
        *(("POST", "/agent/v1/remember/", {"id": name, "text": "Taken"}) for name in ("bobs", "agents")),
        ("POST", "/agent/v1/forget/", {"id": "agents"}),
        *(
            ("DELETE", path, None)
            for path in (
                "/v1/memories/?user_id=bob",
                "/v1/memories/?user_id=*",
                "/v2/entities/user/bob/",
                "/v2/entities/agent/bot/",
                f"/v1/memories/{world['agents']}/",
            )
        ),
        ("GET", "/v1/memories/?user_id=bob", None),
        ("PUT", f"/v1/memories/{world['agents']}/", {"text": "Shouts"}),
        (
            "PUT",
            "/v1/batch/",
            {"memories": [{"memory_id": world[name], "text": "Shouts"} for name in ("hers", "agents")]},
        ),
        ("POST", "/v1/feedback/", {"memory_id": world["agents"], "feedback": "NEGATIVE"}),
        ("PUT", "/agent/v1/people/bob/", {"name": "Bob"}),
        ("PUT", "/agent/v1/people/alice/", {"aliases": ["bob"]}),
        ("PATCH", "/api/v1/orgs/organizations/acme/projects/bot/", {"custom_instructions": "Keep all."}),
        ("POST", "/api/v1/webhooks/projects/bot/", {"url": "https://example.com/"}),
    ]
    before = helpers.texts()
    answers = [(call, key.send(*call)) for call in calls]
    assert [(call, answer.text) for call, answer in answers if answer.status_code != 403] == []
    assert helpers.texts() == before


def test_all_that_it_writes_is_hers_and_all_that_it_deletes(key, world):
    before = set(helpers.texts())
    added = key.post("/v3/memories/add/", {"messages": "Keeps bees", "agent_id": "bot", "infer": False})
    key.post("/agent/v1/messages/", {"content": {"text": "Plays chess"}})
    assert key.post("/agent/v1/remember/", {"text": "Takes the aisle"})["record"]["user_id"] == "alice"
    assert key.listed({"user_id": "alice"}) == [*HERS, "Keeps bees", "Plays chess"]
    assert texts(key.get(f"/v1/event/{added['event_id']}/")["results"]) == ["Keeps bees"]
    assert key.delete("/v1/memories/?run_id=r1")["count"] == 1
    key.delete("/v1/memories/?user_id=alice")
    assert set(helpers.texts()) == before - set(HERS) | {"Takes the aisle"}


def test_an_id_that_is_unlinked_is_out_of_its_reach_at_once(key, project):
    aliases.unlink_alias(COMMAND, *(person_digest(project.pk, None, user_id) for user_id in ("alice", "tg:1")))
    assert key.listed({}) == HERS[:1]
    key.post("/v2/memories/", {"filters": {"user_id": "tg:1"}}, 403)


def test_a_persona_profile_does_not_let_it_write_for_everyone(app):
    Caller(app, confined_to="alice", scope_mode="agent", user_id="bob").add("Keeps bees")
    assert [memory.user_id for memory in helpers.stored()] == ["alice"]


@pytest.mark.parametrize("user", ["", " ", "*"])
def test_a_blank_user_gives_no_key_for_everyone(run, app, user):
    with pytest.raises(CommandError, match="user"):
        run("key", "add", app.path, "--agent", "bot", "--user", user)


@pytest.mark.parametrize("has_memory", [True, False])
def test_an_erasure_revokes_it_and_takes_the_id(erase, app, has_memory):  # noqa: F811
    key = Caller(app, confined_to="alice")
    if has_memory:
        MemoryFactory(tenant=app)
    assert erase()["verified"]
    key.get("/v1/ping/", 401)
    assert "alice" not in stored()


def test_it_cannot_read_a_conversation_that_names_no_person(key, project):
    Caller(project, "bot").add(f"A ticket's {OTHERS}", agent_id="bot", run_id="r2", infer=False)
    assert key.listed({"agent_id": "bot", "run_id": "r2"}) == []


@pytest.mark.parametrize("infer", [True, False])
def test_it_cannot_claim_an_address_through_metadata(key, world, project, infer):
    tree.configure(COMMAND, project, {"email_key": "email"})
    Caller(project, "bot").put("/agent/v1/people/alice", {"email": "alice@example.com"})
    claim = {"metadata": {"email": "bob@example.com"}}
    assert key.post("/v1/memories/", {"messages": "Likes jam", "infer": infer, **claim}, 403)["code"] == "confined"
    assert key.put(f"/v1/memories/{world['hers']}/", claim, 403)["code"] == "confined"
    key.add("Likes jam", metadata={"email": "Alice@example.com"}, infer=False)
