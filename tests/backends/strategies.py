"""Random memories and filters, drawn from few enough values that they often meet."""

from datetime import UTC, date, datetime

from hypothesis import strategies as st

from memadmin.backends.filter_evaluation import RANGE_OPERATORS
from memadmin.backends.filters import And, Condition, Field, Not, Op, Or
from tests.backends.memories import make

labels = st.sampled_from(
    ["a", "A", "ab", "1", "1.0", "true", "null", "é", "É", "ß", "İ", "東京", "😀", "%", "_", ".*", "\\"]
)
texts = labels | st.sampled_from(["", " a", "a\nb", "[1]", '"a"', "\uffff"])
numbers = st.sampled_from([0, -0.0, 1, 1.0, -1, 2.5, 2**53 + 1, 2**63, 10**400, 1e308, 5e-324])
keys = st.sampled_from(["k", "K", "category", "", "0", "a.b", "a__b", 'q"', "$[0]", "ключ"])
json_values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=4,
)
moments = st.sampled_from(
    [
        datetime(1000, 1, 1, tzinfo=UTC),
        datetime(2025, 3, 14, tzinfo=UTC),
        datetime(2025, 3, 14, 0, 0, 0, 1000, tzinfo=UTC),
        datetime(9999, 12, 31, 23, 59, 59, 999000, tzinfo=UTC),
    ]
)
days = st.sampled_from([date(1000, 1, 1), date(2025, 3, 14), date(9999, 12, 31)])

memories = st.builds(
    make,
    labels,
    run_id=labels,
    created_at=moments,
    categories=st.lists(labels, max_size=2),
    tags=st.lists(labels, max_size=2),
    metadata=st.dictionaries(keys, json_values, max_size=6),
    expiration_date=st.none() | days,
    expires_at=st.none() | moments,
    **{name: st.none() | labels for name in ("user_id", "agent_id", "app_id", "namespace", "kind")},
)


def _conditions(fields, values, ops, names=st.just("")):  # noqa: B008
    field = st.sampled_from(fields)
    return (
        st.builds(Condition, field, st.just(Op.IN), st.lists(values, max_size=4).map(tuple), names)
        | st.builds(Condition, field, st.sampled_from(ops), values, names)
        | st.builds(Condition, field, st.just(Op.PRESENT), st.none(), names)
    )


_ANY_OP = [*RANGE_OPERATORS, Op.CONTAINS, Op.ICONTAINS]
_WORDED = [Field.TEXT, Field.USER_ID, Field.AGENT_ID, Field.APP_ID, Field.SUBJECT, Field.NAMESPACE, Field.KIND]
metadata_conditions = _conditions([Field.METADATA], json_values, _ANY_OP, keys)
conditions = st.one_of(
    metadata_conditions,
    _conditions([*_WORDED, Field.ID, Field.MEMORY_CLASS, Field.TAGS, Field.CATEGORIES], texts, _ANY_OP),
    _conditions([Field.CREATED_AT, Field.OBSERVED_AT, Field.EXPIRES_AT], moments, list(RANGE_OPERATORS)),
    _conditions([Field.EXPIRATION_DATE], days, list(RANGE_OPERATORS)),
)


def _groups(inner):
    items = st.lists(inner, max_size=3).map(tuple)
    return st.builds(And, items) | st.builds(Or, items) | st.builds(Not, inner)


filters = st.recursive(conditions, _groups, max_leaves=6)
