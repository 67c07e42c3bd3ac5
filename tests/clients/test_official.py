"""Mem0's official clients against a live server, with only their host and key set."""

import uuid
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime

import pytest

from memadmin.memories.models import Feedback
from tests.clients.official import PYTHON_1, PYTHON_2, Raised, npm_client, python_client
from tests.clients.spelling import SnakeCased
from tests.fakes.receiver import FakeReceiver
from tests.live import wait_for

PYTHON = {"python-2": PYTHON_2, "python-1": PYTHON_1}


@pytest.fixture(scope="module", params=[*PYTHON, "npm-3"])
def edition(request):
    return request.param


@pytest.fixture(scope="module")
def driver(edition):
    with python_client(PYTHON[edition]) if edition in PYTHON else npm_client() as client:
        yield client if edition in PYTHON else SnakeCased(client)


@pytest.fixture
def mem0(driver, server, keys):
    driver.connect(server.url, keys["project"])
    return driver


def add(mem0, *texts, **options):
    """Store each text, and return the ids."""
    added = mem0.add([{"role": "user", "content": text} for text in texts], **options)
    return [result["id"] for result in added["results"]]


def texts(answer):
    return [memory["memory"] for memory in answer["results"]]


def remembered(mem0, **filters):
    return sorted(texts(mem0.get_all(filters=filters)))


@contextmanager
def refused(kind, words):
    with pytest.raises(Raised, match=words) as caught:
        yield
    assert caught.value.kind == kind


def test_an_add_is_read_back_with_every_field(mem0, alice, bot):
    fields = {"user_id": alice, "agent_id": bot, "app_id": "web", "run_id": "monday", "expiration_date": "2999-01-01"}
    fields["metadata"] = {"source_app": "chat", "camelCase": [1, {"deep": None}]}
    [memory_id] = add(mem0, "Trinkt gern Käse-Tee 🍵", timestamp=1_700_000_000, **fields)
    memory = mem0.get(memory_id)
    assert {name: memory[name] for name in fields} == fields
    assert (memory["id"], memory["memory"], memory["session_id"]) == (memory_id, "Trinkt gern Käse-Tee 🍵", "monday")
    assert datetime.fromisoformat(memory["created_at"]) == datetime.fromtimestamp(1_700_000_000, UTC)


def test_naming_only_an_agent_neither_finds_nor_deletes_a_persons_memory(mem0, alice, bot):
    add(mem0, "Keeps bees", user_id=alice, agent_id=bot)
    add(mem0, "Sells bees", agent_id=bot)
    assert texts(mem0.search("bees", filters={"agent_id": bot})) == ["Sells bees"]
    mem0.delete_all(agent_id=bot)
    with pytest.raises(Raised, match="wipe"):
        mem0.delete_all(agent_id=bot, user_id="*")
    assert remembered(mem0, agent_id=bot) == []
    assert (
        remembered(mem0, agent_id=bot, user_id=alice) == remembered(mem0, agent_id=bot, user_id="*") == ["Keeps bees"]
    )


def test_what_the_assistant_said_is_stored_only_without_inference(mem0, alice, bob):
    said = {"system": "Be brief", "user": "I keep bees", "assistant": "Noted"}
    messages = [{"role": role, "content": content} for role, content in said.items()]
    assert texts(mem0.add(messages, user_id=alice)) == remembered(mem0, user_id=alice) == ["I keep bees"]
    assert texts(mem0.add(messages, user_id=bob, infer=False)) == ["I keep bees", "Noted"]


def test_a_bare_string_that_is_added_twice_is_stored_once(mem0, alice):
    [first], [second] = (mem0.add("Keeps bees", user_id=alice)["results"] for _ in range(2))
    assert (first["event"], second["event"], second["id"]) == ("ADD", "NOOP", first["id"])
    assert remembered(mem0, user_id=alice) == ["Keeps bees"]


