import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from memadmin.agents.messages import capture
from memadmin.agents.messages.turns import Turn, clean_turns
from tests.api.caller import texts

ADD = "/v3/memories/add/"
HALF = "\ud83d"
TYPES = {"system": "system", "user": "human", "assistant": "ai"}
CLASSES = {"system": "SystemMessage", "user": "HumanMessage", "assistant": "AIMessageChunk"}
SHAPES = {
    "chat": lambda role, text: {"role": role, "content": text},
    "langchain": lambda role, text: {"type": TYPES[role], "content": text, "name": None},
    "pair": lambda role, text: [TYPES[role], text],
    "to_dict": lambda role, text: {"type": TYPES[role], "data": {"content": text}},
    "dumpd": lambda role, text: {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", "schema", "messages", CLASSES[role]],
        "kwargs": {"content": text},
    },
    "gemini": lambda role, text: {
        "role": role.replace("assistant", "model"),
        "parts": [{"text": "Hmm", "thought": True}, {"text": text}],
    },
    "gemini_dump": lambda role, text: {
        "role": role.replace("assistant", "model"),
        "parts": [{"text": text, "thought": None, "inline_data": None, "file_data": None, "function_call": None}],
    },
    "autogen": lambda role, text: {"type": "TextMessage", "source": role, "content": text},
    "sender": lambda role, text: {"sender": role.replace("assistant", "Bot"), "content": text},
    "anthropic": lambda role, text: {
        "role": role,
        "content": [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": text}],
    },
    "responses": lambda role, text: {
        "type": "message",
        "role": role,
        "content": [{"type": "output_text" if role == "assistant" else "input_text", "text": text}],
    },
}
UNSTORED = [
    {"role": "tool", "content": f"Sunny {HALF}"},
    {"role": "tool", "content": 21, "name": {}},
    {"role": "system", "content": "a\0b"},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]},
    {"role": "assistant", "content": [{"type": "reasoning", "text": "Hmm"}]},
    {"type": "tool", "content": "Sunny", "tool_call_id": "1"},
    {"type": "function_call", "name": "weather", "arguments": "{}"},
    {"type": "function_call_output", "output": HALF},
    {"type": "compaction_trigger"},
    {"type": "configuration_update", "text": {"format": {"type": "text"}}},
    {"type": "RemoveMessage", "content": "", "id": "1"},
    {"id": "msg_1"},
    {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hmm"}]},
    {"role": "model", "parts": [{"functionCall": {"name": "weather"}}]},
    {"role": "user", "parts": [{"functionResponse": {"response": {"text": HALF}}}]},
    {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": HALF}]}]},
    {"role": "user", "name": "Maya", "content": [{"type": "text", "text": ""}, {"type": "image_url"}]},
    {"role": "user", "content": "", "images": ["aGk="]},
    {"role": "user", "name": "Maya", "content": " "},
    {"role": "user", "content": None},
]
_said = st.tuples(
    st.sampled_from(list(SHAPES)),
    st.sampled_from(list(TYPES)),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).filter(str.strip),
)


@seed(14)
@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(_said | st.sampled_from(UNSTORED), max_size=8))
def test_a_conversation_reads_the_same_in_any_shape_and_among_any_noise(items):
    items = [*items, ("chat", "user", "Bye")]
    messages = [item if isinstance(item, dict) else SHAPES[item[0]](*item[1:]) for item in items]
    said = [Turn(*item[1:]) for item in items if isinstance(item, tuple) and item[1] != "system"]
    assert capture.get_extractable_turns(clean_turns(messages, "messages"), {"run_id": "r1"}) == said


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_only_the_persons_words_become_their_memories(api, shape):
    messages = [shape("system", "Be brief"), shape("user", "I am vegan"), shape("assistant", "Noted")]
    added = api.post(ADD, {"messages": messages, "user_id": "alice"})
    assert (api.everything(), added["message"]) == (["I am vegan"], "Memories added: 1.")


