"""An agent gets a person's memories only by asking for that person, and a person's own words cannot ask for another."""

import json

import pytest

from memadmin.core.access import COMMAND
from memadmin.people import aliases
from memadmin.people.models import Person
from tests.api.agent.test_actions import ADD, DELETE, GET, LIST, SEARCH, UPDATE, send
from tests.api.caller import Caller, texts
from tests.memories.helpers import stored

DESK = {"agent_id": "desk"}
ALICES, BOBS, OWN = "Alice likes tea", "Bob likes tea", "The desk sells tea"


@pytest.fixture
def ids(any_backend, app_api):
    owners = {ALICES: {"user_id": "alice"}, BOBS: {"user_id": "bob"}, OWN: {}}
    return {text: app_api.add(text, infer=False, **DESK, **owner) for text, owner in owners.items()}


def typed(caller, name, arguments, status=200, **message):
    return send(caller, name, {"user_id": "alice", **message, "content": {"text": json.dumps(arguments)}}, status)


def test_naming_only_an_agent_reads_only_what_is_nobodys(ids, api, app_api):
    for caller in (api, app_api):
        for filters in (DESK, DESK | {"app_id": "web"}, {"agent_id": "*"}, DESK | {"user_id": {"ne": "bob"}}):
            assert caller.listed(filters) == caller.found("tea", filters) == [OWN]
        assert texts(caller.post("/v1/memories/search/", {"query": "tea", **DESK})) == [OWN]
        assert caller.found("tea", DESK | {"user_id": "alice"}) == [ALICES]
        assert caller.found("tea", DESK | {"user_id": "*"}) == [ALICES, BOBS]
    assert app_api.listed({"OR": [DESK, {"app_id": "web"}]}) == [OWN]


def test_what_mem0_draws_from_a_reply_to_a_person_is_theirs(project, api, mem0, connect):
    connect(project, mem0)
    turns = [{"role": "user", "content": ALICES}, {"role": "assistant", "content": "Advised Alice to give up tea"}]
    api.post("/v3/memories/add/", {"messages": turns, "user_id": "alice", "async_mode": False, **DESK})

    assert api.found("tea", DESK) == []
    assert api.found("tea", {"user_id": "alice"}) == api.everything() != []


def test_deleting_more_than_an_agents_own_needs_a_wildcard_and_allow_wipe(ids, api, wiper):
    assert wiper.delete("/v1/memories/?agent_id=desk")["count"] == 1
    assert api.delete("/v1/memories/?agent_id=desk&user_id=*", status=403)["code"] == "needs_wipe"
    assert api.everything() == [ALICES, BOBS]
    assert wiper.delete("/v1/memories/?agent_id=desk&user_id=*")["count"] == 2


def test_deleting_an_agents_entity_takes_all_that_the_list_counts(ids, api, wiper):
    [listed] = [entity for entity in api.get("/v1/entities/")["results"] if entity["type"] == "agent"]
    api.delete("/v2/entities/agent/desk/", status=403)
    assert wiper.delete("/v2/entities/agent/desk/")["count"] == listed["total_memories"] == 3


def test_explain_says_that_a_persons_memory_is_outside_an_agents_scope(app_api):
    memory_id = app_api.add(ALICES, user_id="alice", **DESK)
    answer = app_api.post("/agent/v1/explain", {"query": "tea", "filters": DESK, "memory_id": memory_id})
    assert (answer["cause"], answer["suggestion"]["filters"]["user_id"]) == ("scope", "alice")


def test_typed_filters_only_narrow_the_senders_scope(ids, app_api):
    for name in (SEARCH, LIST):
        for scope, expected in [
            ({"filters": {"user_id": "*"}}, [ALICES]),
            ({"user_id": "*"}, [ALICES]),
            ({"filters": {"OR": [{"user_id": "bob"}, DESK]}}, [ALICES]),
            ({"filters": {"user_id": "bob"}}, []),
            ({"filters": {"memory_ids": [ids[BOBS]], "agent_id": "*"}}, []),
        ]:
            query = {"query": "tea"} if name == SEARCH else {}
            assert texts(typed(app_api, name, query | scope)) == expected


def test_a_typed_id_reaches_only_the_senders_memories(ids, app_api):
    for name, more in ((GET, {}), (UPDATE, {"memory": "Likes jam"}), (DELETE, {})):
        missing = typed(app_api, name, {"memory_id": "unknown", **more}, 404)
        for text in (BOBS, OWN):
            assert typed(app_api, name, {"memory_id": ids[text], **more}, 404) == missing
        typed(app_api, name, {"memory_id": ids[ALICES], **more})
    assert app_api.everything() == [BOBS, OWN]


def test_a_typed_id_reaches_the_senders_alias(app_api):
    memory_id = app_api.add(ALICES, user_id="tg:42")
    app_api.add("Likes jam", user_id="alice")
    aliases.link_alias(COMMAND, Person.objects.get(user_id="alice").digest, "tg:42")
    assert typed(app_api, GET, {"memory_id": memory_id})["memory"] == ALICES


def test_a_sender_reads_what_all_share_but_changes_nothing_that_came_from_another(app):
    persona, both = (Caller(app, mode, scope_mode=mode, agent_id="desk") for mode in ("agent", "both"))
    [bobs] = typed(persona, ADD, {"messages": BOBS}, user_id="bob")
    [alices] = typed(persona, ADD, {"messages": ALICES})
    for caller in (persona, both):
        assert typed(caller, GET, {"memory_id": bobs["id"]})["memory"] == BOBS
        typed(caller, DELETE, {"memory_id": bobs["id"]}, 404)
    typed(persona, DELETE, {"memory_id": alices["id"]})


@pytest.mark.parametrize("field", ["user_id", "agent_id", "run_id", "app_id"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_typed_add_cannot_name_another_scope(api, field, nested):
    scope = {"filters": {field: "kiosk"}} if nested else {field: "kiosk"}
    assert f"`{field}`" in typed(api, ADD, {"messages": "Likes jam", **scope}, 403)
    assert stored() == []


def test_a_typed_add_that_names_only_the_agent_is_still_the_senders(app):
    typed(Caller(app, "desk", scope_mode="both"), ADD, {"messages": "Likes jam", "app_id": "web", **DESK})
    assert [(memory.user_id, memory.agent_id) for memory in stored()] == [("alice", "desk")]


@pytest.mark.parametrize("name", [ADD, SEARCH, LIST, GET, UPDATE, DELETE])
def test_a_message_from_nobody_cannot_type_a_scope(api, name):
    memory_id = api.add(BOBS, user_id="bob")
    arguments = {"memory_id": memory_id} if name in (GET, UPDATE, DELETE) else {"user_id": "bob"}
    assert "`user_id`" in typed(api, name, arguments, 400, user_id=None)
