"""For the same act, Mem0 Platform gets the same request from memadmin as from its own Python client."""

from dataclasses import replace
from datetime import date

import pytest

from memadmin.backends.filters import Field, equals
from tests.backends.memories import found, listed, make
from tests.clients.official import python_client

pytestmark = pytest.mark.client

SAID = [{"role": "user", "content": "Keeps bees"}]
ALICE = equals(Field.USER_ID, "alice")
FILTERS = {"AND": [{"user_id": "alice"}, {"app_id": "web"}]}
NEW = {"created_at": None, "app_id": "web"}
# An edit has no field for categories, and takes only whole seconds.
CARRIED = {"memadmin": '{"categories": [], "created_at": "2025-03-14T09:30:00.250000Z"}'}

# Each act as memadmin does it, and as the official client does.
ACTS = {
    "add": (
        lambda store, memory: store.client.add(make("Keeps bees", metadata={"k": 1}, **NEW)),
        lambda mem0, key: mem0.add("Keeps bees", user_id="alice", app_id="web", metadata={"k": 1}, infer=False),
    ),
    "add with dates": (
        lambda store, memory: store.client.add(make("Keeps bees", expiration_date="2999-01-01")),
        lambda mem0, key: mem0.add(
            SAID, user_id="alice", infer=False, timestamp=1741944600, expiration_date="2999-01-01"
        ),
    ),
    "infer": (
        lambda store, memory: store.client.add(make(run_id="r1", **NEW), SAID),
        lambda mem0, key: mem0.add(SAID, user_id="alice", run_id="r1", app_id="web"),
    ),
    "infer with options": (
        lambda store, memory: store.client.add(make(**NEW), SAID, {"excludes": "health"}),
        lambda mem0, key: mem0.add(SAID, user_id="alice", app_id="web", excludes="health"),
    ),
    "feedback": (
        lambda store, memory: store.client.send_feedback(memory.key, "NEGATIVE", "Too old"),
        lambda mem0, key: mem0.feedback(key, "NEGATIVE", "Too old"),
    ),
    "list": (
        lambda store, memory: listed(store, ALICE),
        lambda mem0, key: mem0.get_all(filters=FILTERS, page=1, page_size=200, show_expired=True, include_merged=True),
    ),
    "export": (
        lambda store, memory: list(store.walk(ALICE)),
        lambda mem0, key: mem0.get_all(filters=FILTERS, page=1, page_size=200, show_expired=True, include_merged=True),
    ),
    "search": (
        lambda store, memory: found(store, "tea", ALICE),
        lambda mem0, key: mem0.search(
            "tea", filters=FILTERS, top_k=50, threshold=0, show_expired=True, include_merged=True
        ),
    ),
    "get": (lambda store, memory: store.get([memory.key]), lambda mem0, key: mem0.get(key)),
    "history": (lambda store, memory: store.history(memory), lambda mem0, key: mem0.history(key)),
    "update": (
        lambda store, memory: store.client.update(memory, replace(memory, text="Likes coffee", metadata={"k": 1})),
        lambda mem0, key: mem0.update(key, text="Likes coffee", metadata={"k": 1} | CARRIED),
    ),
    "expire": (
        lambda store, memory: store.client.update(memory, replace(memory, expiration_date=date(2999, 1, 1))),
        lambda mem0, key: mem0.update(key, text="Likes tea", expiration_date="2999-01-01"),
    ),
    "delete": (lambda store, memory: store.client.delete(memory.key), lambda mem0, key: mem0.delete(key)),
}


@pytest.fixture(scope="module")
def official():
    with python_client() as client:
        yield client


def taken(platform):
    sent = [(r.method, r.path, r.query, r.body, r.headers["Authorization"]) for r in platform.requests]
    platform.requests.clear()
    return sent


def test_the_handshake_is_the_same(official, platform, store_on):
    official.connect(platform.url, platform.key)
    theirs = taken(platform)
    store_on(platform).client.ping()
    assert taken(platform) == theirs != []


@pytest.mark.parametrize(("ours", "theirs"), ACTS.values(), ids=ACTS)
def test_the_request_is_the_same(official, platform, store_on, ours, theirs):
    store = store_on(platform, "web")
    [memory] = store.get([platform.seed("Likes tea", app_id="web", created_at="2025-03-14T09:30:00.25Z")["id"]])
    official.connect(platform.url, platform.key)
    taken(platform)
    theirs(official, memory.key)
    expected = taken(platform)
    ours(store, memory)
    assert taken(platform) == expected != []
