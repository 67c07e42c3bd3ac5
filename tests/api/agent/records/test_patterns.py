import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memadmin.agents.profiles.signal_capture import matches_pattern


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("bt.*", ["bt.tick", "bt.node.enter"], ["bt", "btx.a", "BT.tick"]),
        ("ai.*.result", ["ai.tool.result"], ["ai.a.b.result", "ai.result"]),
        ("*", ["tick"], ["bt.tick"]),
        ("*.node.*", ["bt.node.a.b"], ["a.b.node.c"]),
        ("a?[b]+", ["a?[b]+"], ["axb"]),
        ("ab*ba", ["abba"], ["aba"]),
        ("*a" * 100 + "b", ["a" * 200 + "b"], ["a" * 250]),
    ],
)
def test_patterns(pattern, yes, no):
    assert [each for each in yes + no if matches_pattern(pattern, each)] == yes


@settings(max_examples=400)
@given(st.text("ab.*", max_size=7), st.text("ab.", max_size=7), st.data())
def test_a_pattern_means_its_regular_expression(pattern, other, data):
    deep = pattern.endswith(".*")
    expression = re.escape(pattern[:-1] if deep else pattern).replace(r"\*", "[^.]*") + (".*" if deep else "")
    filled = re.sub(r"\*", lambda _: data.draw(st.text("ab.", max_size=2)), pattern)
    for signal_type in (other, filled):
        assert matches_pattern(pattern, signal_type) == bool(re.fullmatch(expression, signal_type))


@given(st.text(), st.text())
def test_without_a_star_only_the_same_type_matches(pattern, other):
    pattern = pattern.replace("*", "")
    assert matches_pattern(pattern, pattern)
    assert matches_pattern(pattern, other) == (pattern == other)
