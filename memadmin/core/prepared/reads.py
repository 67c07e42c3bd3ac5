"""Compiles a query once for each shape of its arguments."""

import secrets
from collections.abc import Callable, Collection, Hashable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache, wraps
from itertools import count
from typing import Any, ParamSpec, TypeGuard, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import connection, connections
from django.db.models import QuerySet

from memadmin.core.prepared.results import reader

P = ParamSpec("P")
T = TypeVar("T")

_MOST_VALUES = 24  # Past this, the database's own work outweighs Django's.
_SALT = secrets.randbits(36)
_PAST = datetime(1000, 1, 1, tzinfo=UTC)


def prepared(build: Callable[P, QuerySet[Any, T]]) -> Callable[P, list[T]]:
    """Turn a function that builds a query into one that returns its rows. Only SQL is kept, never a result.

    Positional arguments are texts, whole numbers, times and dates, or lists or sets of these. `build` must pass its
    stand-in for each to a lookup unchanged. Keyword arguments are hashable, and each value gets its own SQL.
    """

    @lru_cache(maxsize=256)
    def compiled(shape: tuple[Any, ...], **fixed: Hashable) -> Callable[[list[Any]], list[T]] | None:
        numbers = count()
        stand_ins = [
            [_stand_in(each, next(numbers)) for each in kind] if type(kind) is tuple else _stand_in(kind, next(numbers))
            for kind in shape
        ]
        try:
            return _compile(build(*stand_ins, **fixed), list(_flat(stand_ins)))  # type: ignore[arg-type]
        except EmptyResultSet:
            return None

    @wraps(build)
    def fetch(*args: P.args, **fixed: P.kwargs) -> list[T]:
        if len(values := list(_flat(args))) > _MOST_VALUES:
            return list(build(*args, **fixed))
        shape = tuple(tuple(map(type, each)) if _is_many(each) else type(each) for each in args)
        return run(values) if (run := compiled(shape, **fixed)) else []  # type: ignore[arg-type]

    return fetch


def _compile(queryset: QuerySet[Any, T], stand_ins: list[Any]) -> Callable[[list[Any]], list[T]]:
    compiler: Any = queryset.query.get_compiler(queryset.db)
    sql, params = compiler.as_sql()
    read, alias = reader(queryset, compiler), queryset.db
    replan = queryset.query.is_sliced  # The quickest way to the first rows depends on how many match.
    places = {_adapted(value): place for place, value in enumerate(stand_ins)}
    sources = [places.get(param) if isinstance(param, Hashable) else None for param in params]
    if set(sources) - {None} != set(range(len(stand_ins))):
        raise ValueError("A prepared query must pass each of its arguments to a lookup unchanged.")

    def run(values: list[Any]) -> list[T]:
        filled = [param if at is None else _adapted(values[at]) for param, at in zip(params, sources, strict=True)]
        with connections[alias].prepared_cursor(replan=replan) as cursor:  # type: ignore[attr-defined]
            cursor.execute(sql, filled)
            return read(cursor.fetchall())

    return run


def _stand_in(kind: type, number: int) -> Any:
    if issubclass(kind, date):
        moment = _PAST + timedelta(days=number, microseconds=_SALT)
        return moment if issubclass(kind, datetime) else moment.date()
    return f"{_SALT}.{number}" if issubclass(kind, str) else (_SALT << 8) + number


def _adapted(value: Any) -> Any:
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return connection.ops.adapt_datefield_value(value) if isinstance(value, date) else value


def _is_many(value: Any) -> TypeGuard[Collection[Any]]:
    return isinstance(value, list | tuple | set | frozenset)


def _flat(args: Any) -> Iterator[Any]:
    return (value for each in args for value in (each if _is_many(each) else [each]))
