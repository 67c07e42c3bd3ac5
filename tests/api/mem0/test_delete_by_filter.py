from urllib.parse import urlencode

import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import edits
from tests.factories import MemoryFactory

ALL = ["Alice new", "Alice old", "Bob old", "Bot old"]
OLD = {"old": True}
WILDCARDS = dict.fromkeys(("user_id", "agent_id", "run_id", "app_id"), "*")


@pytest.fixture
def four(app_api):
    for text, user_id in zip(ALL, ("alice", "alice", "bob", None), strict=True):
        app_api.add(text, user_id=user_id, agent_id="bot", metadata={"old": "old" in text}, infer=False)


def delete(caller, status=200, **options):
    """Spell the options as the Python client does."""
    return caller.delete(f"/v1/memories/?{urlencode(options)}", status=status)


def gone(caller):
    return sorted(set(ALL) - set(caller.everything()))


@pytest.mark.parametrize(
    ("options", "deleted"),
    [
        ({"user_id": "alice", "metadata": OLD}, ["Alice old"]),
        ({"user_id": "alice", "metadata": '{"old": false}'}, ["Alice new"]),
        ({"filters": {"AND": [{"user_id": "alice"}, {"metadata": OLD}]}}, ["Alice old"]),
        ({"filters": {"OR": [{"user_id": "alice"}, {"user_id": "bob"}]}, "metadata": OLD}, ["Alice old", "Bob old"]),
        ({"user_id": "alice", "filters": {"user_id": "bob"}}, []),
        ({"filters": {"agent_id": "bot"}}, ["Bot old"]),
        ({"app_id": "web", "filters": {"agent_id": "bot"}, "metadata": OLD}, ["Bot old"]),
        ({"agent_id": "bot", "filters": {"user_id": {"ne": "alice"}}}, ["Bot old"]),
    ],
)
def test_metadata_and_filters_only_narrow_a_delete(any_backend, four, api, options, deleted):
    assert delete(api, **options)["count"] == len(deleted)
    assert gone(api) == deleted


@pytest.mark.parametrize(
    "options",
    [
        {"filters": {"user_id": "*"}},
        {"user_id": "*", "metadata": OLD},
        {"filters": {"app_id": "web"}, "metadata": OLD},
        {"filters": {"OR": [{"user_id": "alice"}, {"metadata": OLD}]}},
        {"filters": {"OR": [{"user_id": "alice"}, {"app_id": "web"}]}},
        {"filters": {"OR": [{"run_id": "r1"}, {"NOT": [{"run_id": "r1"}]}]}},
    ],
)
def test_a_filter_that_reaches_past_named_ids_needs_allow_wipe(four, app_api, options):
    assert delete(app_api, 403, **options)["code"] == "needs_wipe"
    assert gone(app_api) == []


def test_a_wipe_keeps_to_its_metadata(four, wiper):
    delete(wiper, **WILDCARDS, metadata={"old": False})
    assert gone(wiper) == ["Alice new"]


def test_four_wildcards_in_filters_take_only_what_a_list_gives(four, wiper):
    assert delete(wiper, filters=WILDCARDS)["count"] == 0


def test_a_filter_is_no_way_round_a_lock(four, api, app):
    locked = MemoryFactory(tenant=app, user_id="alice", memory="Locked", metadata=OLD)
    edits.set_locked(COMMAND, locked.handle, locked=True)
    for narrowing in ({"metadata": OLD}, {"filters": {"memory_ids": [locked.id]}}):
        assert delete(api, 409, user_id="alice", **narrowing)["code"] == "locked"
    assert gone(api) == []
    assert delete(api, filters={"user_id": "alice"})["count"] == 3
