"""The rules by which a text counts as a repeat of a retracted one, or as a duplicate of another."""

import numpy as np
import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from memadmin.insights.detectors import language, pairs, restatements

# The embedder puts all of these pairs close together, so the tests give both texts one vector.
ONE_VECTOR = np.full(16, 127, dtype=np.int8).tobytes()

CORRECTIONS = [
    ("Takes her insulin at 8 am", "Takes her insulin at 8 pm"),
    ("Works from 8 a.m. to 8 p.m.", "Works from 8 p.m. to 8 a.m."),
    ("Lives in York", "Lives in New York"),
    ("lives in york", "lives in new york"),
    ("Works at Acme", "Works at Acme Labs"),
    ("Notifications are on", "Notifications are off"),
    ("Wants email notifications turned on", "Wants email notifications turned off"),
    ("Budget is $500", "Budget is €500"),
    ("Has $5 and €10", "Has €5 and $10"),
    ("Pronouns are she/her", "Pronouns are they/them"),
    ("Uses she/her pronouns", "Uses he/him pronouns"),
    ("Commutes from A to B", "Commutes from B to A"),
    ("From Paris to Rome", "From Rome to Paris"),
    ("Is flying to Rome", "Is flying from Rome"),
    ("Keeps the freezer at -5", "Keeps the freezer at 5"),
    ("Takes 1.5 mg", "Takes 5.1 mg"),
    ("Is a nurse", "Has a nurse"),
    ("He owes her 40 dollars", "She owes him 40 dollars"),
    ("Quit smoking", "Never smokes"),
    ("Drinks coffee without sugar", "Does not drink coffee without sugar"),
    ("The answer is yes", "The answer is ok"),
    ("Eats red meat", "Rarely eats red meat"),
    ("Is vegan", "Her client is vegan"),
    ("Likes animals", "Likes anime"),
    ("Rating is ★★", "Rating is ★★★★★"),
    ("Likes tea and coffee", "Likes tea or coffee"),
    ("Is allergic to peanuts", "Her dog is allergic to peanuts"),
    ("Takes metformin tablets", "Discontinued taking metformin tablets"),
]
DENIALS = [
    ("Trinkt in Maßen", "Trinkt in Massen"),
    ("Живёт в Москве", "Не живёт в Москве"),
    ("Любит The Beatles", "Не любит The Beatles"),
    ("Habite à Paris", "N'habite plus à Paris"),
    ("Habite à Paris", "Sa soeur habite à Paris"),
    ("Aime le rock and roll", "N'aime plus le rock and roll"),
    ("No, vive en Madrid", "No vive en Madrid"),
    ("Woont in Amsterdam", "Woont niet in Amsterdam"),
    ("Is erg zwanger", "Is nauwelijks erg zwanger"),
    ("Mieszka w Warszawie", "Nie mieszka w Warszawie"),
    ("Bor i Stockholm", "Bor inte i Stockholm"),
    ("Asuu Helsingissä nyt", "Ei asuu Helsingissä nyt"),
    ("Suka minum kopi", "Tidak suka minum kopi"),
    ("Ankara'da oturan biri", "Ankara'da oturan biri değil"),
    ("Thích cà phê", "Không thích cà phê"),
    ("Μένει στην Αθήνα", "Δεν μένει στην Αθήνα"),
    ("يسكن في القاهرة", "لا يسكن في القاهرة"),
    ("גר בתל אביב", "לא גר בתל אביב"),
    ("दिल्ली में रहता है", "दिल्ली में नहीं रहता है"),
    ("커피를 마셔요", "커피를 안 마셔요"),
    ("ชอบกาแฟ", "ไม่ชอบกาแฟ"),
    ("已婚有孩子", "已婚无孩子"),
    ("Живёт в г. Москве", "Живёт в г. Казани"),
]

ENGLISH = "lives likes takes in at to from on off am pm 8 $ € she her they New York A not and is her sister . , ? Dr."
RUSSIAN = "живёт любит не нет в на сестра Москве чай кофе 8 и ,"
FRENCH = "habite aime ne plus à sa soeur Paris le café thé a on me"


def phrases(vocabulary):
    return st.lists(st.sampled_from(vocabulary.split()), min_size=1, max_size=8).map(" ".join)


TEXTS = phrases(ENGLISH) | phrases(f"{ENGLISH} {RUSSIAN}") | st.text(min_size=1, max_size=30)


@st.composite
def edits(draw):
    """A text, and that text with some of its words replaced."""
    before = draw(TEXTS).split(" ")
    start = draw(st.integers(0, len(before)))
    after = [*before[:start], *draw(st.lists(TEXTS, max_size=1)), *before[start + draw(st.integers(0, 2)) :]]
    return " ".join(before), " ".join(after)


def is_held(before, after, written, rival=""):
    return restatements.find_retracted(before, after, rival).is_in(restatements.parse_text(written, "Maya"))


def are_duplicates(one, other):
    return pairs.are_duplicates(pairs.ComparedText(one, ONE_VECTOR), pairs.ComparedText(other, ONE_VECTOR))


def both_ways(texts):
    return [*texts, *((other, one) for one, other in texts)]


@seed(13)
@settings(max_examples=300, deadline=None)
@given(edits())
def test_the_old_wording_is_always_held_and_the_corrected_one_never(edit):
    before, after = edit
    assume(after and before != after)
    assert (is_held(before, after, before), is_held(before, after, after)) == (True, False)


