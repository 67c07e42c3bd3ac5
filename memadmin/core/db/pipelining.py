"""Sends several statements to PostgreSQL in one round trip. SQLite has no round trips, and runs each at once.

A write keeps its app locked for as many round trips as it takes, so these set how fast one app can write. psycopg's own
pipeline mode does not serve, since Django reads the row count of a statement as soon as it has sent it.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db import connection

Rows = list[tuple[Any, ...]]


class Statement(NamedTuple):
    sql: str
    params: tuple[Any, ...]


class _ThreadPipeline(threading.local):
    def __init__(self) -> None:
        self.unsent: list[Statement] | None = None  # It is a list only inside `allow_sending_later`.
        self.answers: dict[Statement, Rows] = {}


_state = _ThreadPipeline()


def fetch(statement: Statement) -> Rows:
    """Return a query's rows as the driver gives them."""
    if _state.answers and statement in _state.answers:
        return _state.answers.pop(statement)
    with connection.cursor() as cursor:
        cursor.execute(*statement)
        return cursor.fetchall()


def fetch_together(statements: Sequence[Statement]) -> list[Rows]:
    """Return each query's rows."""
    if connection.vendor != "postgresql":
        return [fetch(statement) for statement in statements]
    results = []
    with connection.cursor() as cursor:
        cursor.execute(*_join(statements))
        for _ in statements:
            results.append(cursor.fetchall())
            cursor.nextset()
    return results


@contextmanager
def read_ahead(statements: Iterable[Statement]) -> Iterator[None]:
    """Send what is unsent, and with it the queries that a block is going to `fetch`. Each answer serves once.

    The block's lock must cover what they read, and the block must not change that before it fetches it.
    """
    queries = list(statements) if connection.vendor == "postgresql" else []
    _state.answers = dict(zip(queries, fetch_together(queries), strict=True)) if queries else {}
    _send_unsent()
    try:
        yield
    finally:
        _state.answers = {}


def send_later(statement: Statement) -> None:
    """Run a write whose result nobody needs. In a transaction it travels in front of the next statement."""
    if _state.unsent is None:
        with connection.cursor() as cursor:
            cursor.execute(*statement)
    else:
        _state.unsent.append(statement)


@contextmanager
def allow_sending_later() -> Iterator[None]:
    """Wrap the inside of a transaction or a savepoint. What is unsent at its end is sent, or dropped on a rollback."""
    if connection.vendor != "postgresql":
        yield
        return
    outer = _state.unsent
    _state.unsent = []
    try:
        with connection.execute_wrapper(_send_unsent_first):
            yield
            _send_unsent()
    finally:
        _state.unsent = outer


def _send_unsent_first(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
    cursor = context["cursor"]
    is_server_side = hasattr(cursor, "name")
    if many or is_server_side or not isinstance(params, list | tuple):
        _send_unsent()
    unsent = _take_unsent()
    if not unsent:
        return execute(sql, params, many, context)
    result = execute(*_join([*unsent, Statement(sql, tuple(params))]), many, context)
    for _ in unsent:
        cursor.nextset()
    return result


def _send_unsent() -> None:
    unsent = _take_unsent()
    if unsent and not connection.get_rollback():
        with connection.cursor() as cursor:
            cursor.execute(*_join(unsent))


def _take_unsent() -> list[Statement]:
    if not _state.unsent:
        return []
    unsent = _state.unsent.copy()
    _state.unsent.clear()
    return unsent


def _join(statements: Sequence[Statement]) -> Statement:
    sql = ";\n".join(statement.sql for statement in statements)
    return Statement(sql, tuple(param for statement in statements for param in statement.params))
