"""Keeps text and JSON on PostgreSQL as SQLite keeps them, so that both databases give the same answers."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from django.core.management import CommandError
from django.db import DatabaseError
from django.db.backends.postgresql import base, compiler, operations, schema  # type: ignore[attr-defined]
from django.db.backends.utils import CursorWrapper
from django.db.models import JSONField, Lookup, Model, Transform
from django.db.models.expressions import Col

from memadmin.core.db.engines.postgresql.connection import WatchedConnection
from memadmin.core.db.timeouts import Timeouts

MIN_PGVECTOR = (0, 8)  # The first with iterative index scans.
_COLLATIONS = ["pg_c_utf8", "C.utf8", "C.UTF-8", "C"]  # All but the last know the letter case of more than ASCII.
_COLUMNS_WITH_DEFAULT_COLLATION = """
    SELECT attrelid::regclass::text, quote_ident(attname), format_type(atttypid, atttypmod)
    FROM pg_attribute
    JOIN pg_class ON pg_class.oid = attrelid
    JOIN pg_collation ON pg_collation.oid = attcollation
    WHERE relname = ANY(%s) AND pg_table_is_visible(attrelid) AND NOT attisdropped AND collname = 'default'"""

# Either end drops a connection whose other end has vanished, and the server then frees that session's locks.
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
_CONNECT_SECONDS = 10


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    """Makes text sort by code point, as in Python and SQLite, whichever language the database was created for."""

    def create_model(self, model: type[Model]) -> None:
        super().create_model(model)
        self._set_collation(model)

    def add_field(self, model: type[Model], field: Any) -> None:
        super().add_field(model, field)
        self._set_collation(model)

    def alter_field(self, model: type[Model], old_field: Any, new_field: Any, strict: bool = False) -> None:
        super().alter_field(model, old_field, new_field, strict)
        # A new type resets the column's collation, and that of each foreign key to it.
        relations = model._meta.get_fields(include_hidden=True)
        self._set_collation(model, *(field.related_model for field in relations if field.related_model))

    def _set_collation(self, *models: Any) -> None:
        """Run this after each operation that can make a text column, in the same transaction."""
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT collname FROM pg_collation WHERE collname = ANY(%s)", [_COLLATIONS])
            collation = min((name for (name,) in cursor.fetchall()), key=_COLLATIONS.index)
            cursor.execute(_COLUMNS_WITH_DEFAULT_COLLATION, [[model._meta.db_table for model in models]])
            columns = cursor.fetchall()
        for table, column, column_type in columns:
            self.execute(f'ALTER TABLE {table} ALTER {column} TYPE {column_type} COLLATE "{collation}"')


class DatabaseOperations(operations.DatabaseOperations):
    compiler_module = __name__  # Django looks the five compilers up here.

    def adapt_json_value(self, value: Any, encoder: type[json.JSONEncoder] | None) -> str:
        return json.dumps(value, cls=encoder)


class WatchedServerCursor:
    """The cursor of a queryset's `iterator`, which also waits for the server to fetch and to close."""

    def __init__(self, cursor: CursorWrapper) -> None:
        self._cursor = cursor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def fetchmany(self, size: int) -> list[Any]:
        with self.connection.limit_wait():
            return self._cursor.fetchmany(size)

    def close(self) -> None:
        with self.connection.limit_wait():
            self._cursor.close()


