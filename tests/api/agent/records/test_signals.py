import pytest

from memadmin.agents.models import Agent
from memadmin.agents.profiles import signal_capture
from memadmin.memories.models import Revision
from tests.api.agent.records.conftest import Recorder

QUERY = {"id": "s1", "type": "ai.react.query", "source": "/a", "data": {"query": "Any trains?"}}


def row(signal_type, data=None, **profile):
    return signal_capture.build_record_row(
        Agent(name="bot", **profile), signal_capture.parse_signal({"type": signal_type, "data": data})
    )


@pytest.mark.parametrize(
    ("signal_type", "data", "expected"),
    [
        ("ai.react.query", {"query": " ", "text": "Hi"}, ["episodic", "user_query", "Hi", ["ai", "query"]]),
        ("ai.llm.response", {"result": {"a": 1}}, ["episodic", "assistant_response", '{"a": 1}', ["ai", "llm"]]),
        ("ai.llm.response", {"content": "b", "answer": "a"}, ["episodic", "assistant_response", "a", ["ai", "llm"]]),
        ("ai.tool.result", {"name": "map"}, ["episodic", "tool_result", "map result", ["ai", "tool", "map"]]),
        ("ai.tool.result", 7, ["episodic", "tool_result", "tool result", ["ai", "tool"]]),
        ("ai.other", {}, ["working", "signal_event", "ai.other", ["signal"]]),
    ],
)
def test_each_type_has_its_defaults(signal_type, data, expected):
    made = row(signal_type, data, capture_patterns=["ai.*"])
    assert made["tags"].pop() == signal_type
    assert [made[name] for name in ("class", "kind", "memory", "tags")] == expected
    assert made["content"] == (data if isinstance(data, dict) else {"value": data})


def test_the_profile_decides_what_is_captured():
    assert row("bt.tick") is None
    assert row("ai.react.query", auto_capture=False) is None
    assert row("ai.react.query", capture_patterns=["bt.*"]) is None
    assert row("ai.react.query", capture_rules={"ai.react.query": {"skip": True}}) is None


def test_a_rule_replaces_adds_and_merges(app):
    rule = {"class": "semantic", "kind": "k", "text": "t", "source": "s", "tags": ["ai", "mine"]}
    bot = Recorder(app, capture_rules={QUERY["type"]: rule | {"metadata": {"signal_id": "won", "more": 1}}})
    bot.signal(QUERY)
    [record] = bot.recall()
    assert {name: record[name] for name in rule} == rule | {"tags": ["ai", "query", QUERY["type"], "mine"]}
    assert record["metadata"] == {"signal_id": "won", "signal_type": QUERY["type"], "more": 1}


def test_a_signal_becomes_a_record(backend, bot):
    sent = QUERY | {"time": "2025-03-31T14:05:00Z", "subject": "trip", "user_id": "alice", "specversion": "1.0"}
    answer = bot.signal([sent, {"type": "bt.tick"}])
    [record] = bot.recall(user_id="alice")
    assert answer == {"captured": [record["id"]]}
    assert (record["text"], record["source"], record["observed_at"]) == ("Any trains?", "/a", 1_743_429_900_000)
    assert record["metadata"] == {"signal_id": "s1", "signal_type": QUERY["type"], "subject": "trip"}


def test_a_signal_sent_again_is_stored_once(backend, bot):
    sent = [
        QUERY,
        QUERY,
        QUERY | {"id": "s2"},
        QUERY | {"id": None},
        {"type": "memory.remember", "data": {"text": "a"}},
    ]
    first, again = bot.signal(sent), bot.signal(sent)
    assert (first["captured"], first["last_memory_id"]) == (again["captured"], again["last_memory_id"])
    assert len(bot.recall()) == 4


def test_a_signal_sent_again_does_not_bring_back_what_was_forgotten(backend, bot):
    [record_id] = bot.signal(QUERY)["captured"]
    bot.forget(id=record_id)
    bot.signal(QUERY)
    assert bot.recall() == []


def test_memory_signals_run_in_order_and_add_their_results(backend, bot):
    recall = {"type": "memory.recall", "data": {"kinds": ["note"]}}
    remember = {"type": "memory.remember", "user_id": "alice", "data": {"id": "r", "kind": "note"}}
    answer = bot.signal([remember, recall, {"type": "memory.forget", "data": {"id": "r"}}, recall])
    record = answer["record"]
    assert record["user_id"] == "alice"
    assert answer["results"] == [
        {"last_memory_id": "r", "record": record},
        {"memory_results": [record]},
        {"last_memory_deleted?": True},
        {"memory_results": []},
    ]
    assert bot.signal(recall) == {"captured": [], "memory_results": []}


@pytest.mark.parametrize(
    ("bad", "status", "says"),
    [
        ({"id": "x"}, 400, "Signal 3 of 3: `type` is missing"),
        ("text", 400, "must be a JSON object"),
        (QUERY | {"time": "later"}, 400, "`time`"),
        (QUERY | {"data": {"query": "x" * 70_000}}, 413, "`data.query`"),
        (QUERY | {"app_id": "kiosk"}, 403, "`app_id`"),
        (QUERY | {"project_id": "rival"}, 403, "`project_id`"),
        ({"type": "memory.remember", "data": {"class": "dream"}}, 400, "In `data`: `class`"),
        ({"type": "memory.remember", "data": {"id": "r", "user_id": "bob"}}, 409, "`id`"),
        ({"type": "memory.recall", "data": {"limit": 0}}, 400, "`limit`"),
        ({"type": "memory.recall", "data": {"app_id": "kiosk"}}, 403, "`app_id`"),
        ({"type": "memory.forget"}, 400, "`id` is missing"),
        ({"type": "memory.forget", "data": ["r"]}, 400, "`data`"),
    ],
)
def test_a_bad_signal_in_a_list_stores_none(bot, bad, status, says):
    remember = {"type": "memory.remember", "data": {"id": "r", "user_id": "alice"}}
    assert says in bot.signal([QUERY, remember, bad], status)["detail"]
    assert not Revision.objects.exists()


def test_what_mem0_cannot_hold_stores_none(mem0, project, connect, bot):
    connect(project, mem0)
    bot.signal([QUERY, {"type": "memory.remember", "data": {"metadata": {"memadmin": 1}}}], 400)
    assert bot.recall() == []


def test_lists_have_limits(bot):
    assert bot.signal([]) == {"captured": []}
    assert "1,000" in bot.signal([QUERY] * 1001, 413)["detail"]
    assert "20" in bot.signal([{"type": "memory.recall"}] * 21, 413)["detail"]
    bot.post("/agent/v1/remember", [{}], 400)