def test_search_ranks_only_that_persons_memories(mem0, alice, bob):
    add(mem0, "Drinks green tea daily", "Has a green bicycle", "Lives in Austin", user_id=alice)
    add(mem0, "Hates green tea", user_id=bob)
    found = mem0.search("green tea", filters={"user_id": alice}, threshold=0)
    assert texts(found)[:2] == ["Drinks green tea daily", "Has a green bicycle"]
    assert {hit["user_id"] for hit in found["results"]} == {alice}
    assert 1 >= found["results"][0]["score"] > found["results"][1]["score"] > 0
    assert texts(mem0.search("green tea", filters={"user_id": alice}, top_k=1)) == ["Drinks green tea daily"]


def test_filters_narrow_a_search_and_a_list(mem0, alice):
    for stars, text in enumerate(["Tea is fine", "Tea is good", "Tea is great"], 1):
        add(mem0, text, user_id=alice, metadata={"stars": stars})
    filters = {"AND": [{"user_id": alice}, {"metadata": {"stars": {"gte": 2}}}, {"NOT": [{"metadata": {"stars": 3}}]}]}
    assert texts(mem0.search("tea", filters=filters)) == texts(mem0.get_all(filters=filters)) == ["Tea is good"]


def test_pages_hold_each_memory_once_newest_first(mem0, alice):
    for day in range(1, 6):
        add(mem0, f"Day {day}", user_id=alice, timestamp=1_700_000_000 + day * 86_400)
    pages = [mem0.get_all(filters={"user_id": alice}, page=page, page_size=2) for page in (1, 2, 3)]
    assert [texts(page) for page in pages] == [["Day 5", "Day 4"], ["Day 3", "Day 2"], ["Day 1"]]
    assert [page["count"] for page in pages] == [5, 5, 5]
    assert [bool(page["next"]) for page in pages] == [True, True, False]
    assert [bool(page["previous"]) for page in pages] == [False, True, True]
    assert texts(mem0.get_all(filters={"user_id": alice}, page_size=1)) == ["Day 5"]


def test_an_update_keeps_what_it_does_not_name_and_is_searchable(mem0, alice):
    [memory_id] = add(mem0, "Lives in Austin", user_id=alice, metadata={"source": "chat"})
    updated = mem0.update(memory_id, text="Lives in Denver")
    assert (updated["memory"], updated["metadata"]) == ("Lives in Denver", {"source": "chat"})
    updated = mem0.update(memory_id, metadata={"checked": True})
    assert (updated["memory"], updated["metadata"]) == ("Lives in Denver", {"checked": True})
    assert texts(mem0.search("Denver", filters={"user_id": alice})) == ["Lives in Denver"]


def test_history_tells_of_an_add_an_update_and_a_delete(mem0, alice):
    [memory_id] = add(mem0, "Lives in Austin", user_id=alice)
    mem0.update(memory_id, text="Lives in Denver")
    mem0.delete(memory_id)
    assert [(entry["event"], entry["old_memory"], entry["new_memory"]) for entry in mem0.history(memory_id)] == [
        ("ADD", None, "Lives in Austin"),
        ("UPDATE", "Lives in Austin", "Lives in Denver"),
        ("DELETE", "Lives in Denver", None),
    ]


def test_a_deleted_memory_is_gone(mem0, alice):
    bees, _ = add(mem0, "Keeps bees", "Keeps goats", user_id=alice)
    assert mem0.delete(bees)["message"]
    assert remembered(mem0, user_id=alice) == ["Keeps goats"]
    with refused("MemoryNotFoundError", "memory"):
        mem0.get(bees)


def test_delete_all_takes_only_what_has_every_id_given(mem0, alice, bob, bot):
    add(mem0, "Keeps bees", user_id=alice, agent_id=bot)
    add(mem0, "Keeps goats", user_id=alice)
    add(mem0, "Keeps hens", user_id=bob, agent_id=bot)
    assert mem0.delete_all(user_id=alice, agent_id=bot)["message"]
    assert remembered(mem0, user_id={"in": [alice, bob]}) == ["Keeps goats", "Keeps hens"]


