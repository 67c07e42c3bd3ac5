"""Reads many tables as they were at one moment, while writers go on."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from memadmin.core.db.locking import locked
from memadmin.core.db.repack import hold_off_swaps


@contextmanager
def read_snapshot() -> Iterator[None]:
    """Run a block that only reads, and that sees nothing committed after its first query.

    Inside a transaction, the block sees what that transaction does.
    """
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "postgresql":
        with locked():
            _execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            hold_off_swaps()
            # As in pg_dump: a table that was replaced after the snapshot began would look empty. No write waits.
            tables = map(connection.ops.quote_name, sorted(connection.introspection.django_table_names()))
            _execute(f"LOCK TABLE {', '.join(tables)} IN ACCESS SHARE MODE")
            yield
    else:
        _execute("BEGIN DEFERRED")  # Django's own transactions begin by taking SQLite's one write lock.
        try:
            yield
        finally:
            _execute("ROLLBACK")


def _execute(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
