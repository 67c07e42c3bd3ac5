import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.backends.rows import CLEANERS, from_row, to_row
from memadmin.core.errors import Invalid
from tests.backends import strategies
from tests.backends.memories import PROJECT, make


@given(strategies.memories)
def test_a_memory_survives_being_written_as_json(memory):
    assert from_row(PROJECT, json.loads(json.dumps(to_row(memory)))) == memory


@given(strategies.json_values | st.text() | st.floats())
def test_any_value_in_any_field_is_refused_or_survives(value):
    for name in CLEANERS:
        memory = None
        with suppress(Invalid):
            memory = make(**{"namespace": "n", name: value})
        assert memory is None or from_row(PROJECT, json.loads(json.dumps(to_row(memory)))) == memory


def test_a_record_gets_its_defaults():
    row = to_row(make(None, namespace=" n ", created_at="2025-01-01T00:00:00.0019Z"))
    assert (row["namespace"], row["class"], row["kind"], row["version"]) == ("n", "episodic", "event", 1)
    assert (row["content"], row["observed_at"]) == ({}, 1735689600001)


def test_a_memory_is_not_created_after_it_was_updated():
    memory = make(created_at=None, updated_at="2020-01-01")
    assert memory.created_at == memory.updated_at


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ({"memory": None}, "`memory`"),
        ({"user_id": None}, "owner"),
        ({"user_id": " * "}, "`user_id`"),
        ({"subject": "bob"}, "`subject`"),
        ({"class": "dream"}, "`class`"),
        ({"tags": "one"}, "`tags`"),
        ({"version": 0}, "`version`"),
        ({"embedding": [True]}, "`embedding`"),
        ({"colour": "red"}, "`colour`"),
    ],
)
def test_a_bad_row_is_refused_by_name(row, named):
    with pytest.raises(Invalid, match=named):
        make(**row)
