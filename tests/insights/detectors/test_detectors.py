import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.detectors import examples
from memadmin.insights.detectors import pairs, restatements, sensitive
from memadmin.memories.terms import Terms

WORDS = st.sampled_from(["lives", "in", "Austin", "not", "and", ".", "?", "favorite", "with", "茶", "42", "@", "\n"])
TEXTS = st.text(max_size=40) | st.lists(WORDS, max_size=8).map(" ".join)


@given(TEXTS, TEXTS)
def test_comparing_is_symmetric_and_nothing_conflicts_with_being_repeated(one, other):
    a, b = pairs.ComparedText(one), pairs.ComparedText(other)
    assert (pairs.are_duplicates(a, b), pairs.are_in_conflict(a, b)) == (
        pairs.are_duplicates(b, a),
        pairs.are_in_conflict(b, a),
    )
    assert pairs.are_duplicates(a, a)


@given(TEXTS.filter(bool))
def test_a_retracted_text_is_always_known_again_and_an_unchanged_one_retracts_nothing(text):
    assert restatements.find_retracted(text).is_in(restatements.parse_text(text))
    unchanged = restatements.find_retracted(text, text)
    assert (unchanged.wordings, unchanged.errors) == (frozenset(), [])


def test_whatever_is_found_can_be_taken_out():
    texts = [text for _, text in examples("sensitive", "tuning")]
    found = sensitive.find_sensitive_data(texts, sensitive.DETECTORS)
    assert found.keys() == sensitive.DETECTORS.keys()
    assert sensitive.find_sensitive_data(Terms(set().union(*found.values())).redact(texts), sensitive.DETECTORS) == {}


@pytest.mark.parametrize(
    ("one", "other", "conflict"),
    [
        ("Lives in Austin, Texas, and flies out of AUS", "Moved to Denver in March", True),
        ("Lives in New York", "Lives in New Orleans", True),
        ("Is 34 years old", "Is 41 years old", True),
        ("Has two cats", "Has 2 cats", False),
        ("Lives in Austin", "Lives in Austin, Texas", False),
        ("Lives in Austin", "Lives in a small flat", False),
        ("Lives in Austin", "Her sister lives in Boston", False),
        ("Is working on a novel", "Is working on a shed", False),
    ],
)
def test_a_conflict_gives_one_slot_two_values(one, other, conflict):
    assert (
        list(pairs.find_pairs([pairs.ComparedText(one), pairs.ComparedText(other)], [1]))
        == [(pairs.CONFLICT, 0, 1)] * conflict
    )


@pytest.mark.parametrize("gap", [" ", "-", ".", "/", "\u00a0"])
def test_a_card_number_is_found_however_it_is_grouped(gap):
    card = gap.join(["4242"] * 4)
    assert sensitive.find_sensitive_data(f"The card is {card}.", ["card"]) == {"card": {card}}


def test_no_hard_negative_of_the_tuning_set_is_flagged_as_sensitive():
    texts = [text for label, text in examples("sensitive", "tuning") if label == "none"]
    assert sensitive.find_sensitive_data(texts, sensitive.DETECTORS) == {}


@pytest.mark.slow
def test_the_libraries_are_not_loaded_until_a_text_needs_them():
    code = "import sys; from memadmin.insights.detectors import sensitive as s; "
    code += "s.find_sensitive_data('Likes tea', s.DETECTORS); "
    code += "print({'phonenumbers', 'stdnum', 'detect_secrets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Knows C++", "Knows C#"),
        ("Blood type is A+", "Blood type is A-"),
        ("Blood type is A", "Blood type is B"),
        ("Wears size M", "Wears size S"),
        ("Takes vitamin D", "Takes vitamin A."),
    ],
)
def test_a_sign_or_a_single_letter_tells_two_facts_apart(one, other):
    assert not pairs.are_duplicates(pairs.ComparedText(one), pairs.ComparedText(other))
    retracted = restatements.find_retracted(one)
    assert (retracted.is_in(restatements.parse_text(one.lower())), retracted.is_in(restatements.parse_text(other))) == (
        True,
        False,
    )
