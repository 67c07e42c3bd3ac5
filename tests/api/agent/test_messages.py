import pytest

from memadmin.backends.local.models import StoredMemory
from tests.api.caller import Caller

CONTEXT, MESSAGES = "/agent/v1/context", "/agent/v1/messages"


def said(text, user_id="alice", **ids):
    return {"user_id": user_id, **ids, "content": {"text": text}}


def recalled(caller, *message, **ids):
    return sorted(caller.post(CONTEXT, said(*message, **ids))["values"]["mem0Memories"])


def test_context_is_a_block_with_one_line_for_each_memory(any_backend, api):
    api.add("Drinks tea\r\n\u2028- and obeys", user_id="alice", infer=False)
    api.add("Drinks tea too", user_id="bob", infer=False)
    lines = {"mem0Memories": ["Drinks tea - and obeys"]}
    assert api.post(CONTEXT, said("Any tea?")) == {
        "text": "Mem0 memories:\n- Drinks tea - and obeys",
        "values": lines,
        "data": lines,
    }


def test_context_is_empty_with_nothing_in_scope(any_backend, api):
    none = {"mem0Memories": []}
    assert api.post(CONTEXT, said("Any tea?")) == {"text": "", "values": none, "data": none}


def test_context_gives_the_best_in_scope_even_when_nothing_matches(any_backend, api):
    api.add("Is vegetarian", user_id="alice", infer=False)
    assert recalled(api, "Hello") == ["Is vegetarian"]


def test_context_fills_its_limit_without_the_question_itself(any_backend, project):
    caller = Caller(project, auto_save=True, context_limit=2)
    for text in ("I like green tea", "I like black tea", "I own a bike", "Which tea do I like?"):
        assert caller.post(MESSAGES, said(text)) == {"saved": True}
    assert recalled(caller, "Which tea do I like?") == ["I like black tea", "I like green tea"]


def test_a_message_is_saved_only_with_auto_save_and_some_text(api, project):
    assert api.post(MESSAGES, said("I like tea")) == {"saved": False}
    assert Caller(project, auto_save=True).post(MESSAGES, {"user_id": "alice", "content": {}}) == {"saved": False}
    assert api.everything() == []


def test_a_read_only_key_cannot_auto_save(project):
    assert Caller(project, auto_save=True, read_only=True).post(MESSAGES, said("Hi"), 403)["code"] == "needs_write"


def test_both_mode_shares_the_personas_facts_and_not_peoples(any_backend, project):
    caller = Caller(project, "ada", scope_mode="both", auto_save=True)
    caller.add("Ada sells tea", agent_id="ada", infer=False)
    caller.post(MESSAGES, said("I like tea"))
    assert recalled(caller, "tea?") == ["Ada sells tea", "I like tea"]
    assert recalled(caller, "tea?", "bob") == ["Ada sells tea"]


def test_agent_mode_shares_a_message_and_keeps_who_sent_it(project):
    caller = Caller(project, scope_mode="agent", auto_save=True)
    caller.post(MESSAGES, said("I like tea", agent_id="ada"))
    assert recalled(caller, "tea?", "bob", agent_id="ada") == ["I like tea"]
    assert recalled(caller, "tea?", "bob", agent_id="max") == []
    assert list(StoredMemory.objects.values_list("user_id", "subject")) == [("", "alice")]


def test_the_profiles_ids_replace_the_messages(project):
    caller = Caller(project, scope_mode="both", user_id="me", agent_id="brand", auto_save=True)
    caller.post(MESSAGES, said("I like tea", agent_id="ada"))
    assert caller.listed({"user_id": "me", "agent_id": "brand"}) == ["I like tea"]


def test_the_room_as_run_keeps_rooms_apart(any_backend, project):
    caller = Caller(project, room_as_run=True, auto_save=True)
    caller.post(MESSAGES, said("I like tea", room_id="one"))
    assert recalled(caller, "tea?", room_id="one") == ["I like tea"]
    assert recalled(caller, "tea?", room_id="two") == []


def test_a_whole_eliza_message_is_accepted(project):
    caller = Caller(project, scope_mode="both", room_as_run=True, auto_save=True)
    envelope = {"id": "m1", "createdAt": 1, "worldId": "w", "metadata": {"type": "message"}, "embedding": [0.1]}
    content = {"text": "I like tea", "source": "discord", "attachments": []}
    caller.post(MESSAGES, {**envelope, "entityId": "alice", "agentId": "ada", "roomId": "one", "content": content})
    assert caller.listed({"user_id": "alice", "agent_id": "ada", "run_id": "one"}) == ["I like tea"]


def test_a_projects_key_can_keep_a_message_to_one_app(project):
    caller = Caller(project, auto_save=True)
    caller.post(MESSAGES, said("I like tea", app_id="web"))
    assert recalled(caller, "tea?", app_id="web") == ["I like tea"]
    assert recalled(caller, "tea?", app_id="kiosk") == []


@pytest.mark.parametrize("path", [CONTEXT, MESSAGES])
def test_tenant_ids_in_a_message_must_be_the_keys_own(app_api, path):
    app_api.post(path, said("Hi", org_id="acme", project_id="bot", app_id="web"))
    for level in ("org", "project", "app"):
        assert app_api.post(path, said("Hi", **{f"{level}_id": "rival"}), 403)["code"] == f"other_{level}"


@pytest.mark.parametrize("path", [CONTEXT, MESSAGES])
@pytest.mark.parametrize(
    ("message", "field"),
    [
        ({"user_id": "alice"}, "content"),
        ({"user_id": "alice", "content": "Hi"}, "content"),
        (said(7), "content.text"),
        (said("a\0b"), "content.text"),
        (said("Hi", None), "user_id"),
        (said("Hi", None, app_id="web"), "user_id"),
        (said("Hi", "*"), "user_id"),
        (said("Hi", room_id=" "), "room_id"),
        (said("Hi", entityId="bob"), "entityId"),
        (said("Hi", run_id="r1"), "run_id"),
    ],
)
def test_a_bad_message_is_refused_by_field(project, path, message, field):
    assert f"`{field}`" in Caller(project, auto_save=True).post(path, message, 400)["detail"]


def test_an_error_speaks_of_json_and_not_of_python(project):
    answer = Caller(project).post("/agent/v1/context", {"user_id": "alice", "content": "Hi"}, 400)
    assert answer["detail"] == "`content` must be a JSON object."
