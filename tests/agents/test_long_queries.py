"""A long query is a whole chat, and its question comes last."""

import pytest

from memadmin.backends.local.endings import last_sentences

ALICE = {"user_id": "alice"}
EARLIER = "Which car should I drive? Is a red Volvo a good car to drive? "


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
    assert last_sentences(f"{before}{end}\n") == end
