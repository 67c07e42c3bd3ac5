import pytest

from memadmin.backends import words
from memadmin.backends.contract import RELEVANT_SCORE
from tests.backends.memories import found, make, put

TEXTS = {
    "Plans to adopt a child": ["adoption", "ADOPTING", "plan"],
    "Zoë runs a café in São Paulo": ["zoe", "CAFE", "sa\u0303o", "ｐａｕｌｏ"],
    "Wohnt in der Hauptstraße": ["HAUPTSTRASSE"],
    "Живёт в Москве": ["МОСКВЕ"],
    "Μένει στην Αθήνα": ["ΑΘΗΝΑ"],
    "İstanbul'da yaşıyor": ["istanbul"],
    "私は東京に住んでいます": ["東京"],
    "对花生过敏": ["花生"],
    "서울에 살고 있어요": ["서울"],
    "ฉันชอบกินข้าวผัด": ["ข้าวผัด"],
    "मुझे चाय पसंद है": ["चाय"],
    "يُحِبُّ القهوة": ["يحب"],
    "גר בְּחֵיפָה": ["בחיפה"],
    "Loves 🍕": ["🍕"],
}


def test_words_match_in_any_script_case_and_spelling(store):
    put(store, *TEXTS)
    wanted = {query: [text] for text, queries in TEXTS.items() for query in queries}
    assert {query: found(store, query, threshold=RELEVANT_SCORE) for query in wanted} == wanted


@pytest.mark.parametrize("query", ['"tea', "tea*", "(tea", "-tea", "^tea$", "%tea_", "tea'; --", "tea\\", "tea OR"])
def test_query_syntax_is_only_text(store, query):
    put(store, "Likes tea", "Owns a bicycle")
    assert found(store, query, threshold=RELEVANT_SCORE) == ["Likes tea"]


@pytest.mark.parametrize("query", ["*", "%", "?!", '""', ".*"])
def test_a_query_with_no_words_matches_nothing(store, query):
    put(store, "Likes tea")
    assert found(store, query, threshold=RELEVANT_SCORE, typing=True) == []


@pytest.mark.parametrize("word", ["adoption", "allergies", "running", "happiness"])
def test_a_word_is_found_at_every_keystroke(store, word):
    put(store, f"Mentioned {word} once", "Owns a bicycle")
    for end in range(3, len(word) + 1):
        assert found(store, word[:end], threshold=RELEVANT_SCORE, typing=True) == [f"Mentioned {word} once"], word[:end]


def test_a_finished_word_is_no_prefix(store):
    put(store, "Works as a teacher")
    assert found(store, "tea", threshold=RELEVANT_SCORE) == []


def test_tags_categories_month_and_content_are_searched(store):
    record = make("Record", tags=["urgent"], categories=["travel"], created_at="2023-06-05")
    put(store, record, make(None, namespace="n", content={"log": "first\nsecond"}), "Other")
    for query in ("urgent", "travel", "June 2023"):
        assert found(store, query, threshold=RELEVANT_SCORE) == ["Record"]
    assert found(store, "second", threshold=RELEVANT_SCORE) == [None]


@pytest.mark.parametrize(
    ("text", "query", "marked"),
    [
        ("Große ADOPTION plans", "adopting", ["ADOPTION"]),
        ("Her adoption", "adoptio", ["adoption"]),
        ("A cafe\u0301 nearby", "café", ["cafe\u0301"]),
        ("私は東京に", "東京", ["東", "東京", "京"]),
    ],
)
def test_spans_point_into_the_text_as_written(text, query, marked):
    assert [text[start:end] for start, end in words.find_spans(text, words.parse_query(query, typing=True))] == marked


def test_the_first_span_is_found_without_reading_all_of_a_long_text(monkeypatch):
    text, terms, stemmed, stem = "tea " + "cake " * 5000 + "tea", words.parse_query("tea"), [], words._stem_words
    assert list(words.find_spans(text, terms)) == [(0, 3), (len(text) - 3, len(text))]
    monkeypatch.setattr(words, "_stem_words", lambda some: stemmed.extend(some) or stem(some))
    assert next(words.find_spans(text, terms)) == (0, 3)
    assert len(stemmed) < 1000
