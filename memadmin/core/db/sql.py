"""Helpers for the few statements that are written by hand.

Django takes longer to compile a query than the database takes to run it, so the costliest ones of a search and an add
are plain SQL. Each must work on SQLite and on PostgreSQL. Everywhere else, use the ORM.
"""

from collections.abc import Collection, Iterable, Sized
from typing import Any

from django.db import connection


def fetch_rows(sql: str, params: Iterable[Any]) -> list[tuple[Any, ...]]:
    """Return a query's rows as the driver gives them. For times, booleans and JSON, use `Manager.raw`."""
    with connection.cursor() as cursor:
        cursor.execute(sql, list(params))
        return cursor.fetchall()


def find_ids(table: str, column: str, values: Collection[Any], suffix: str = "") -> list[int]:
    """Return the ids of the rows with one of these values. Where there seldom are any, that spares the ORM's query."""
    sql = f'SELECT id FROM {table} WHERE "{column}" IN ({make_placeholders(values)}) {suffix}'
    return [pk for (pk,) in fetch_rows(sql, values)] if values else []


def make_placeholders(values: Sized) -> str:
    """Return what goes between the brackets of `IN ()`. With no values, it matches nothing."""
    return ", ".join(["%s"] * len(values)) or "NULL"
