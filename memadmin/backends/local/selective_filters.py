"""Answers a filter that few memories meet from an index. A listing by time would otherwise test every memory."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Q, QuerySet

from memadmin.backends.filters import And, Condition, Field, Filter, Op, Or, iter_required_conditions
from memadmin.backends.local.conversion import to_facet_fields
from memadmin.backends.local.models import FACET_NAME, FACET_START, START_LENGTH, Facet, StoredMemory
from memadmin.backends.local.sql import ALWAYS, compile_filter

_INDEXED_IDS = (Field.ID, Field.USER_ID, Field.SUBJECT, Field.RUN_ID)  # Their own indexes are the shortest way.
_LABELS = (Field.KIND, Field.MEMORY_CLASS, Field.NAMESPACE)
_TIMES = (Field.UPDATED_AT, Field.EXPIRES_AT, Field.EXPIRATION_DATE)


def build_index_condition(where: Filter, at_most: int) -> Q:
    """Return a condition that `where` implies, and that an index answers with `at_most` rows, or else `ALWAYS`."""
    if any(condition.field in _INDEXED_IDS and condition.op is Op.IN for condition in iter_required_conditions(where)):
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
        case Condition(Field.TAGS | Field.CATEGORIES | Field.METADATA, Op.IN, values):
            starts = [to_facet_fields(value)["value"][:START_LENGTH] for value in values]
            yield [Facet.objects.alias(start=FACET_START).filter(start__in=starts).values("row")]
        case Condition(Field.METADATA, name=name) if name:
            yield [Facet.objects.alias(start=FACET_NAME).filter(~Q(name=""), start=name[:START_LENGTH]).values("row")]
        case Condition(field, op) if field in _TIMES or (field in _LABELS and op is Op.IN):
            yield [StoredMemory.objects.filter(compile_filter(where)).values("pk")]
