import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.backends.contract import RELEVANT_SCORE
from memadmin.backends.inference.passages import split_passages
from memadmin.backends.local import search
from tests.backends.memories import found, put

PEANUTS = "I'm allergic to peanuts."
FACTS = ["Lives in Austin", "Works as a nurse", "Plays the cello"]
PASTED = " ".join(f"The invoice for quarter {n} lists the server costs that finance approved." for n in range(30))


@pytest.mark.parametrize("text", [f"{PASTED} {PEANUTS}", f"{PASTED} {PEANUTS} {PASTED}"], ids=["last", "middle"])
@pytest.mark.parametrize("small_scope", [2000, 2], ids=["scanned", "shortlisted"])
def test_one_sentence_of_a_long_memory_is_found_by_meaning(model, store, monkeypatch, text, small_scope):
    monkeypatch.setattr(search, "SMALL_SCOPE", small_scope)
    put(store, text, *FACTS)
    assert found(store, "dietary restrictions", threshold=RELEVANT_SCORE) == [text]


@pytest.mark.parametrize("frame", ["{pasted} {question}", "{question} {pasted}", "{pasted} {question} {pasted}"])
def test_a_question_is_read_wherever_it_stands_in_a_long_query(model, store, frame):
    put(store, PEANUTS, *FACTS)
    query = frame.format(pasted=PASTED, question="Which foods must I avoid?")
    assert found(store, query, threshold=RELEVANT_SCORE)[:1] == [PEANUTS]


@given(st.lists(st.sampled_from(["word ", "Stop. ", "。", "漢" * 90, "\n", "x" * 500, " "])), st.integers(1, 96))
def test_passages_hold_every_character_and_fit_the_model(pieces, about):
    text = "".join(pieces)
    passages = split_passages(text, about=about)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(len(passage.encode()) <= 900 for passage in passages)
