import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memadmin.backends.serialization import CLEANERS, to_row
from memadmin.core import limits
from memadmin.core.errors import Invalid, Problem, TooLarge
from memadmin.memories.transfer import json_files, row_fields
from memadmin.tenants.models import Tenant

PROJECT = Tenant(pk=2, path="acme/bot", parent=Tenant(pk=1, path="acme"))
texts = st.text(max_size=8) | st.sampled_from(["a\u2028b\x85", "\r\n", "2025-03-31", "1e999", "true", "working", "*"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
hostile = json_values | st.sampled_from([float("nan"), float("inf"), 10**400, "\ud800", "\0", "9" * 5000, "²"])


def read(text):
    return list(json_files.read_lines(io.StringIO(text, newline=None)))


@given(st.lists(st.dictionaries(texts, json_values, max_size=3), max_size=4), st.sampled_from(["\n", "\r\n"]))
def test_what_is_written_is_read_back_one_row_a_line(rows, ending):
    text = "".join(json_files.write_lines(rows))
    assert len(text.splitlines()) == len(rows)
    assert read(text.replace("\n", ending)) == list(enumerate(rows, start=1))


@given(st.text(alphabet='{}[]",:\\ 1eaN-\t\u2028\0', max_size=20))
def test_a_damaged_line_never_costs_its_neighbours(junk):
    lines = read(f'{{"a": 1}}\n{junk}\n{{"b": 2}}')
    assert (lines[0], lines[-1], len(lines)) == ((1, {"a": 1}), (3, {"b": 2}), 3 if junk.strip() else 2)


@pytest.mark.parametrize("field", [*CLEANERS, "stray"])
@given(value=hostile)
@pytest.mark.sweep
def test_any_value_is_refused_by_name_or_survives_a_round_trip(field, value):
    [(_, raw)] = read(json.dumps({"memory": "Likes tea", "user_id": "alice", field: value}))
    try:
        memory = row_fields.parse_row(PROJECT, raw).memory
    except Problem as problem:
        assert ("metadata" if field == "stray" else field) in str(problem)  # noqa: PT017
    else:
        [(_, again)] = read("".join(json_files.write_lines([to_row(memory)])))
        assert row_fields.parse_row(PROJECT, again).memory == memory


@pytest.mark.parametrize("line", ["[" * 100_000, "1" * 10_000, '{"memory": "a", "memory": "b"}'], ids=len)
def test_a_line_that_cannot_be_read_in_one_way_is_a_bad_row(line):
    [(_, problem)] = read(line)
    assert isinstance(problem, Invalid)


def test_a_line_past_the_limit_is_refused_without_reading_on():
    file = io.StringIO("x" * 2 * limits.BODY_BYTES)
    with pytest.raises(TooLarge, match=r"Line 1 .* 5 MiB"):
        list(json_files.read_lines(file))
    assert file.tell() == limits.BODY_BYTES + 1
