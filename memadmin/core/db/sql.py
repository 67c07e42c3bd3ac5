"""Helpers for the few statements that are written by hand.

Django takes longer to compile a query than the database takes to run it, and gives each one a round trip. So those of a
search and an add are plain SQL. Each must work on SQLite and on PostgreSQL. Everywhere else, use the ORM.
"""

from collections.abc import Collection, Iterable, Sized
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

from memadmin.core.db.chunks import chunks
from memadmin.core.db.pipelining import Rows, Statement, fetch, send_later

ModelT = TypeVar("ModelT", bound=models.Model)

_ROWS_IN_AN_INSERT = 100


def fetch_rows(sql: str, params: Iterable[Any]) -> Rows:
    """Return a query's rows as the driver gives them. For times and JSON, use `to_model`."""
    return fetch(Statement(sql, tuple(params)))


def find_ids(table: str, column: str, values: Collection[Any], suffix: str = "") -> list[int]:
    """Return the ids of the rows with one of these values. Where there seldom are any, that spares the ORM's query."""
    return fetch_ids(select_ids(table, column, values, suffix)) if values else []


def select_ids(table: str, column: str, values: Iterable[Any], suffix: str = "") -> Statement:
    params = tuple(sorted(set(values)))
    return Statement(f'SELECT id FROM {table} WHERE "{column}" IN ({make_placeholders(params)}) {suffix}', params)


def fetch_ids(statement: Statement) -> list[int]:
    return [pk for (pk,) in fetch(statement)]


def make_placeholders(values: Sized) -> str:
    """Return what goes between the brackets of `IN ()`. With no values, it matches nothing."""
    return ", ".join(["%s"] * len(values)) or "NULL"


@cache
def list_columns(model: type[models.Model]) -> str:
    """Return what to select for `to_model`."""
    return ", ".join(f'{model._meta.db_table}."{field.column}"' for field in model._meta.concrete_fields)


def to_model(model: type[ModelT], row: Iterable[Any]) -> ModelT:
    """Return the object for a row of `list_columns`."""
    values = [value.replace(tzinfo=UTC) if _is_naive(value) else value for value in row]
    for place, field in _list_json_fields(model):
        values[place] = field.from_db_value(values[place], None, connection)
    return model.from_db(DEFAULT_DB_ALIAS, _list_attributes(model), values)


def _is_naive(value: object) -> bool:
    return isinstance(value, datetime) and not value.tzinfo  # SQLite stores times in UTC, with no zone.


@cache
def _list_json_fields(model: type[models.Model]) -> list[tuple[int, Any]]:
    return [pair for pair in enumerate(model._meta.concrete_fields) if isinstance(pair[1], models.JSONField)]


@cache
def _list_attributes(model: type[models.Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


def insert_later(objects: Iterable[models.Model], *, ignore_conflicts: bool = False) -> None:
    """Insert objects of one model as `bulk_create` does, but with `send_later`, and so without learning their ids."""
    database = connections[DEFAULT_DB_ALIAS]
    for chunk in chunks(objects, _ROWS_IN_AN_INSERT):
        meta = chunk[0]._meta
        fields = [field for field in meta.concrete_fields if not isinstance(field, models.AutoField)]
        columns = ", ".join(f'"{field.column}"' for field in fields)
        rows = ", ".join([f"({make_placeholders(fields)})"] * len(chunk))
        suffix = " ON CONFLICT DO NOTHING" if ignore_conflicts else ""
        params = (field.get_db_prep_save(field.pre_save(row, True), database) for row in chunk for field in fields)
        send_later(Statement(f'INSERT INTO "{meta.db_table}" ({columns}) VALUES {rows}{suffix}', tuple(params)))
