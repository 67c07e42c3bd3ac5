import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.agents.extraction.replies import ExtractedFact, MalformedReply, read_facts

ONE = '{"facts": [{"text": " Is vegan ", "messages": [2]}]}'
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 4) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "messages"]), inner),
)


@pytest.mark.parametrize("reply", [ONE, f"Here:\n```json\n{ONE}\n```", f"<think>Is it {{this}}?</think>{ONE}"])
def test_the_object_is_found_among_other_words(reply):
    assert read_facts(reply, 3) == [ExtractedFact("Is vegan", (1,))]


@pytest.mark.parametrize(
    "thinking",
    [
        "<think>%s</think>",
        "%s\n</think>\n",
        "Hm. <thinking>%s</thinking> Here it is: ",
        "<thought>%s</thought>",
        "<reasoning>%s</reasoning>",
        "<seed:think>%s</seed:think>",
        "[THINK]%s[/THINK]",
        "◁think▷%s◁/think▷",
        "<think>No.</think><think>%s</think>",
        "Here is my thought process: %s Here is my response:",
        "<|channel|>analysis<|message|>%s<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
def test_a_draft_in_the_thinking_is_passed_over(thinking):
    assert read_facts(thinking % '{"facts": ["Has asthma"]}' + ONE, 3) == [ExtractedFact("Is vegan", (1,))]


def test_a_fact_may_mention_a_tag():
    assert read_facts('<think>Hm</think>{"facts": ["Types </think>, ]"]}', 1) == [
        ExtractedFact("Types </think>, ]", (0,))
    ]


@pytest.mark.parametrize(
    "reply",
    [
        '[{"text": "Is vegan", "messages": [2]}]',
        '{"Memories": [{"fact": "Is vegan", "source": "message 2"}]}',
        '{"text": "Is vegan", "messages": 2}',
        '{"facts": [{"text": "Is vegan", "messages": [2,],},],}',
        "{'facts': [{'text': 'Is vegan', 'messages': [2]}]}",
        f"From message [2]: {ONE} I left out {{the rest}}.",
        f"{ONE}\n{ONE}",
        '{"memory": [{"id": "0", "text": "Is vegan", "messages": [2]}]}',
        '{"memory": "Is vegan", "messages": [2]}',
        '{"facts": {"text": "Is vegan", "messages": [2]}}',
        f'{{"results": {ONE}}}',
    ],
)
def test_a_near_miss_is_read(reply):
    assert read_facts(reply, 3) == [ExtractedFact("Is vegan", (1,))]


@pytest.mark.parametrize("reply", ['From message [1]:\n```JSON\n["Is vegan"]\n```', '{"fact": "Is vegan"}'])
def test_a_near_miss_with_no_sources_is_read(reply):
    assert read_facts(reply, 1) == [ExtractedFact("Is vegan", (0,))]


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>Perhaps {ONE}",
        f"<think>Perhaps {ONE}</think>",
        f"<|channel|>analysis<|message|>{ONE}",
        f'Perhaps {ONE}, or rather {{"facts": []}}',
        '{"facts": [{"text": "Is vegan", "messages": [1]}, {"text": "Has',
        '[{"number": 1, "role": "user", "text": "I have asthma"}]',
        '{"message": "I cannot help with that."}',
        "See [1].",
        'I left out ["asthma"].',
        f"Here is my thought process: {ONE}",
    ],
)
def test_a_draft_a_part_or_an_echo_is_never_taken_for_the_answer(reply):
    with pytest.raises(MalformedReply):
        read_facts(reply, 2)


@pytest.mark.parametrize("fact", ["Is vegan", {"text": "Is vegan"}, {"text": "Is vegan", "messages": [0, 9]}])
def test_a_fact_that_cites_nothing_real_comes_from_all_the_messages(fact):
    assert read_facts(json.dumps({"facts": [fact]}), 2) == [ExtractedFact("Is vegan", (0, 1))]


@pytest.mark.parametrize("reply", [None, "", "{}", ONE[:-2], '{"facts": "no"}', '{"facts": ["Fine", {"text": " "}]}'])
def test_anything_else_is_malformed(reply):
    with pytest.raises(MalformedReply):
        read_facts(reply, 2)


@given(st.text() | JSON.map(lambda facts: json.dumps({"facts": facts})))
def test_any_reply_is_malformed_or_gives_facts_with_real_sources(reply):
    with suppress(MalformedReply):
        for fact in read_facts(reply, 3):
            assert fact.text.strip()
            assert set() < set(fact.sources) <= {0, 1, 2}