@pytest.mark.parametrize(
    ("part", "url"),
    [
        ({"text": None, "inline_data": {"mime_type": "image/png", "data": "__7-"}}, "data:image/png;base64,//7+"),
        ({"type": "image", "base64": "aGk=", "mime_type": "image/png"}, "data:image/png;base64,aGk="),
        ({"type": "image", "url": "https://example.com/cat.png"}, "https://example.com/cat.png"),
        ({"type": "text-plain", "text": "Minutes", "mime_type": "text/plain"}, None),
    ],
)
def test_geminis_and_langchains_attachments_are_read(part, url):
    [turn] = clean_turns({"role": "user", "parts": [part]}, "messages")
    assert (turn.text, turn.attachments) == (None, (url and {"type": "image_url", "image_url": {"url": url}},))


@pytest.mark.usefixtures("any_backend")
def test_turns_that_are_not_stored_do_not_lose_the_add(api):
    api.post(ADD, {"messages": [*UNSTORED, "I am vegan"], "user_id": "alice", "infer": False})
    assert api.listed({"user_id": "alice"}) == ["I am vegan"]


@pytest.mark.usefixtures("any_backend")
@pytest.mark.parametrize("reply", [f"Noted {HALF}", "é" * 40_000], ids=["half", "long"])
def test_a_flaw_in_the_assistants_reply_does_not_lose_the_persons_words(api, reply):
    messages = ["I am vegan", {"role": "assistant", "content": reply}]
    api.post(ADD, {"messages": messages, "user_id": "alice", "async_mode": False})
    assert any("vegan" in text for text in api.listed({"user_id": "alice"}))


@pytest.mark.parametrize(
    ("message", "says"),
    [
        ({"type": "wizard", "content": "Tea"}, "`messages[0].type`"),
        ({"type": "wizard", "text": "Tea"}, "`messages[0].type`"),
        ({"type": "TextMessage", "source": "planner", "content": "Tea"}, "`messages[0].source`"),
        ({"role": "user", "text": "Tea"}, "missing"),
        ({"role": "user", "content": 5}, "must be text"),
        ({"role": "user", "name": "Maya", "content": " "}, "blank"),
        ({"role": "user", "name": ["Maya"], "content": "Tea"}, "`messages[0].name`"),
        ({"role": "assistant", "content": HALF}, "surrogate"),
    ],
)
def test_a_turn_that_would_be_stored_but_cannot_be_is_refused(api, message, says):
    assert says in api.post(ADD, {"messages": [message], "user_id": "alice", "infer": False}, 400)["detail"]


@pytest.mark.usefixtures("any_backend")
def test_two_people_who_say_the_same_in_a_group_are_both_remembered(api):
    messages = [{"role": "user", "name": name, "content": "I am vegan"} for name in ("Maya", "Tom\nLee")]
    api.post(ADD, {"messages": messages, "run_id": "dinner", "infer": False})
    assert api.listed({"run_id": "dinner"}) == ["Maya: I am vegan", "Tom Lee: I am vegan"]


@pytest.mark.usefixtures("any_backend")
def test_each_deduced_memory_is_stored_in_place_of_the_messages(api):
    facts = ["Is vegan", "Keeps bees"]
    added = api.post(ADD, {"messages": "\n".join(facts), "deduced_memories": facts, "infer": False, "user_id": "alice"})
    assert texts(added["results"]) == api.listed({"user_id": "alice"}) == facts


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"infer": True}, "infer: false"),
        ({"deduced_memories": "Tea"}, "a list"),
        ({"deduced_memories": ["Tea", " "]}, "`deduced_memories[1]`"),
    ],
)
def test_deduced_memories_that_cannot_be_stored_are_refused(api, change, says):
    body = {"messages": "Tea", "deduced_memories": ["Tea"], "infer": False, "user_id": "alice"}
    assert says in api.post(ADD, body | change, 400)["detail"]
    assert api.everything() == []