class DatabaseWrapper(base.DatabaseWrapper):
    # `jsonb` would sort an object's keys and rewrite its numbers, so that a memory came back changed.
    data_types = base.DatabaseWrapper.data_types | {"JSONField": "text"}
    ops_class = DatabaseOperations
    SchemaEditorClass = DatabaseSchemaEditor
    timeouts = Timeouts()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers += [_replace_nuls, _limit_wait]

    def get_new_connection(self, conn_params: dict[str, Any]) -> WatchedConnection:
        connect_seconds = math.ceil(min(_CONNECT_SECONDS, self.timeouts.answer or _CONNECT_SECONDS))
        params: dict[str, Any] = {"connect_timeout": connect_seconds, **_KEEPALIVES, **conn_params}
        connection = WatchedConnection.connect(**params)
        connection.answer_seconds = self.timeouts.answer
        return connection

    def chunked_cursor(self) -> Any:
        return WatchedServerCursor(super().chunked_cursor())

    def init_connection_state(self) -> None:
        with self.connection.limit_wait():
            super().init_connection_state()
        with self.wrap_database_errors:
            self._send_timeouts()

    def set_timeouts(self, timeouts: Timeouts) -> None:
        self.timeouts = timeouts
        if self.connection:
            self.connection.answer_seconds = timeouts.answer
            # A lost connection gets them when it is made again, and a failed transaction undoes the earlier change.
            with suppress(psycopg.Error):
                self._send_timeouts()

    def _send_timeouts(self) -> None:
        """Set them in a statement, since a pooler may refuse them as options of the connection."""
        idle_ms = round((self.timeouts.idle_transaction or 0) * 1000)
        values = {
            "lock_timeout": round((self.timeouts.lock or 0) * 1000),
            "idle_in_transaction_session_timeout": idle_ms,
            "tcp_user_timeout": idle_ms,  # A client that freezes in the middle of a long answer is not idle.
            **{f"tcp_{name}": value for name, value in _KEEPALIVES.items()},
        }
        with self.connection.limit_wait():
            self.connection.execute("; ".join(f"SET {name} = {value}" for name, value in values.items()))

    def is_usable(self) -> bool:
        """Spare each request's health check its round trip, unless there is a sign of trouble."""
        if not self.connection:
            return False
        with self.connection.limit_wait():
            return self.connection.is_quiet or super().is_usable()

    def prepare_database(self) -> None:
        with self.cursor() as cursor:
            _require_supported_server(cursor)


def _limit_wait(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
    with context["cursor"].connection.limit_wait():
        return execute(sql, params, many, context)


def _replace_nuls(execute: Callable[..., Any], sql: str, params: Any, *args: Any) -> Any:
    """Make a search for a NUL find nothing, since no stored text has one. PostgreSQL would refuse the query."""
    if isinstance(params, list | tuple) and sql.startswith("SELECT"):
        params = [arg.replace("\0", "\uffff") if isinstance(arg, str) and "\0" in arg else arg for arg in params]
    return execute(sql, params, *args)


def _require_supported_server(cursor: CursorWrapper) -> None:
    """Check the server before migrating, so that each unmet requirement gets one clear message."""
    cursor.execute(
        "SELECT current_setting('server_encoding'), default_version, installed_version "
        "FROM (SELECT) AS always LEFT JOIN pg_available_extensions ON name = 'vector'"
    )
    encoding, available, installed = cursor.fetchone()
    if message := find_unmet_requirement(encoding, available, installed):
        raise CommandError(message)
    if not installed:
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except DatabaseError:
            message = (
                "This user may not turn on pgvector. As a superuser, run `CREATE EXTENSION vector` in this database."
            )
            raise CommandError(message) from None


def find_unmet_requirement(encoding: str, available: str | None, installed: str | None) -> str:
    if encoding != "UTF8":
        return f"The database's encoding is {encoding}. Create one with `ENCODING 'UTF8' TEMPLATE template0`."
    if _is_supported(installed or available):
        return ""
    requirement = f"memadmin needs pgvector {'.'.join(map(str, MIN_PGVECTOR))} or later"
    if _is_supported(available):
        return f"{requirement}, and this database has {installed}. Run `ALTER EXTENSION vector UPDATE` in it."
    return f"{requirement}, and the PostgreSQL server has {installed or available or 'none'}. See docs/deployment.md."


def _is_supported(version: str | None) -> bool:
    return tuple(map(int, re.findall(r"\d+", version or ""))) >= MIN_PGVECTOR


class _JsonCastMixin:
    """Reads JSON, which is stored as text, as `jsonb` only where a query looks into it."""

    _in_lookup = False

    def compile(self, node: Any) -> tuple[str, Any]:
        was_in_lookup = self._in_lookup
        self._in_lookup = was_in_lookup or isinstance(node, Lookup | Transform)
        try:
            sql, params = super().compile(node)  # type: ignore[misc]
        finally:
            self._in_lookup = was_in_lookup
        is_json = was_in_lookup and isinstance(node, Col) and isinstance(node.target, JSONField)
        return f"{sql}::jsonb" if is_json else sql, params


class SQLCompiler(_JsonCastMixin, compiler.SQLCompiler): ...


class SQLDeleteCompiler(_JsonCastMixin, compiler.SQLDeleteCompiler): ...


class SQLUpdateCompiler(_JsonCastMixin, compiler.SQLUpdateCompiler): ...


SQLAggregateCompiler = compiler.SQLAggregateCompiler
SQLInsertCompiler = compiler.SQLInsertCompiler