@seed(13)
@settings(max_examples=200, deadline=None)
@given(st.sampled_from([RUSSIAN, FRENCH]).flatmap(lambda words: st.tuples(phrases(words), phrases(words))))
def test_in_another_language_only_the_same_words_are_a_repeat_or_a_duplicate(texts):
    one, more = texts
    for other in (more, f"{more} {one}", f"{one} {more}", f"{one.upper()}."):
        same = language.normalize_words(one) == language.normalize_words(other)
        assert (is_held(one, "", other), are_duplicates(one, other)) == (same, same)


@seed(13)
@settings(max_examples=200, deadline=None)
@given(phrases(ENGLISH), st.sampled_from(["not", "never", "no", "nicht", "не", "niet", "tidak", "不"]), st.data())
def test_no_text_is_a_duplicate_of_itself_with_a_denial_put_in(text, denial, data):
    words = text.split()
    words.insert(data.draw(st.integers(0, len(words) - 1)), denial)
    assert not are_duplicates(text, " ".join(words))


@pytest.mark.parametrize(("one", "other"), [*CORRECTIONS, *DENIALS])
def test_a_small_difference_is_a_correction_and_no_duplicate(one, other):
    assert not are_duplicates(one, other)
    for before, after in both_ways([(one, other)]):
        written = [before, f"{before.lower()}.", after, f"{after.lower()}."]
        assert [is_held(before, after, text) for text in written] == [True, True, False, False]


@pytest.mark.parametrize(("one", "other"), DENIALS)
def test_a_denial_in_another_language_is_no_repeat(one, other):
    assert (is_held(one, "", other), is_held(other, "", one)) == (False, False)


@pytest.mark.parametrize(("one", "other"), both_ways([("Ann", "Anne"), ("Jose", "José"), ("William", "Williams")]))
def test_two_names_with_one_stem_are_two_names(one, other):
    assert not are_duplicates(f"Name is {one}", f"Name is {other}")
    assert [is_held(f"Name is {one}", "", f"My name is {name}") for name in (one, other)] == [True, False]


@pytest.mark.parametrize(
    ("retracted", "other", "is_copy"),
    [
        ("Lives in Austin", "lives in austin.", True),
        ("Lives in Austin", "The user lives in Austin", True),
        ("Lives in Austin", "Maya is based in Austin", True),
        ("Has a dog", "I have a dog", True),
        ("Is vegan", "I'm vegan", True),
        ("Name is Ann", "My name is Ann", True),
        ("Likes tea and lives in Austin", "I live in Austin", True),
        ("Живёт в Москве. Любит шоколад.", "Живёт в Москве", True),
        ("Живёт в Москве", "Живёт в Москве. Любит шоколад.", False),
        ("Lives in Austin", "Lives in Austin and is old", False),
        ("Lives in Austin", "They live in Austin", False),
        ("Lives in Austin", "My customers live in Austin", False),
        ("Lives in Austin", "My customer lives in Austin", False),
        ("Tom has a dog and lives in Austin", "Lives in Austin", False),
        ("Has a sister. She lives in Austin.", "Lives in Austin", False),
        ("Takes insulin at 8", "Takes insulin at 8 am", False),
        ("Has cancer", "Is a Cancer", False),
        ("Has daughters", "Has a daughter", False),
        ("Likes old cars", "Likes cars", False),
        ("Drinks still water", "Drinks water", False),
        ("Works in marketing", "Works in markets", False),
    ],
)
def test_a_copy_says_the_same_and_nothing_else(retracted, other, is_copy):
    assert restatements.is_copy(other, retracted, name="Maya") == is_copy


def test_a_few_more_words_can_still_be_a_duplicate_in_english():
    assert are_duplicates("Collects vinyl records", "Collects vintage vinyl records")


@pytest.mark.parametrize(
    ("before", "after", "written", "held"),
    [
        ("Takes her insulin at 8 am", "Takes her insulin at 8 pm", "I take my insulin at 8 am daily", True),
        ("Takes her insulin at 8 am", "Takes her insulin at 8 pm", "Takes insulin", False),
        ("Lives in York", "Lives in New York", "Maya is based in York", True),
        ("Lives in York", "Lives in New York", "Maya is based in New York", False),
        ("Prefers tea over coffee", "Prefers coffee over tea", "Prefers coffee", False),
        ("Name is mcdonald", "Name is McDonald", "Name is mcdonald", True),
        ("Name is mcdonald", "Name is McDonald", "Name is McDonald.", False),
        ("Живёт в Москве. Любит шоколад.", "Живёт в Казани. Любит шоколад.", "Живёт в Москве", True),
        ("Живёт в Москве. Любит шоколад.", "Живёт в Казани. Любит шоколад.", "Любит шоколад", False),
        ("Sees Dr. Smith", "", "Sees Dr. Jones", False),
        ("Thanks! I live in Austin", "", "Thanks! I like tea", False),
        ("Her sister has a dog and lives in Austin", "", "Lives in Austin", False),
        ("Likes tea. " * 500 + "Lives in Austin", "Likes tea. " * 500 + "Lives in Rome", "Lives in Austin", True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_the_part_that_changed_is_held(before, after, written, held):
    assert is_held(before, after, written) == held


@pytest.mark.parametrize(
    "going",
    [
        "Lives in Denver and is allergic to peanuts",
        "Lives in Denver, allergic to peanuts",
        "Is allergic to peanuts. Lives in Denver.",
    ],
)
def test_losing_a_conflict_retracts_only_the_part_in_conflict(going):
    held = [is_held(going, "", text, rival="Lives in Seattle") for text in (going, "Is allergic to peanuts")]
    assert held == [True, False]
