"""Upkeep that leaves deleted rows nowhere in the database's files."""

import time
from collections.abc import Callable, Iterable

from django.db import OperationalError, connection

_CHECKPOINT_WAIT_MS = 1000
SCRUB_SECONDS = 20

_LOCK_NOT_AVAILABLE = "55P03"
_FILE_NODE_SQL = "SELECT pg_relation_filenode(%s::regclass)"
# Even VACUUM FULL keeps a deleted row while a transaction, a reader or a standby from before the delete is there.
_NO_OLDER_READERS_SQL = """SELECT pg_snapshot_xmin(pg_current_snapshot()) > %(now)s::xid8 AND NOT EXISTS (
    SELECT FROM (
        SELECT backend_xmin FROM pg_stat_activity WHERE coalesce(datname = current_database(), true)
        UNION ALL SELECT xmin FROM pg_replication_slots
    ) AS readers WHERE age(backend_xmin) >= age(%(now)s::xid8::xid))"""


class TablesNotRewritten(Exception):
    """PostgreSQL skipped some tables. It does so, with only a warning, for a role that may not vacuum them."""

    def __init__(self, tables: list[str]) -> None:
        super().__init__(", ".join(tables))
        self.tables = tables


def empty_write_ahead_log() -> bool:
    """Empty SQLite's log, and return whether that worked.

    Secure delete blanks a row's page only in the log. Until this runs, the old page stays there or in the database.
    """
    if connection.vendor != "sqlite":
        return False
    with connection.cursor() as cursor:
        [usual_timeout] = cursor.execute("PRAGMA busy_timeout").fetchone()
        # Writers wait while this waits for a reader, so it gives up early, and leaves the log for its next run.
        cursor.execute(f"PRAGMA busy_timeout={_CHECKPOINT_WAIT_MS}")
        try:
            busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual_timeout}")
    return not busy


def rewrite_tables(tables: Iterable[str]) -> bool:
    """Rewrite the files from the live rows while writers wait. Return False if a long reader kept the old files."""
    if connection.vendor == "postgresql":
        return _scrub_postgresql(tables)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")  # Secure delete misses the copies left when rows moved between pages.
    return _wait_until(empty_write_ahead_log)


def _scrub_postgresql(tables: Iterable[str]) -> bool:
    """Rewrite the tables and the planner's statistics. A plain VACUUM would leave words in both, and in indexes."""
    skipped: list[str] = []
    with connection.cursor() as cursor:

        def wait_for_readers() -> bool:
            [now] = cursor.execute("SELECT pg_current_xact_id()::text").fetchone()
            return _wait_until(lambda: cursor.execute(_NO_OLDER_READERS_SQL, {"now": now}).fetchone()[0])

        def rewrite(table: str, options: str) -> None:
            name = connection.ops.quote_name(table)
            before = cursor.execute(_FILE_NODE_SQL, [name]).fetchone()
            cursor.execute(f"VACUUM ({options}) {name}")
            if cursor.execute(_FILE_NODE_SQL, [name]).fetchone() == before:
                skipped.append(table)

        if not wait_for_readers():
            return False
        # Every query waits behind this one's lock, so it must not wait long itself.
        cursor.execute(f"SET lock_timeout = '{SCRUB_SECONDS}s'")
        try:
            for table in tables:
                rewrite(table, "FULL, ANALYZE")
            readers_ended = wait_for_readers()
            if readers_ended:
                rewrite("pg_statistic", "FULL")
            if skipped:
                raise TablesNotRewritten(skipped)
            return readers_ended
        except OperationalError as error:
            if getattr(error.__cause__, "sqlstate", "") != _LOCK_NOT_AVAILABLE:
                raise
            return False
        finally:
            cursor.execute("RESET lock_timeout")


def _wait_until(is_done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + SCRUB_SECONDS
    while not is_done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.2)
    return True
