import re

import pytest
from django.urls import reverse

from memadmin.memories.models import Revision
from tests.api.agent.records.conftest import Recorder

FULL = {
    "id": "trips/rome",
    "namespace": "plans",
    "class": "semantic",
    "kind": "Plan",
    "text": " Rome in May\n",
    "content": {"days": [1, 2.5, None], "empty": {}},
    "metadata": {"data": "x", "none": None},
    "tags": ["Travel", "b"],
    "source": "/planner",
    "observed_at": 1_700_000_000_123,
    "expires_at": 4_000_000_000_000,
    "embedding": [0.1, 2],
    "version": 3,
    "user_id": "alice",
}


def test_a_record_comes_back_as_it_was_given(backend, bot):
    assert bot.post("/agent/v1/remember", FULL) == {"last_memory_id": "trips/rome", "record": FULL}
    assert bot.get("/agent/v1/records/trips/rome?namespace=plans") == FULL
    bot.get("/agent/v1/records/trips/rome", 404)
    assert bot.everything() == []


def test_defaults_and_a_derived_id(backend, bot):
    record = bot.remember(text="  ", content=False, tags=[" a ", "A", "a"], observed_at="2025-03-31T14:05:00")
    assert re.fullmatch("mem_[0-9a-f]{24}", record["id"])
    assert record == dict.fromkeys(FULL) | {
        **{"id": record["id"], "namespace": "agent:bot", "class": "episodic", "kind": "event", "content": False},
        **{"metadata": {}, "tags": ["a", "A"], "observed_at": 1_743_429_900_000, "version": 1},
    }
    assert bot.remember(content=False, tags=["a", "A"], observed_at=1_743_429_900_000) == record
    assert bot.remember(content=False, tags=["a", "A"], observed_at=1)["id"] != record["id"]
    assert len(bot.recall()) == Revision.objects.count() == 2


def test_writing_an_id_again_replaces_every_field_and_keeps_a_revision(backend, bot):
    bot.remember(**FULL)
    again = bot.remember(id=FULL["id"], namespace="plans", content=[1], observed_at=5)
    assert again == dict.fromkeys(FULL) | {
        **{"id": FULL["id"], "namespace": "plans", "class": "episodic", "kind": "event", "content": [1]},
        **{"metadata": {}, "tags": [], "observed_at": 5, "version": 1, "user_id": "alice"},
    }
    assert bot.recall(namespace="plans") == [again]
    kept = Revision.objects.latest("pk").before
    assert kept.pop("memory") == FULL["text"]
    assert kept == {name: FULL[name] for name in FULL.keys() - {"id", "namespace", "text", "user_id"}}


def test_an_id_never_passes_from_one_person_to_another(backend, bot):
    bot.remember(id="r", text="one")
    assert bot.remember(id="r", text="two", user_id="alice")["user_id"] == "alice"
    assert bot.remember(409, id="r", text="three", user_id="bob")["code"] == "other_person"
    assert [record["text"] for record in bot.recall(user_id="alice")] == ["two"]


def test_a_forgotten_id_can_be_written_again(backend, bot):
    bot.remember(id="r", text="one")
    assert [bot.forget(id="r"), bot.forget(id="r"), bot.forget(id="never")] == [True, False, False]
    bot.get("/agent/v1/records/r", 404)
    bot.remember(id="r", text="two")
    assert [record["text"] for record in bot.recall()] == ["two"]


def test_an_expired_record_is_gone_for_agents_until_it_is_written_again(backend, bot):
    bot.remember(id="r", text="tea", expires_at=1000)
    bot.get("/agent/v1/records/r", 404)
    assert (bot.recall(), bot.recall(query="tea"), bot.forget(id="r")) == ([], [], False)
    bot.remember(id="r", text="tea")
    assert bot.ids() == ["r"]


def test_the_same_id_and_namespace_in_another_app_is_another_record(backend, bot, other_app, project):
    other, whole = Recorder(other_app), Recorder(project)
    for caller, text in ((bot, "web"), (other, "kiosk"), (whole, "project")):
        caller.remember(id="r", namespace="n", text=text)
    assert other.forget(id="r", namespace="n")
    assert [record["text"] for record in bot.recall(namespace="n")] == ["web"]
    assert [record["text"] for record in whole.recall(namespace="n")] == ["project"]
    assert [record["text"] for record in whole.recall(namespace="n", app_id="web")] == ["web"]
    other.post("/agent/v1/recall", {"namespace": "n", "app_id": "web"}, 403)


@pytest.mark.parametrize(
    ("settings", "fields", "namespace"),
    [
        ({}, {"agent_id": "scout"}, "agent:scout"),
        ({"agent_id": "persona"}, {"agent_id": "scout"}, "agent:persona"),
        ({"namespace_mode": "shared"}, {}, "shared:default"),
        ({"namespace_mode": "shared", "shared_namespace": "team"}, {}, "shared:team"),
        ({"namespace_mode": "shared"}, {"namespace": " mine "}, "mine"),
    ],
)
def test_the_namespace_comes_from_the_request_or_the_profile(app, settings, fields, namespace):
    bot = Recorder(app, **settings)
    assert bot.remember(**fields)["namespace"] == namespace
    assert len(bot.recall(**fields)) == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("id", " "), ("namespace", " "), ("class", "dream"), ("kind", ""), ("text", 3), ("metadata", [])],
        *[("tags", "a"), ("tags", [1]), ("tags", [" "]), ("source", {}), ("observed_at", "soon"), ("version", 0)],
        *[("expires_at", True), ("embedding", ["1"]), ("user_id", "*"), ("content", "\0"), ("klass", "working")],
        ("memory_result_key", "record"),
    ],
)
def test_a_bad_field_is_named(bot, field, value):
    assert f"`{field}`" in bot.remember(400, **{field: value})["detail"]
    assert not Revision.objects.exists()


def test_a_read_only_key_recalls_and_changes_nothing(bot, app):
    bot.remember(id="r", namespace="n")
    reader = Recorder(app, read_only=True)
    reader.remember(403, namespace="n")
    reader.post("/agent/v1/forget", {"id": "r", "namespace": "n"}, 403)
    answer = reader.signal({"type": "memory.recall", "data": {"namespace": "n"}})
    assert [record["id"] for record in answer["memory_results"]] == ["r"]


def test_the_documented_examples_work(client, bot):
    schemas = client.get(reverse("api:openapi-json")).json()["components"]["schemas"]
    paths = {"RememberIn": "remember", "RecallIn": "recall", "ForgetIn": "forget", "SignalIn": "signals"}
    answers = {name: bot.post(f"/agent/v1/{path}", schemas[name]["examples"][0]) for name, path in paths.items()}
    assert answers["RecallIn"]["memory_results"] == [answers["RememberIn"]["record"]]
    assert answers["RememberIn"]["record"].keys() == schemas["RecordOut"]["properties"].keys()
    assert len(answers["SignalIn"]["captured"]) == 1
