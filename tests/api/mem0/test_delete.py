import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import trash
from tests.api.caller import Caller, refusals
from tests.factories import MemoryFactory

EVERY_WILDCARD = "/v1/memories/?user_id=*&agent_id=*&run_id=*&app_id=*"


@pytest.fixture
def six(app):
    for user_id in ("alice", "alice", "bob", "bob", "bob", None):
        MemoryFactory(tenant=app, user_id=user_id, agent_id="bot")


def test_a_delete_hides_a_memory_and_staff_can_undo_it(api, project):
    memory = MemoryFactory(tenant=project, memory="Likes tea")
    path = f"/v1/memories/{memory.id}/"
    assert api.delete(f"{path}?delete_linked=true") == {"message": "Memory deleted.", "cascade_count": 0}
    assert api.everything() == api.found("tea", {"user_id": "alice"}) == []
    api.get(path, 404)
    api.delete(path, status=404)
    trash.restore_memory(COMMAND, memory.handle)
    assert api.get(path)["memory"] == "Likes tea"


def test_deleting_one_persons_memories_leaves_the_others(api, six):
    assert api.delete("/v1/memories/?user_id=alice&org_id=acme&project_id=bot&source=CLI")["count"] == 2
    assert (len(api.listed({"user_id": "alice"})), len(api.listed({"user_id": "bob"}))) == (0, 3)


def test_deleting_an_unknown_person_succeeds(api, six):
    assert api.delete("/v1/memories/?user_id=nobody")["count"] == 0


def test_a_delete_does_not_stop_at_a_page_or_at_what_has_expired(api):
    api.post("/v1/memories/", {"messages": [f"Fact {n}" for n in range(447)], "user_id": "alice"})
    api.add("Had a cold", user_id="alice", expiration_date="2020-01-01")
    assert api.delete("/v1/memories/?user_id=alice")["count"] == 448
    assert api.everything() == []


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("", None),
        ("org_id=acme&project_id=bot", None),
        ("user_id=&agent_id=bot", None),
        ("user_id=%20&agent_id=bot", None),
        ("agent_id=bot&app_id=", None),
        ("agent_id=bot", {"user_id": None}),
        ("agent_id=bot&filters={'user_id': alice}", None),
        ("agent_id=bot&filters={'user_id': 'alice', 'user_id': '*'}", None),
        ("user_id=alice&filters={'user_id'}", None),
        ("user_id=alice&metadata={'old': {1, 2}}", None),
        ("user_id=alice&metadata={'old': None}", None),
        ("user_id=alice&metadata={}", None),
        ("user_id=alice&filters=", None),
        ("user_id=alice", {"filters": None}),
        ("user_id=alice", {"filters": {"colour": "red"}}),
        ("metadata={'old': True}", None),
        ("agent_id=bot&metadata=[object Object]", None),
        ("agent_id=bot&userId=alice", None),
        ("agent_id=bot&older_than=30", None),
        ("user_id=alice&user_id=bob", None),
        ("user_id=alice", {"user_id": "bob"}),
    ],
)
def test_a_missing_or_unreadable_scope_deletes_nothing(wiper, six, query, body):
    wiper.delete(f"/v1/memories/?{query}", body, 400)
    assert len(wiper.everything()) == 6
    assert len(refusals()) == 1


def test_a_blank_memory_id_is_no_delete_all(wiper, six):
    wiper.delete("/v1/memories//?user_id=alice", status=404)
    assert len(wiper.everything()) == 6


@pytest.mark.parametrize("path", ["/v1/memories/?user_id=*", "/v1/memories/?agent_id=bot&user_id=%20*", EVERY_WILDCARD])
def test_a_wildcard_needs_allow_wipe(api, six, path):
    assert "`allow_wipe`" in api.delete(path, status=403)["detail"]
    assert (len(api.everything()), refusals()) == (6, ["needs_wipe"])


def test_an_apps_key_needs_allow_wipe_to_name_only_its_app(app_api, six):
    assert app_api.delete("/v1/memories/?app_id=web", status=403)["code"] == "needs_wipe"


def test_a_wildcard_deletes_only_what_has_that_id(wiper, six):
    assert (wiper.delete("/v1/memories/?user_id=*")["count"], len(wiper.everything())) == (5, 1)


def test_all_four_wildcards_wipe_the_keys_tenant_and_no_other(api, six, app, other_app):
    MemoryFactory(tenant=other_app, memory="Kiosk's")
    assert Caller(app, allow_wipe=True).delete(EVERY_WILDCARD)["count"] == 6
    assert api.everything() == ["Kiosk's"]
