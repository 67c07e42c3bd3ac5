import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.detectors import examples
from memadmin.insights.detectors import claims, pairs, relearning, sensitive
from memadmin.memories.terms import Terms

WORDS = st.sampled_from(["lives", "in", "Austin", "not", "and", ".", "?", "favorite", "with", "茶", "42", "@", "\n"])
TEXTS = st.text(max_size=40) | st.lists(WORDS, max_size=8).map(" ".join)


@given(TEXTS, TEXTS)
def test_comparing_is_symmetric_and_nothing_conflicts_with_being_repeated(one, other):
    a, b = pairs.Fact(one), pairs.Fact(other)
    assert (pairs.duplicates(a, b), pairs.conflicts(a, b)) == (pairs.duplicates(b, a), pairs.conflicts(b, a))
    assert pairs.duplicates(a, a)


@given(TEXTS)
def test_a_retracted_text_is_always_known_again_and_an_unchanged_one_retracts_nothing(text):
    assert all(error.is_in(claims.claims(text)) for error in relearning.errors(text))
    assert relearning.errors(text, text) == []


@pytest.mark.parametrize("text", [text for label, text in examples("sensitive", 0) if label != "none"])
def test_whatever_is_found_can_be_taken_out(text):
    found = sensitive.find(text, sensitive.DETECTORS)
    assert sensitive.find(Terms(set().union(*found.values())).take_out(text), sensitive.DETECTORS) == {}


def test_no_hard_negative_of_the_tuning_half_is_flagged_as_sensitive():
    texts = [text for label, text in examples("sensitive", 0) if label == "none"]
    assert sensitive.find(texts[:15], sensitive.DETECTORS) == {}


def test_the_libraries_are_not_loaded_until_a_text_needs_them():
    code = "import sys; from memadmin.insights.detectors import sensitive as s; s.find('Likes tea', s.DETECTORS); "
    code += "print({'phonenumbers', 'stdnum', 'detect_secrets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
