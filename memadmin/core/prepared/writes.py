"""Inserts and updates rows of plain values. No expression is compiled, and no signal is sent."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Field, Model

from memadmin.core import limits
from memadmin.core.chunks import chunks

M = TypeVar("M", bound=Model)

_FEW = 4  # Only so short a statement recurs often enough to be worth keeping on the server.


def insert(rows: Iterable[M]) -> list[M]:
    """Does what `bulk_create` does, for rows of one model."""
    rows, database = list(rows), connections[DEFAULT_DB_ALIAS]
    for has_pk in (True, False):
        if some := [row for row in rows if (row.pk is not None) is has_pk]:
            fields, head, marks, tail = _insertion(type(some[0]), has_pk=has_pk)
            for batch in chunks(some, min(database.ops.bulk_batch_size(fields, some), limits.ITEMS)):
                values = [value for row in batch for value in _values(row, fields, database)]
                found = _run(database, f"{head} {', '.join([marks] * len(batch))} {tail}", values, len(batch))
                for row, (pk,) in zip(batch, found, strict=True):
                    row.pk, row._state.db, row._state.adding = row.pk if has_pk else pk, database.alias, False
    return rows


def update(row: Model, *names: str) -> None:
    """Does what `save(update_fields=names)` does."""
    fields, sql = _updating(type(row), names)
    database = connections[DEFAULT_DB_ALIAS]
    [_] = _run(database, sql, _values(row, fields, database), 1)


def _values(row: Model, fields: Sequence["Field[Any, Any]"], database: Any) -> list[Any]:
    return [field.get_db_prep_save(field.pre_save(row, row._state.adding), database) for field in fields]


def _run(database: Any, sql: str, values: list[Any], size: int) -> list[Any]:
    with (
        transaction.mark_for_rollback_on_error(),
        database.prepared_cursor() if size <= _FEW else database.cursor() as cursor,
    ):
        cursor.execute(sql, values)
        return cursor.fetchall()


@cache
def _insertion(model: type[Model], *, has_pk: bool) -> tuple[list["Field[Any, Any]"], str, str, str]:
    meta, quote = model._meta, connection.ops.quote_name
    fields = [field for field in meta.concrete_fields if has_pk or field is not meta.pk]
    head = f"INSERT INTO {quote(meta.db_table)} ({', '.join(quote(field.column) for field in fields)}) VALUES"
    return fields, head, f"({', '.join(['%s'] * len(fields))})", f"RETURNING {quote(meta.pk.column)}"


@cache
def _updating(model: type[Model], names: tuple[str, ...]) -> tuple[list["Field[Any, Any]"], str]:
    meta, quote = model._meta, connection.ops.quote_name
    fields = [*(field for field in meta.concrete_fields if field.name in names), meta.pk]
    *changes, which = (f"{quote(field.column)} = %s" for field in fields)
    return fields, f"UPDATE {quote(meta.db_table)} SET {', '.join(changes)} WHERE {which} RETURNING 1"