def test_delete_all_narrows_by_metadata_and_filters_unless_the_client_garbles_them(mem0, edition, alice):
    add(mem0, "Keeps bees", user_id=alice, metadata={"old": True})
    add(mem0, "Keeps goats", "Keeps hens", user_id=alice)
    for options in ({"user_id": alice, "metadata": {"old": True}}, {"filters": {"user_id": alice, "keywords": "hens"}}):
        with nullcontext() if edition in PYTHON else refused("ValidationError", "JSON"):
            mem0.delete_all(**options)
    kept = ["Keeps goats"] if edition in PYTHON else ["Keeps bees", "Keeps goats", "Keeps hens"]
    assert remembered(mem0, user_id=alice) == kept


def test_a_delete_all_that_could_take_too_much_is_refused(mem0, alice, bot):
    add(mem0, "Keeps bees", user_id=alice, agent_id=bot)
    with refused("ValidationError", "user_id"):
        mem0.delete_all()
    with refused("ValidationError", "user_id"):
        mem0.delete_all(user_id="", agent_id=bot)
    with refused("ValidationError", "metadata"):
        mem0.delete_all(user_id=alice, metadata={})
    with refused("AuthenticationError", "allow_wipe"):
        mem0.delete_all(user_id="*")
    assert remembered(mem0, user_id=alice) == ["Keeps bees"]


def test_batches_update_and_delete(mem0, alice):
    one, two, three = add(mem0, "One", "Two", "Three", user_id=alice)
    mem0.batch_update([{"memory_id": one, "text": "Eins"}, {"memory_id": two, "text": "Zwei"}])
    assert remembered(mem0, user_id=alice) == ["Eins", "Three", "Zwei"]
    mem0.batch_delete([{"memory_id": one}, {"memory_id": three}])
    assert remembered(mem0, user_id=alice) == ["Zwei"]


def test_a_batch_with_an_unknown_memory_changes_nothing(mem0, alice):
    ids = [*add(mem0, "Keeps bees", user_id=alice), str(uuid.uuid4())]
    with refused("MemoryNotFoundError", "memor"):
        mem0.batch_update([{"memory_id": each, "text": "Keeps wasps"} for each in ids])
    with refused("MemoryNotFoundError", "memor"):
        mem0.batch_delete([{"memory_id": each} for each in ids])
    assert remembered(mem0, user_id=alice) == ["Keeps bees"]


def test_entities_are_listed_and_deleted_within_the_keys_project(mem0, server, keys, alice, bot):
    def entities():
        return {(entity["type"], entity["name"]) for entity in mem0.users()["results"]}

    add(mem0, "Keeps bees", user_id=alice)
    mem0.connect(server.url, keys["rival"])
    add(mem0, "Keeps goats", user_id=alice, run_id="monday")
    add(mem0, "Keeps hens", user_id="discord/Zoë M", agent_id=bot)
    assert entities() == {("user", alice), ("run", "monday"), ("user", "discord/Zoë M"), ("agent", bot)}
    mem0.delete_users(user_id="discord/Zoë M")
    assert entities() == {("user", alice), ("run", "monday")}
    mem0.delete_users()
    assert entities() == set()
    mem0.connect(server.url, keys["project"])
    assert remembered(mem0, user_id=alice) == ["Keeps bees"]


def test_an_ordinary_key_deletes_one_user_but_not_every_entity(mem0, alice, bob, bot):
    add(mem0, "Keeps bees", user_id=alice, agent_id=bot)
    add(mem0, "Keeps goats", user_id=bob)
    mem0.delete_users(user_id=bob)
    assert remembered(mem0, user_id=bob) == []
    with pytest.raises(Raised, match="allow_wipe"):
        mem0.delete_users()
    assert remembered(mem0, user_id=alice) == ["Keeps bees"]


