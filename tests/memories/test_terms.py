import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.memories.terms import BLANK, Terms, mark, marked_in


@pytest.mark.parametrize(
    ("term", "text", "left"),
    [
        ("Ana", "ANA ate a banana", f"{BLANK} ate a banana"),
        ("Ana Núñez", "Ask ana\n NÚÑEZ's aunt", f"Ask {BLANK}'s aunt"),
        ("a+b@example.com", "<a+b@example.com>", f"<{BLANK}>"),
        ("田中", "私は田中さんです", f"私は{BLANK}さんです"),
        ("redacted", f"{BLANK} or redacted", f"{BLANK} or {BLANK}"),
        ("5550100", {"5550100": [5550100, 7, None]}, {BLANK: [BLANK, 7, None]}),
    ],
)
def test_a_term_is_taken_out_as_a_whole_word_in_any_case(term, text, left):
    assert Terms([term]).take_out(text) == left


@given(st.text(min_size=1, max_size=8).filter(str.strip), st.text(max_size=20))
def test_what_was_taken_out_is_found_again_by_its_mark_alone(term, around):
    terms, text = Terms([term]), f"{around} {term} {around}"
    terms.take_out(text)

    assert terms.taken
    assert terms.taken <= marked_in(text, map(mark, terms.taken))


def test_the_quick_look_misses_no_letter_that_the_pattern_takes_for_another():
    cased = "".join(each for each in map(chr, range(0x1F000)) if each.lower() != each.upper())
    for letter in cased:
        assert all(map(Terms([letter]).may_be_in, re.findall(letter, cased, re.IGNORECASE)))
