"""Upkeep that leaves deleted rows nowhere in the database's files."""

import time
from collections.abc import Callable, Iterable

from django.db import OperationalError, connection

_PATIENCE_MS = 1000
SCRUB_SECONDS = 20

_LOCK_NOT_AVAILABLE = "55P03"
_FILE = "SELECT pg_relation_filenode(%s::regclass)"
# Even VACUUM FULL keeps a deleted row while a transaction, a reader or a standby from before the delete is there.
_NONE_OLDER = """SELECT pg_snapshot_xmin(pg_current_snapshot()) > %(now)s::xid8 AND NOT EXISTS (
    SELECT FROM (
        SELECT backend_xmin FROM pg_stat_activity WHERE coalesce(datname = current_database(), true)
        UNION ALL SELECT xmin FROM pg_replication_slots
    ) AS readers WHERE age(backend_xmin) >= age(%(now)s::xid8::xid))"""


class NotRewritten(Exception):
    """PostgreSQL passed tables by. It does so, with only a warning, for a role that may not vacuum them."""

    def __init__(self, tables: list[str]) -> None:
        super().__init__(", ".join(tables))
        self.tables = tables


def empty_write_ahead_log() -> bool:
    """Secure delete blanks a row's page only in the log. The old page stays, there or in the database, until this."""
    if connection.vendor != "sqlite":
        return False
    with connection.cursor() as cursor:
        [usual] = cursor.execute("PRAGMA busy_timeout").fetchone()
        # Writers wait while this waits for a reader, so it gives up early, and leaves the log for its next turn.
        cursor.execute(f"PRAGMA busy_timeout={_PATIENCE_MS}")
        try:
            busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual}")
    return not busy


def scrub(tables: Iterable[str]) -> bool:
    """Write the files anew from the live rows, while writers wait. False if a long reader kept the old ones."""
    if connection.vendor == "postgresql":
        return _scrub_postgresql(tables)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")  # Secure delete misses the copies left when rows moved between pages.
    return _soon(empty_write_ahead_log)


def _scrub_postgresql(tables: Iterable[str]) -> bool:
    """A plain VACUUM leaves words in the heap and in indexes, and the planner's statistics hold sample values."""
    skipped: list[str] = []
    with connection.cursor() as cursor:

        def outlast_readers() -> bool:
            [now] = cursor.execute("SELECT pg_current_xact_id()::text").fetchone()
            return _soon(lambda: cursor.execute(_NONE_OLDER, {"now": now}).fetchone()[0])

        def rewrite(table: str, options: str) -> None:
            name = connection.ops.quote_name(table)
            before = cursor.execute(_FILE, [name]).fetchone()
            cursor.execute(f"VACUUM ({options}) {name}")
            if cursor.execute(_FILE, [name]).fetchone() == before:
                skipped.append(table)

        if not outlast_readers():
            return False
        # Every query waits behind this one's lock, so it must not wait long itself.
        cursor.execute(f"SET lock_timeout = '{SCRUB_SECONDS}s'")
        try:
            for table in tables:
                rewrite(table, "FULL, ANALYZE")
            if outlasted := outlast_readers():
                rewrite("pg_statistic", "FULL")
            if skipped:
                raise NotRewritten(skipped)
            return outlasted
        except OperationalError as error:
            if getattr(error.__cause__, "sqlstate", "") != _LOCK_NOT_AVAILABLE:
                raise
            return False
        finally:
            cursor.execute("RESET lock_timeout")


def _soon(done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + SCRUB_SECONDS
    while not (is_done := done()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return is_done
