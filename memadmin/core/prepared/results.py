"""Turns a compiled query's rows into what its queryset would give: tuples, single values or model instances."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet
from django.db.models.base import ModelState
from django.db.models.query import FlatValuesListIterable, ModelIterable, ValuesListIterable

Row = Sequence[Any]


def reader(queryset: QuerySet[Any, Any], compiler: Any) -> Callable[[list[Row]], list[Any]]:
    """`compiler` has already written the queryset's SQL."""
    columns = [column for column, *_ in compiler.select]
    converters = [
        (place, convert, column)
        for place, (some, column) in compiler.get_converters(columns).items()
        for convert in some
    ]
    make: Callable[[Row], Any]
    if (kind := queryset._iterable_class) is ModelIterable and not compiler.annotation_col_map:
        make = _maker(compiler.klass_info, columns, queryset.db)
    elif kind in (ValuesListIterable, FlatValuesListIterable):
        make = tuple if kind is ValuesListIterable else itemgetter(0)
    else:
        raise ValueError("A prepared query gives a `values_list`, or instances with no annotations.")

    def converted(row: Row) -> Row:
        values = list(row)
        for place, convert, column in converters:
            if values[place] is not None:
                values[place] = convert(values[place], column, compiler.connection)
        return values

    return lambda rows: list(map(make, map(converted, rows) if converters else rows))


def _maker(info: dict[str, Any], columns: list[Any], alias: str) -> Callable[[Row], Any]:
    """Fills an instance, and those of `select_related`, as unpickling does. `__init__` would take most of the time."""
    model, places = info["model"], info["select_fields"]
    names, span = [columns[place].target.attname for place in places], slice(places[0], places[-1] + 1)
    pk_place = places[names.index(model._meta.pk.attname)]
    joined = [
        (_maker(each, columns, alias), each["local_setter"], each["remote_setter"])
        for each in info.get("related_klass_infos", [])
    ]

    def make(row: Row) -> Any:
        if row[pk_place] is None:  # An outer join found nothing.
            return None
        instance, state = model.__new__(model), ModelState()
        state.db, state.adding = alias, False
        vars(instance).update(zip(names, row[span], strict=True), _state=state)
        for make_other, link, link_back in joined:
            link(instance, other := make_other(row))
            if other is not None:
                link_back(other, instance)
        return instance

    return make
