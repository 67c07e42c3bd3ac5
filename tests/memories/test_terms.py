import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.memories.terms import REDACTED, HashedTerms, Terms


@pytest.mark.parametrize(
    ("term", "text", "left"),
    [
        ("Ana", "ANA ate a banana", f"{REDACTED} ate a banana"),
        ("Ana Núñez", "Ask ana\n NÚÑEZ's aunt", f"Ask {REDACTED}'s aunt"),
        ("a+b@example.com", "<a+b@example.com>", f"<{REDACTED}>"),
        ("田中", "私は田中さんです", f"私は{REDACTED}さんです"),
        ("redacted", f"{REDACTED} or redacted", f"{REDACTED} or {REDACTED}"),
        ("5550100", {"5550100": [5550100, 7, None]}, {REDACTED: [REDACTED, 7, None]}),
    ],
)
def test_a_term_is_taken_out_as_a_whole_word_in_any_case(term, text, left):
    assert Terms([term]).redact(text) == left


@given(st.text(min_size=1, max_size=8).filter(str.strip), st.text(max_size=20))
def test_what_was_taken_out_is_found_again_by_its_mark_alone(term, around):
    terms, text = Terms([term]), f"{around} {term} {around}"
    terms.redact(text)

    assert terms.taken
    marked = HashedTerms(terms.marks)
    assert marked.occur_in(text)
    assert Terms(marked.found).redact(text) == terms.redact(text)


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
    marked = HashedTerms(terms.marks)

    assert terms.redact(text) == f"card{REDACTED}, 12/29"
    assert marked.occur_in(text)
    assert Terms(marked.found).redact(text) == f"card{REDACTED}, 12/29"


def test_an_iban_is_found_in_any_case_and_grouping():
    assert Terms(["GB82 WEST 1234 5698 7654 32"]).redact("gb82.west.12345698765432!") == f"{REDACTED}!"


@pytest.mark.parametrize("text", ["955501001", "555 and 0100", "555     0100", "555 0101"])
def test_a_number_is_not_found_in_a_longer_or_another_one(text):
    assert Terms(["555-0100"]).redact(text) == text


def test_the_quick_look_misses_no_letter_that_the_pattern_takes_for_another():
    cased = "".join(each for each in map(chr, range(0x1F000)) if each.lower() != each.upper())
    for letter in cased:
        assert all(map(Terms([letter]).may_be_in, re.findall(letter, cased, re.IGNORECASE)))