def test_options_are_taken_or_refused_by_name(mem0, alice):
    add(mem0, "Keeps bees", user_id=alice, custom_instructions="Keep hobbies.", custom_categories=[], excludes="")
    with refused("ValidationError", "excludes"):
        add(mem0, "Has asthma", user_id=alice, excludes="health")
    with refused("ValidationError", "filter_memories"):
        mem0.search("bees", filters={"user_id": alice}, filter_memories=True)
    found = mem0.search("bees", filters={"user_id": alice}, rerank=True, latest_only=True, categories=[])
    assert [hit["memory"] for hit in found["results"]] == remembered(mem0, user_id=alice) == ["Keeps bees"]


def test_feedback_is_kept(mem0, edition, site, alice):
    [memory_id] = add(mem0, "Lives in Austin", user_id=alice)
    reason = f"{alice} has moved"
    # 1.x trips over its own telemetry call once it has the answer, whatever that is.
    with refused("TypeError", "capture_client_event") if edition == "python-1" else nullcontext():
        answer = mem0.feedback(memory_id=memory_id, feedback="NEGATIVE", feedback_reason=reason)
        assert answer == {"id": memory_id, "feedback": "NEGATIVE", "feedback_reason": reason}
    assert ("NEGATIVE", reason) in site.query(f"SELECT rating, reason FROM {Feedback._meta.db_table}")


def test_an_unknown_key_is_refused_at_the_handshake(driver, server):
    with pytest.raises(Raised, match="This key is not known here"):
        driver.connect(server.url, "not-a-key")


def test_bad_input_is_a_validation_error_that_names_the_cause(mem0, alice):
    with refused("ValidationError", "user_id"):
        add(mem0, "Keeps bees")
    with refused("ValidationError", "colour"):
        mem0.search("bees", filters={"user_id": alice, "colour": "red"})
    with refused("ValidationError", "page_size"):
        mem0.get_all(filters={"user_id": alice}, page=1, page_size=0.5)


def test_another_tenants_memory_answers_as_a_missing_one(mem0, server, keys, alice):
    [memory_id] = add(mem0, "Keeps bees", user_id=alice, app_id="kiosk")
    for key in ("rival", "app"):
        mem0.connect(server.url, keys[key])
        assert remembered(mem0, user_id=alice) == []
        for call in (mem0.get, mem0.history, mem0.delete):
            with refused("MemoryNotFoundError", "memory"):
                call(memory_id)
    with refused("AuthenticationError", "another app"):
        add(mem0, "Keeps wasps", user_id=alice, app_id="kiosk")


def test_a_route_that_is_not_offered_says_so(mem0):
    with refused("MemoryNotFoundError", "does not offer"):
        mem0.get_memory_export(memory_export_id=str(uuid.uuid4()))


def test_webhooks_are_managed_and_delivered(driver, edition, site, server, keys, alice, bot):
    driver.connect(
        server.url, site.run("key", "add", "acme/bot", "--agent", bot, "--set", "allow_webhooks=true").strip()
    )
    project = {"project_id": "bot"}
    with FakeReceiver() as receiver:
        made = driver.create_webhook(url=receiver.url, name="Log", event_types=["memory_add"], **project)
        driver.update_webhook(webhook_id=made["webhook_id"], event_types=["memory_add", "memory_delete"])
        [listed] = driver.get_webhooks(**project)
        assert (listed["name"], listed["event_types"], "secret" in listed) == (
            "Log",
            ["memory_add", "memory_delete"],
            False,
        )
        [memory_id] = add(driver, "Keeps bees", user_id=alice)
        wait_for(lambda: receiver.requests, "the delivery")
        details = {"id": memory_id, "data": {"memory": "Keeps bees"}, "event": "ADD"}
        assert receiver.verified(made["secret"])[0]["event_details"] == details
    driver.delete_webhook(webhook_id=made["webhook_id"])
    assert driver.get_webhooks(**project) == []
