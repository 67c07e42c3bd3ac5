"""A long query is a whole chat whose question comes last, or one message whose subject comes first."""

import pytest

from memadmin.backends.local import search
from memadmin.backends.local.queries import find_last_sentences, is_chat

ALICE = {"user_id": "alice"}
EARLIER = "Which car should I drive? Is a red Volvo a good car to drive? "
RULES = " Keep the answer short, and use no bullet points. If unsure, say so rather than guessing."


def best(api, query):
    [hit] = api.post("/v3/memories/search/", {"query": query, "filters": ALICE, "top_k": 1})["results"]
    return hit["memory"]


@pytest.fixture
def facts(api):
    return lambda: [api.add(text, **ALICE) for text in ("Plays the cello", "Drives a red Volvo", "Has a dog")]


@pytest.mark.parametrize("turns", [7, 100, 2000])
def test_a_chat_is_searched_by_the_meaning_of_its_last_question(model, api, facts, turns):
    facts()
    assert best(api, EARLIER * turns + "Which musical instrument is mine?") == "Plays the cello"


@pytest.mark.parametrize("rules", [5, 20, 100])
@pytest.mark.parametrize("closing", ["", " Can you help me with that?"])
def test_a_subject_at_the_start_is_found(model, api, facts, rules, closing):
    facts()
    query = "Which musical instrument do I play?" + RULES * rules + closing
    assert best(api, query) == "Plays the cello"
    assert api.found(query, ALICE, threshold=0.3) == ["Plays the cello"]


@pytest.mark.parametrize("turns", [100, 2000])
def test_a_chat_need_not_end_with_a_question(model, api, facts, turns):
    facts()
    assert best(api, EARLIER * turns + "Tell me about my cello.") == "Plays the cello"


@pytest.mark.parametrize("small_scope", [1, 2000])
def test_both_ends_of_a_query_find_their_memories(api, facts, monkeypatch, small_scope):
    monkeypatch.setattr(search, "SMALL_SCOPE", small_scope)
    facts()
    assert api.found(EARLIER * 7 + "Where is my cello?", ALICE, top_k=2) == ["Drives a red Volvo", "Plays the cello"]


def test_without_a_model_the_first_words_count(api, facts):
    facts()
    assert best(api, "Where is my cello?" + RULES * 10) == "Plays the cello"


def test_without_a_model_the_last_words_count(api, facts):
    facts()
    assert best(api, EARLIER * 100 + "Where is my cello?") == "Plays the cello"


@pytest.mark.parametrize("turns", [100, 2000])
def test_a_recall_is_searched_by_its_end(api, turns):
    for text in ("Plays the cello", "Drives a red Volvo"):
        api.post("/agent/v1/remember/", {"namespace": "notes", "text": text})
    query = EARLIER * turns + "Where is my cello?"
    answer = api.post("/agent/v1/recall/", {"namespace": "notes", "query": query, "limit": 1})
    assert [record["text"] for record in answer["memory_results"]] == ["Plays the cello"]


@pytest.mark.parametrize(
    ("before", "end"),
    [
        ("user: hello\n", "user: what is my job"),
        ("It rained. ", "I am cooking for Sam. Any ideas?"),
        ("今日は雨です。", "私の仕事は何ですか。"),
        ("x" * 500, "y" * 400),
    ],
)
def test_the_end_is_the_fewest_sentences_that_say_something(before, end):
    assert find_last_sentences(f"{before}{end}\n") == end


@pytest.mark.parametrize(
    ("end", "leads"),
    [
        ("Where is my cello?", True),
        ("私の仕事は何ですか\uff1f", True),
        ("Can you help me with that?", False),
        ("", False),
    ],
)
def test_the_end_of_a_message_leads_only_if_it_asks_something_itself(end, leads):
    assert is_chat(f"Which car is mine?{RULES * 5} {end}") is leads
