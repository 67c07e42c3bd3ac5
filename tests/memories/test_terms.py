import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.memories.terms import BLANK, Marked, Terms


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
    marked = Marked(terms.marks)
    assert marked.occur_in(text)
    assert Terms(marked.found).take_out(text) == terms.take_out(text)


@pytest.mark.parametrize(
    "typed",
    [
        "4242424242424242",
        "4242.4242.4242.4242",
        "4242 - 4242 - 4242 - 4242",
        "42 42/4242_4242,42\n42",
        "4242\u200b4242\u00a04242\u20134242",
        "\uff14\uff12" * 8,
        "\u0664\u0662" * 8,
    ],
)
def test_a_number_is_found_however_it_is_grouped_also_by_its_marks(typed):
    terms, text = Terms(["4242 4242 4242 4242"]), f"card{typed}, 12/29"
    marked = Marked(terms.marks)

    assert terms.take_out(text) == f"card{BLANK}, 12/29"
    assert marked.occur_in(text)
    assert Terms(marked.found).take_out(text) == f"card{BLANK}, 12/29"


def test_an_iban_is_found_in_any_case_and_grouping():
    assert Terms(["GB82 WEST 1234 5698 7654 32"]).take_out("gb82.west.12345698765432!") == f"{BLANK}!"


@pytest.mark.parametrize("text", ["955501001", "555 and 0100", "555     0100", "555 0101"])
def test_a_number_is_not_found_in_a_longer_or_another_one(text):
    assert Terms(["555-0100"]).take_out(text) == text


def test_the_quick_look_misses_no_letter_that_the_pattern_takes_for_another():
    cased = "".join(each for each in map(chr, range(0x1F000)) if each.lower() != each.upper())
    for letter in cased:
        assert all(map(Terms([letter]).may_be_in, re.findall(letter, cased, re.IGNORECASE)))
