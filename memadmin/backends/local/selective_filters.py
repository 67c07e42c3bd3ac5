"""Leads a filter that few memories meet through an index. A listing by time would otherwise try it on every one."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Q, QuerySet

from memadmin.backends.filters import And, Condition, Field, Filter, Op, Or, required
from memadmin.backends.local.conversion import to_facet_fields
from memadmin.backends.local.models import FACET_NAME, FACET_START, START_LENGTH, Facet, StoredMemory
from memadmin.backends.local.sql import ALWAYS, compile_filter

_INDEXED_IDS = (Field.ID, Field.USER_ID, Field.SUBJECT, Field.RUN_ID)  # Their own indexes are the shortest way.
_LABELS = (Field.KIND, Field.MEMORY_CLASS, Field.NAMESPACE)
_TIMES = (Field.UPDATED_AT, Field.EXPIRES_AT, Field.EXPIRATION_DATE)


def build_index_condition(where: Filter, at_most: int) -> Q:
    """A condition that `where` implies, and that an index answers with so many rows at most, if there is one."""
    if any(each.field in _INDEXED_IDS and each.op is Op.IN for each in required(where)):
        return ALWAYS
    return next((Q(pk__in=ids) for ids in _iter_lookups(where) if ids[: at_most + 1].count() <= at_most), ALWAYS)


def _iter_lookups(where: Filter) -> Iterator[QuerySet[Any, Any]]:
    """Sets of row ids, of all tenants. Each holds every match."""
    match where:
        case And(items):
            yield from (lead for item in items for lead in _iter_lookups(item))
        case Or(items):
            leads = [lead for item in items if (lead := next(_iter_lookups(item), None)) is not None]
            if 0 < len(leads) == len(items) <= 2 and not any(lead.query.combinator for lead in leads):
                yield leads[0].union(*leads[1:], all=True)
        case Condition(Field.TAGS | Field.CATEGORIES | Field.METADATA, Op.IN, values):
            starts = [to_facet_fields(value)["value"][:START_LENGTH] for value in values]
            yield Facet.objects.alias(start=FACET_START).filter(start__in=starts).values("row")
        case Condition(Field.METADATA, name=name) if name:
            yield Facet.objects.alias(start=FACET_NAME).filter(~Q(name=""), start=name[:START_LENGTH]).values("row")
        case Condition(field, op) if field in _TIMES or (field in _LABELS and op is Op.IN):
            yield StoredMemory.objects.filter(compile_filter(where)).values("pk")
