"""Parses the conditions of a filter: which operators each key accepts, and what they mean."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from memadmin.backends.filters import Condition, Field, Filter, Not, Op, all_of, any_of, equals, present
from memadmin.core import limits, times, validation
from memadmin.core.errors import Invalid
from memadmin.memories.read.scopes import OWNER_FIELDS

FilterBuilder = Callable[[str, str, Any], Filter]  # From a key, an operator and its operand.

_EQUALITY = ("eq", "ne", "in")
_RANGES = ("gt", "gte", "lt", "lte")
_SUBSTRINGS = ("contains", "icontains")
_HAS_A_TIME = re.compile(r":|\dT\d|\d\s*[ap]m|\d{9}", re.IGNORECASE)
_REST_OF_THE_DAY = timedelta(days=1, microseconds=-1)

# Short and without spaces, so that a sentence or an API key in the wrong place is not repeated.
_PLAIN = re.compile(r"[\w.$<>=!~-]{1,40}", re.ASCII)


def quote_name(name: str) -> str:
    return f"`{name}`" if _PLAIN.fullmatch(name) else "(its name is not shown)"


def parse_condition(key: str, value: object) -> Iterator[Filter]:
    if key == "metadata":
        return _parse_metadata(value)
    operators, build = _RULES[key]
    return _build_filters(key, value, operators, build)


def parse_equal_values(key: str, value: object) -> Iterator[Any]:
    """Yield the values given for a key that takes only equality."""
    for operator, operand in _parse_operations(key, value, ("eq", "in")):
        yield from operand if operator == "in" else [operand]


def _build_filters(key: str, value: object, operators: Sequence[str], build: FilterBuilder) -> Iterator[Filter]:
    for operator, operand in _parse_operations(key, value, operators):
        yield Not(build(key, "eq", operand)) if operator == "ne" else build(key, operator, operand)


def _parse_operations(key: str, value: Any, operators: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yield each operator with its operand. A bare value takes the key's first operator, and a bare list `in`."""
    if not isinstance(value, dict):
        value = {"in" if isinstance(value, list) and "in" in operators else operators[0]: value}
    if not value:
        raise Invalid(f"The filter on `{key}` is empty.", code="bad_filter")
    for operator, operand in value.items():
        if operator not in operators:
            message = f"`{key}` has no operator {quote_name(operator)}. It takes {', '.join(operators)}."
            raise Invalid(message, code="bad_filter")
        if operator == "in" and not isinstance(operand, list):
            raise Invalid(f"`in` on `{key}` takes a list.", code="bad_filter")
        if operand is None or operand == [] or (operator == "in" and None in operand):
            raise Invalid(f"The filter on `{key}` has a null or an empty list. Give it a value.", code="bad_filter")
        if operator == "in" and len(operand) > limits.FILTER_VALUES:
            raise Invalid(f"The filter is over the limit of {limits.FILTER_VALUES:,} values.", code="too_large")
        yield operator, operand


def _build_label_filter(field: Field, key: str, operator: str, operand: Any) -> Filter:
    if operator in _SUBSTRINGS:
        return Condition(field, Op.ICONTAINS, validation.clean_label(operand, key))
    if operator == "eq" and validation.clean_label(operand, key) == validation.WILDCARD:
        return present(field)
    return equals(field, *(validation.clean_id(item, key) for item in (operand if operator == "in" else [operand])))


def _build_text_filter(key: str, operator: str, operand: Any) -> Filter:
    return Condition(Field.TEXT, Op(operator), validation.clean_text(operand, key))


def _build_date_filter(key: str, operator: str, operand: Any) -> Filter:
    if operator in _RANGES:
        return Condition(Field.EXPIRATION_DATE, Op(operator), times.clean_date(operand, key))
    days = (times.clean_date(item, key) for item in (operand if operator == "in" else [operand]))
    return equals(Field.EXPIRATION_DATE, *days)


def _build_time_filter(field: Field, key: str, operator: str, operand: Any) -> Filter:
    if operator == "in":
        return any_of(*(_build_time_filter(field, key, "eq", item) for item in operand))
    first = last = times.clean_time(operand, key)
    if isinstance(operand, str) and not _HAS_A_TIME.search(operand):
        last = first.replace(hour=0, minute=0, second=0, microsecond=0) + _REST_OF_THE_DAY
    if operator in _RANGES:
        return Condition(field, Op(operator), last if operator in ("gt", "lte") else first)
    if first == last:
        return equals(field, first)
    return all_of(Condition(field, Op.GTE, first), Condition(field, Op.LTE, last))


def _parse_metadata(metadata: object) -> Iterator[Filter]:
    if not (isinstance(metadata, dict) and metadata):
        raise Invalid('The filter on `metadata` takes an object, such as {"topic": "food"}.', code="bad_filter")
    for name, value in validation.clean_object(metadata, "metadata").items():
        if value == validation.WILDCARD:
            yield Condition(Field.METADATA, Op.PRESENT, name=name)
        else:
            # Metadata can contain lists, so here a bare list is a value like any other.
            operations = value if isinstance(value, dict) else {"eq": value}
            operators = (*_EQUALITY, *_RANGES, *_SUBSTRINGS)
            yield from _build_filters("metadata", operations, operators, partial(_build_metadata_filter, name))


def _build_metadata_filter(name: str, key: str, operator: str, operand: Any) -> Filter:
    if operator in _EQUALITY:
        return Condition(Field.METADATA, Op.IN, tuple(operand) if operator == "in" else (operand,), name)
    if operator in _RANGES and type(operand) not in (int, float, str):
        raise Invalid(f"`{operator}` on `{key}` takes a number or text.", code="bad_filter")
    if operator == "icontains":
        validation.clean_string(operand, operator)
    return Condition(Field.METADATA, Op(operator), operand, name)


_RULES: dict[str, tuple[Sequence[str], FilterBuilder]] = {
    **{owner.value: (_EQUALITY, partial(_build_label_filter, owner)) for owner in OWNER_FIELDS},
    "memory_ids": (_EQUALITY, partial(_build_label_filter, Field.ID)),
    "categories": ((*_EQUALITY, *_SUBSTRINGS), partial(_build_label_filter, Field.CATEGORIES)),
    "keywords": (("icontains", "contains"), _build_text_filter),
    "text": (("icontains", "contains"), _build_text_filter),
    "created_at": ((*_EQUALITY, *_RANGES), partial(_build_time_filter, Field.CREATED_AT)),
    "updated_at": ((*_EQUALITY, *_RANGES), partial(_build_time_filter, Field.UPDATED_AT)),
    "timestamp": ((*_EQUALITY, *_RANGES), partial(_build_time_filter, Field.CREATED_AT)),
    "expiration_date": ((*_EQUALITY, *_RANGES), _build_date_filter),
}
FILTER_KEYS = (*_RULES, "metadata")
