"""Compiles a filter into a query on the local store, and finds an index for a filter that few memories meet."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Length
from django.db.models.lookups import Exact, GreaterThan, LessThan

from memadmin.backends import filters
from memadmin.backends.filter_evaluation import RANGE_OPERATORS, to_canonical_json, to_number
from memadmin.backends.filters import And, Condition, Field, Filter, Not, Op, Or
from memadmin.backends.local.conversion import TEXT_FIELDS, to_facet_fields
from memadmin.backends.local.models import FACET_NAME, FACET_START, START_LENGTH, Facet, StoredMemory
from memadmin.backends.querysets import hide_from_planner
from memadmin.core.db.sql import make_placeholders

# Django drops an empty Q from a group, so "always" and "never" have to be spelled out.
NEVER = Q(pk__in=[])
ALWAYS = ~NEVER
_LABEL_KINDS = {
    Field.TAGS: Facet.Kind.TAG,
    Field.CATEGORIES: Facet.Kind.CATEGORY,
    Field.SPECIAL_CATEGORIES: Facet.Kind.SPECIAL,
}
_FACETS = (*_LABEL_KINDS, Field.METADATA)
_EXACT_FLOATS = 2**53  # From here on, several whole numbers round to one float.
_MIRRORED = {Op.GT: Op.LT, Op.GTE: Op.LTE, Op.LT: Op.GT, Op.LTE: Op.GTE}
_MOST_JOINS = 6  # PostgreSQL makes a join of each bare EXISTS, and would take half a minute to plan 200.
_SQL_OPERATORS = {Op.PRESENT: "", Op.IN: "IN", Op.GT: ">", Op.GTE: ">=", Op.LT: "<", Op.LTE: "<="}
_MOST_PLAIN_CONDITIONS = 12  # A longer filter needs `_compile`, which orders it to fit SQLite's parser.
_INDEXED_IDS = (Field.ID, Field.USER_ID, Field.SUBJECT, Field.RUN_ID)  # Their own indexes are the shortest way.
_LABELS = (Field.KIND, Field.MEMORY_CLASS, Field.NAMESPACE)
_TIMES = (Field.UPDATED_AT, Field.EXPIRES_AT, Field.EXPIRATION_DATE)


def compile_filter(where: Filter) -> Q:
    facet_count = sum(condition.field in _FACETS for condition, _ in filters.iter_conditions(where))
    return _compile(where, joins=facet_count <= _MOST_JOINS)


def _compile(where: Filter, joins: bool) -> Q:
    match where:
        case And(()):
            return ALWAYS
        case Or(()):
            return NEVER
        case And(items) | Or(items):
            # The deepest goes first. Before 3.46, SQLite's parser stacks what precedes a bracket, and stops at 100.
            parts = [_compile(item, joins) for item in sorted(items, key=_measure_depth, reverse=True)]
            return Q(*parts) if isinstance(where, And) else reduce(or_, parts)
        case Not(Condition(field, Op.PRESENT)) if field in TEXT_FIELDS:
            return Q((field.value, ""))  # In a form that an index can seek to.
        case Not(item):
            return ~_compile(item, joins)
        case Condition(field=Field.METADATA):
            return _has_facet(Q(name=where.name) & _compile_metadata(where.op, where.value), joins)
        case Condition(field) if field in _LABEL_KINDS:
            return _has_facet(Q(kind=_LABEL_KINDS[field]) & _compare("value", where.op, where.value), joins)
        case _:
            column = _get_column(where.field)
            # SQL's null would stay unknown under NOT, where a filter means "no match".
            has_value = ~Q((column, "")) if column in TEXT_FIELDS else Q((f"{column}__isnull", False))
            return has_value if where.op is Op.PRESENT else has_value & _compare(column, where.op, where.value)


def is_plain(where: Filter) -> bool:
    """Return whether a filter is short and only compares columns, so that `compile_to_sql` can take it."""
    conditions = [condition for condition, _ in filters.iter_conditions(where)]
    only_columns = all(item.field not in _FACETS and item.op in _SQL_OPERATORS for item in conditions)
    return only_columns and len(conditions) <= _MOST_PLAIN_CONDITIONS


def compile_to_sql(where: Filter, params: list[Any]) -> str:
    """Return the SQL for a plain filter, and append its values to `params`. It is quicker than the ORM."""
    match where:
        case And(items):
            return f"({' AND '.join(compile_to_sql(item, params) for item in items) or 'TRUE'})"
        case Or(items):
            return f"({' OR '.join(compile_to_sql(item, params) for item in items) or 'FALSE'})"
        case Not(Condition(field, Op.PRESENT)) if field in TEXT_FIELDS:
            return f"{field} = ''"
        case Not(item):
            return f"NOT {compile_to_sql(item, params)}"
    column = _get_column(where.field)
    has_value = f"{column} <> ''" if column in TEXT_FIELDS else f"{column} IS NOT NULL"
    if where.op is Op.PRESENT:
        return has_value
    values = where.value if where.op is Op.IN else [where.value]
    params += [getattr(StoredMemory, column).field.get_db_prep_value(value, connection) for value in values]
    return f"({has_value} AND {column} {_SQL_OPERATORS[where.op]} ({make_placeholders(values)}))" if values else "FALSE"


def _get_column(field: Field) -> str:
    return "public_id" if field is Field.ID else field.value


def _measure_depth(where: Filter) -> int:
    match where:
        case And(items) | Or(items):
            return 1 + max(map(_measure_depth, items), default=0)
        case Not(item):
            return 1 + _measure_depth(item)
    return 0


def _compare(column: str, op: Op, value: Any) -> Q:
    match op:
        case Op.PRESENT:
            return ALWAYS
        # SQLite's LIKE ignores case in ASCII, and only there; a regular expression does as it is told.
        case Op.CONTAINS:
            return Q((f"{column}__regex", re.escape(value)))
        case Op.ICONTAINS:
            return Q((f"{column}__iregex", re.escape(value)))
        case _:
            return Q((f"{column}__{op}", value))


def _compile_metadata(op: Op, value: Any) -> Q:
    whole = Q(kind=Facet.Kind.VALUE)
    if op is Op.PRESENT:
        return whole
    if op is Op.IN:
        texts = [item for item in value if isinstance(item, str)]
        others = [to_canonical_json(item) for item in value if not isinstance(item, str)]
        return whole & (Q(is_text=True, value__in=texts) | Q(is_text=False, value__in=others))
    number = to_number(value)
    if op in RANGE_OPERATORS and number is not None:
        return whole & _compile_number_range(op, value, number)
    as_text = Q(is_text=True) & _compare("value", op, value) if isinstance(value, str) else NEVER
    if op is Op.CONTAINS:
        return (whole & as_text) | Q(kind=Facet.Kind.ITEM, **to_facet_fields(value))
    return as_text & (Q(kind__in=[Facet.Kind.VALUE, Facet.Kind.ITEM]) if op is Op.ICONTAINS else whole)


def _compile_number_range(op: Op, bound: float, rounded: float) -> Q:
    """Compare as floats. Where rounding makes a tie, both are whole numbers of one sign, and their digits decide."""
    if abs(rounded) < _EXACT_FLOATS:
        return _compare("number", op, rounded)
    digits = to_canonical_json(bound)
    length = Length("value")
    by_size = op if rounded > 0 else _MIRRORED[op]
    by_length = GreaterThan if by_size in (Op.GT, Op.GTE) else LessThan
    by_digits = Q(by_length(length, len(digits))) | Q(Exact(length, len(digits)), _compare("value", by_size, digits))
    return _compare("number", Op.GT if op in (Op.GT, Op.GTE) else Op.LT, rounded) | (Q(number=rounded) & by_digits)


def _has_facet(condition: Q, joins: bool) -> Q:
    exists = Exists(Facet.objects.filter(condition, row=OuterRef("pk")))
    return Q(exists) if joins else hide_from_planner(exists)


def build_index_condition(where: Filter, at_most: int) -> Q:
    """Return a condition that `where` implies, and that an index answers with `at_most` rows, or else `ALWAYS`.

    A listing by time would otherwise test every memory.
    """
    required = filters.iter_required_conditions(where)
    if any(condition.field in _INDEXED_IDS and condition.op is Op.IN for condition in required):
        return ALWAYS
    for first, *others in _iter_lookups(where):
        row_ids = first.union(*others, all=True) if others else first
        if row_ids[: at_most + 1].count() <= at_most:
            return Q(pk__in=row_ids)
    return ALWAYS


def _iter_lookups(where: Filter) -> Iterator[list[QuerySet[Any, Any]]]:
    """Yield lists of one or two queries for row ids, across all tenants. Each list's union includes every match."""
    match where:
        case And(items):
            for item in items:
                yield from _iter_lookups(item)
        case Or(items) if 0 < len(items) <= 2:
            lookups = [next(_iter_lookups(item), []) for item in items]
            if all(len(queries) == 1 for queries in lookups):
                yield [query for [query] in lookups]
        case Condition(field, Op.IN, values) if field in _FACETS:
            starts = [to_facet_fields(value)["value"][:START_LENGTH] for value in values]
            yield [Facet.objects.alias(start=FACET_START).filter(start__in=starts).values("row")]
        case Condition(Field.METADATA, name=name) if name:
            yield [Facet.objects.alias(start=FACET_NAME).filter(~Q(name=""), start=name[:START_LENGTH]).values("row")]
        case Condition(field, op) if field in _TIMES or (field in _LABELS and op is Op.IN):
            yield [StoredMemory.objects.filter(compile_filter(where)).values("pk")]
