import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.backends.serialization import CLEANERS, from_row, to_row
from memadmin.core.errors import Invalid
from tests.backends import strategies
from tests.backends.memories import PROJECT, make

ORDINARY_VALUES = {
    **dict.fromkeys(("id", "memory", "user_id", "agent_id", "run_id", "app_id"), "bob"),
    **dict.fromkeys(("namespace", "kind", "source"), "notes"),
    "categories": ["a", "b"],
    "tags": ["a", "b"],
    "metadata": {"k": [1, None]},
    "content": {"k": [1, None]},
    **dict.fromkeys(("created_at", "updated_at"), "2025-04-01T09:30:00Z"),
    **dict.fromkeys(("observed_at", "expires_at"), 1743429900000),
    "subject": "alice",
    "expiration_date": "2030-01-01",
    "immutable": True,
    "class": "semantic",
    "embedding": [0.5, 1.0],
    "version": 2,
    "lifecycle_state": "merged",
    "replaced_by": "newer",
}


def read_back(memory):
    return from_row(PROJECT, json.loads(json.dumps(to_row(memory))))


def is_storable_json(value):
    """Only the plain text and the floats that are drawn below can hold a NUL, or be infinite."""
    if isinstance(value, float):
        return math.isfinite(value)
    return not (isinstance(value, str) and "\0" in value)


@given(strategies.memories)
def test_a_memory_survives_being_written_as_json(memory):
    assert read_back(memory) == memory


@pytest.mark.parametrize("name", CLEANERS)
def test_each_field_keeps_an_ordinary_value(name):
    memory = make(**{name: ORDINARY_VALUES[name]})
    assert to_row(memory)[name] == ORDINARY_VALUES[name]
    assert read_back(memory) == memory


@given(strategies.json_values | st.text() | st.floats())
def test_any_value_in_any_field_is_refused_or_survives(value):
    accepted = set()
    for name in CLEANERS:
        try:
            memory = make(**{"namespace": "n", name: value})
        except Invalid:
            continue
        accepted.add(name)
        assert read_back(memory) == memory
    assert ("content" in accepted) == is_storable_json(value)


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
