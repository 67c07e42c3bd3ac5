import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import And, Condition, Field, Not, Op, Or, build_expired_filter, equals
from memadmin.backends.local.sql import compile_to_sql, is_plain
from memadmin.core import limits
from memadmin.core.db.sql import fetch_rows
from tests.backends import strategies
from tests.backends.memories import found, listed, make, put

PLAIN_FILTERS = strategies.filters.filter(is_plain)


def assert_agrees(store, memories, filters):
    with transaction.atomic():
        stored = put(store, *memories)
        for where in [*filters, *map(Not, filters)]:
            expected = {each.key for each in stored if matches(where, each)}
            assert {key for _, key in store.keys(where)} == expected, where
            if is_plain(where):
                params = []
                sql = f"SELECT key FROM local_row WHERE {compile_to_sql(where, params)}"
                assert {key for (key,) in fetch_rows(sql, params)} == expected, where
        transaction.set_rollback(True)


@settings(suppress_health_check=list(HealthCheck), max_examples=40)
@given(st.lists(strategies.memories, min_size=5, max_size=5), st.lists(strategies.filters, min_size=5, max_size=5))
def test_sql_agrees_with_matching_on_random_trees(store, memories, filters):
    assert_agrees(store, memories, filters)


@settings(suppress_health_check=list(HealthCheck), max_examples=25)
@given(st.lists(strategies.memories, min_size=5, max_size=5), st.lists(PLAIN_FILTERS, min_size=5, max_size=5))
def test_plain_sql_agrees_with_matching_on_random_trees(store, memories, filters):
    assert_agrees(store, memories, filters)


def test_sql_agrees_with_matching_on_every_pairing_of_json_types(store):
    values = [None, True, False, 0, 1, 1.0, 2.5, 10**400, "", "1", "true", "null", "é", "É", "[1]", [], {}, {"a": 1}]
    values += [[1], ["1"], ["É", None], [[1]], [True]]
    filters = [
        Condition(Field.METADATA, op, (value,) if op is Op.IN else value, "k")
        for op in (Op.IN, Op.GT, Op.LTE, Op.CONTAINS, Op.ICONTAINS)
        for value in values
    ]
    assert_agrees(store, [make(), *(make(metadata={"k": value}) for value in values)], filters)


@pytest.mark.parametrize(("outer", "inner"), [(And, Or), (Or, And)])
def test_the_deepest_and_widest_filter_runs(store, outer, inner):
    stored = put(store, make("One", metadata={"k": ["a0"]}), make("Two", metadata={"k": "b"}))
    width = limits.FILTER_CONDITIONS // limits.FILTER_DEPTH
    where = Not(Condition(Field.METADATA, Op.CONTAINS, "b", "k"))
    for _ in range(limits.FILTER_DEPTH):  # One level of Mem0's grammar, {"k": …, "NOT": […]}, is up to three nodes.
        first, *beside = (Not(Condition(Field.METADATA, Op.CONTAINS, f"a{n}", "k")) for n in range(width))
        where = outer((first, Not(inner((*beside, where)))))
    where = And((equals(Field.USER_ID, "alice"), And((Not(build_expired_filter()), where))))  # As the services wrap it.
    expected = {memory.text for memory in stored if matches(where, memory)}
    assert listed(store, where) == set(found(store, "one", where)) == expected
    assert store.count(where).value == len(expected)


def test_the_deepest_plain_filter_runs(store):
    put(store, make("One", run_id="a"), make("Two", run_id="b"))
    where = equals(Field.RUN_ID, "a")
    for level in range(limits.FILTER_DEPTH):
        beside = [Not(equals(Field.RUN_ID, "c"))] if level < 8 else []
        where = And((*beside, Not(Or((where,)))))
    where = And((equals(Field.USER_ID, "alice"), And((Not(build_expired_filter()), where))))
    assert is_plain(where)
    assert set(found(store, "one two", where)) == listed(store, where) != set()


@pytest.mark.parametrize("field", [Field.USER_ID, Field.TAGS, Field.METADATA])
def test_a_filter_with_the_most_values_runs(store, field):
    put(store, make("Yes", user_id="9999", tags=["9999"], metadata={"k": "9999"}), "No")
    where = Condition(field, Op.IN, tuple(map(str, range(limits.FILTER_VALUES))), "k")
    assert listed(store, And((where, where))) == {"Yes"}  # Keeping people apart says their ids twice.
