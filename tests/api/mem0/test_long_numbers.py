import operator

import pytest

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Condition, Field, Op
from tests.backends.memories import make

pytestmark = pytest.mark.sql

SIZES = [5, 2**53, 2**53 + 1, 1234567890123456788, 1234567890123456789, 10**19 - 1, 1e19, 10**19 + 1, 10**400]
NUMBERS = [*SIZES, *(-size for size in SIZES)]
RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


@pytest.mark.parametrize("op", RANGES)
def test_a_range_on_a_long_number_is_exact(api, op):
    for number in NUMBERS:
        api.add(str(number), user_id="alice", metadata={"n": number})
    for bound in NUMBERS:
        wanted = [number for number in NUMBERS if RANGES[op](number, bound)]
        assert api.listed({"user_id": "alice", "metadata": {"n": {op: bound}}}) == sorted(map(str, wanted))
        where = Condition(Field.METADATA, Op(op), bound, "n")
        assert [number for number in NUMBERS if matches(where, make("Tea", metadata={"n": number}))] == wanted
