import pytest

from memadmin.agents.messages.small_talk import is_small_talk
from tests.api.caller import Caller, texts

ADD = "/v3/memories/add/"


@pytest.mark.parametrize("text", ["ok", "Thanks, bye!", "Hi there 👋", "👍", "Vielen Dank", "Спасибо!", "好的，谢谢"])
def test_a_bare_greeting_or_acknowledgement_is_small_talk(text):
    assert is_small_talk(text)


@pytest.mark.parametrize(
    "text", ["Hi, I'm Ann", "No nuts", "Oklahoma", "ok 42", "Noah", "Nice, France", "Дания", "日本"]
)
def test_anything_more_is_not(text):
    assert not is_small_talk(text)


def test_an_add_leaves_it_out_and_says_so_unless_infer_is_false(app):
    api = Caller(app)
    talk = [{"role": "user", "name": "Maya", "content": text} for text in ("Hello!", "I am vegan", "thanks, bye")]
    assert texts(api.post(ADD, {"messages": talk, "user_id": "alice"})["results"]) == ["Maya: I am vegan"]
    assert "Greetings and acknowledgements" in api.post(ADD, {"messages": "ok", "user_id": "alice"})["message"]
    assert texts(api.post(ADD, {"messages": "ok", "user_id": "alice", "infer": False})["results"]) == ["ok"]


def test_auto_save_keeps_it(app):
    api = Caller(app, auto_save=True)
    api.post("/agent/v1/messages", {"content": {"text": "ok"}, "user_id": "alice"})
    assert api.everything() == ["ok"]
