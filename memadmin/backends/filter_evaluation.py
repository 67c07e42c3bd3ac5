"""Applies a filter to one memory in Python. This is what a filter means; every backend must agree with it."""

import json
import operator
import re
from typing import Any

from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or, add_spellings
from memadmin.backends.memory import Memory

RANGE_OPERATORS = {Op.GT: operator.gt, Op.GTE: operator.ge, Op.LT: operator.lt, Op.LTE: operator.le}


def matches(where: Filter, memory: Memory) -> bool:
    return _matches(add_spellings(where), memory)


def _matches(where: Filter, memory: Memory) -> bool:
    match where:
        case And(items):
            return all(_matches(item, memory) for item in items)
        case Or(items):
            return any(_matches(item, memory) for item in items)
        case Not(item):
            return not _matches(item, memory)
        case Condition(field=Field.METADATA):
            return _meets_metadata_condition(where, memory.metadata.get(where.name))
        case Condition(field=Field.TAGS | Field.SPECIAL_CATEGORIES):
            return any(_meets_condition(where, label) for label in getattr(memory, where.field))
        case Condition(field=Field.CATEGORIES):
            return any(_meets_condition(where, category) for category in memory.all_categories)
        case _:
            return _meets_condition(where, getattr(memory, where.field))


def to_canonical_json(value: Any) -> str:
    """Return a value's JSON in one spelling, so that 1 equals 1.0 but neither true nor "1"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def to_number(value: Any) -> float | None:
    if type(value) not in (int, float):
        return None
    return float(max(min(value, 1e308), -1e308))


def _meets_condition(condition: Condition, actual: Any) -> bool:
    if actual is None:
        return False
    match condition.op:
        case Op.PRESENT:
            return True
        case Op.IN:
            return actual in condition.value
        case Op.CONTAINS:
            return condition.value in actual
        case Op.ICONTAINS:
            return bool(re.search(re.escape(condition.value), actual, re.IGNORECASE))
        case op:
            return RANGE_OPERATORS[op](actual, condition.value)


def _meets_metadata_condition(condition: Condition, actual: Any) -> bool:
    op = condition.op
    wanted = condition.value
    if actual is None or op is Op.PRESENT:
        return actual is not None
    if op is Op.IN:
        return to_canonical_json(actual) in map(to_canonical_json, wanted)
    if isinstance(actual, list) and op is Op.CONTAINS:
        return to_canonical_json(wanted) in map(to_canonical_json, actual)
    if isinstance(actual, list) and op is Op.ICONTAINS:
        texts = [item for item in actual if isinstance(item, str)]
        return isinstance(wanted, str) and any(_meets_condition(condition, text) for text in texts)
    if isinstance(actual, str) and isinstance(wanted, str):
        return _meets_condition(condition, actual)
    are_numbers = {type(actual), type(wanted)} <= {int, float}
    return are_numbers and op in RANGE_OPERATORS and RANGE_OPERATORS[op](actual, wanted)
