import pytest

from memadmin.core.access import COMMAND
from memadmin.people import directory
from tests.factories import MemoryFactory
from tests.pages import find, listed, url

pytestmark = pytest.mark.sql

MEMORIES = {
    "a": {"agent_id": "bot", "run_id": "r1", "tags": ["vip"], "metadata": {"priority": 1, "plan": "Gold"}},
    "b": {"user_id": "bob", "categories": ["food"], "metadata": {"priority": 3}, "expiration_date": "2001-01-01"},
    "c": {"user_id": None, "agent_id": "bot", "metadata": {"priority": 5, "category": "food", "paid": True}},
    "d": {"user_id": "Alice", "namespace": "n", "class": "semantic", "kind": "fact", "expires_at": "2999-01-01"},
}


@pytest.fixture(autouse=True)
def _memories(app, other_app):
    for day, (text, fields) in enumerate(MEMORIES.items(), start=1):
        times = {"created_at": f"2025-03-0{day}T23:30:00Z", "updated_at": f"2025-04-0{day}T12:00:00Z"}
        memory = MemoryFactory(tenant=other_app if text == "d" else app, memory=text, **times, **fields)
        if text == "b":
            directory.save_details(
                COMMAND, directory.get_subject_digest(memory), name="Bob Ray", email="bob@example.com"
            )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "dcba"),
        ({"sort": "oldest"}, "abcd"),
        ({"person": "alice"}, "a"),
        ({"person": "Alice"}, "d"),
        ({"person": "bob ray"}, "b"),
        ({"person": "BOB@example.com"}, "b"),
        ({"person": "*"}, ""),
        ({"agent": "bot"}, "ca"),
        ({"run": "r1"}, "a"),
        ({"app": "kiosk"}, "d"),
        ({"memory_class": "semantic"}, "d"),
        ({"kind": "fact"}, "d"),
        ({"tag": "vip"}, "a"),
        ({"category": "food"}, "cb"),
        ({"metadata": "plan"}, "a"),
        ({"metadata": "priority >= 3"}, "cb"),
        ({"metadata": "priority>3"}, "c"),
        ({"metadata": "priority<10"}, "cba"),
        ({"metadata": "priority<=1"}, "a"),
        ({"metadata": "priority=3"}, "b"),
        ({"metadata": "priority==3"}, "b"),
        ({"metadata": "priority!=3"}, "dca"),
        ({"metadata": "paid=true"}, "c"),
        ({"metadata": "plan~OL"}, "a"),
        ({"created_from": "2025-03-02", "created_to": "2025-03-03"}, "cb"),
        ({"updated_from": "2025-04-04"}, "d"),
        ({"updated_to": "2025-04-01"}, "a"),
        ({"expiry": "expired"}, "b"),
        ({"expiry": "live"}, "dca"),
        ({"expiry": "expiring"}, "d"),
        ({"expiry": "never"}, "ca"),
        ({"person": "alice", "agent": "bot"}, "a"),
        ({"person": "bob", "agent": "bot"}, ""),
        ({"q": "food", "agent": "bot"}, "c"),
    ],
    ids=str,
)
def test_a_filter_keeps_exactly_what_matches(support, query, expected):
    assert "".join(find(support, **query)) == expected


def test_a_day_is_the_viewers_own(support):
    support.cookies["zone"] = "Asia%2FTokyo"
    assert find(support, created_from="2025-03-02", created_to="2025-03-02") == ["a"]


def test_an_empty_result_keeps_its_filters_and_a_way_to_clear_each(support):
    response = support.get(url("memories", tag="nothing", agent="bot"))
    assert listed(response) == []
    chips = {chip.value: chip.without for chip in response.context["form"].chips}
    assert chips == {"bot": url("memories", tag="nothing"), "nothing": url("memories", agent="bot")}
    assert response.context["form"].cleared == url("memories")


@pytest.mark.parametrize(
    ("name", "value"),
    [("created_from", "soon"), ("expiry", "near"), ("metadata", "priority>="), ("metadata", ">=3"), ("tag", "x" * 256)],
)
def test_a_bad_filter_is_named_and_never_ignored(support, name, value):
    response = support.get(url("memories", **{name: value}))
    assert list(response.context["form"].errors) == [name]
    assert "results" not in response.context
    assert support.post(url("draft_batch", **{name: value}), {"kind": "delete", "all": "on"}).status_code == 400
