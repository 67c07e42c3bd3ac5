"""A flaw in an assistant's turn spoils only an add that would store that turn."""

import pytest

from memadmin.agents.messages import capture
from memadmin.agents.messages.turns import clean_turns

ADD = "/v3/memories/add/"
ALICE = {"user_id": "alice"}

pytestmark = pytest.mark.parametrize(
    ("turn", "field", "context"),
    [
        ({"name": {"id": 7}, "content": "Noted"}, "name", ["Noted"]),
        ({"content": 21}, "content", []),
        ({"content": [{"type": "text", "text": {"value": "Noted"}}]}, "content", []),
    ],
)


def chat(turn):
    return [{"role": "user", "content": "Likes tea"}, {"role": "assistant", **turn}]


def test_the_persons_words_are_stored_and_passed_on(api, turn, field, context):
    api.post(ADD, {"messages": chat(turn), **ALICE})
    assert api.everything() == ["Likes tea"]
    assert [said.text for said in capture.get_extractable_turns(clean_turns(chat(turn), "messages"), ALICE)] == [
        "Likes tea",
        *context,
    ]


@pytest.mark.parametrize("options", [{"infer": False, **ALICE}, {"agent_id": "bot"}])
def test_a_turn_that_would_be_stored_is_refused(api, turn, field, context, options):
    refusal = api.post(ADD, {"messages": chat(turn), **options}, 400)
    assert (refusal["detail"], api.everything()) == (f"`messages[1].{field}` must be text.", [])
