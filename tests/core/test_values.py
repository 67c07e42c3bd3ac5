from functools import reduce

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from memadmin.core import limits, validation
from memadmin.core.errors import Invalid, TooLarge


def nested(levels):
    return reduce(lambda inner, _: {"k": inner}, range(levels), 1)


@pytest.mark.parametrize(
    ("value", "cleaned"), [(" Alice\n", "Alice"), (42, "42"), ("a*", "a*"), ("é" * 255, "é" * 255)]
)
def test_an_id_is_trimmed_and_otherwise_kept(value, cleaned):
    assert validation.clean_id(value, "user_id") == cleaned


@pytest.mark.parametrize("value", ["", " \n", "*", " * ", None, True, 1.5, ["a"], "a\0", "\ud800", "x" * 256])
def test_what_is_nobodys_id_is_refused(value):
    with pytest.raises(Invalid) as refused:
        validation.clean_id(value, "user_id")
    assert refused.value.field == "user_id"


def is_an_id(text):
    has_surrogate = any("\ud800" <= character <= "\udfff" for character in text)
    return text not in ("", "*") and len(text) <= limits.ID_LENGTH and "\0" not in text and not has_surrogate


@given(st.text(st.characters()))
@example(" alice ")
@example("\udc00")
def test_text_is_refused_only_if_it_is_no_id_and_otherwise_cleans_to_itself(text):
    if not is_an_id(text.strip()):
        with pytest.raises(Invalid):
            validation.clean_id(text, "id")
        return
    cleaned = validation.clean_id(text, "id")
    assert cleaned == text.strip()
    assert validation.clean_id(cleaned.encode().decode(), "id") == cleaned


def test_the_limit_on_text_counts_bytes():
    text = "é" * (limits.TEXT_BYTES // 2)
    assert validation.clean_text(text, "memory") == text
    with pytest.raises(TooLarge, match="64 KiB"):
        validation.clean_text(text + ".", "memory")


def test_labels_lose_their_repeats_and_keep_their_order():
    assert validation.clean_labels([" b", "a", "b", "B", 1], "tags") == ("b", "a", "B", "1")


def test_json_may_be_as_deep_as_the_limit():
    assert validation.clean_object(nested(limits.JSON_DEPTH), "metadata") == nested(limits.JSON_DEPTH)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (nested(limits.JSON_DEPTH + 1), "20 levels"),
        ({"k": "x" * limits.JSON_BYTES}, "256 KiB"),
        ({"k": [float("inf")]}, "infinite"),
        ({"k\0": 1}, "NUL"),
        ({"k": ["\udc00"]}, "surrogate"),
        ([], "object"),
    ],
)
def test_json_that_cannot_be_stored_is_refused(value, named):
    with pytest.raises(Invalid, match=named):
        validation.clean_object(value, "metadata")


@pytest.mark.parametrize("text", ['{"secret": ', "[" * 100_000, b'"secret\xff"', "9" * 5000], ids=range(4))
def test_bad_json_is_refused_without_being_quoted(text):
    with pytest.raises(Invalid, match="The body") as refused:
        validation.load_json(text, "The body")
    assert "secret" not in str(refused.value)
