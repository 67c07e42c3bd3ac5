"""Lets maintenance wait for other connections without making them wait for it."""

import time
from collections.abc import Callable

from django.db import OperationalError, connection

from memadmin.core.db.sql import fetch_rows
from memadmin.core.db.timeouts import without_timeouts

_PAUSE_SECONDS = 0.2
_MOMENT_SECONDS = 0.1
_LOCK_CONFLICTS = ("55P03", "40P01")  # A lock's timeout, and a deadlock.
# A standby that reports its queries, and a replication slot, count as readers too.
_NO_OLDER_READERS_SQL = """SELECT pg_snapshot_xmin(pg_current_snapshot()) > %s::xid8 AND NOT EXISTS (
    SELECT FROM (
        SELECT backend_xmin FROM pg_stat_activity WHERE coalesce(datname = current_database(), true)
            AND backend_type IS DISTINCT FROM 'autovacuum worker'
        UNION ALL SELECT xmin FROM pg_replication_slots
    ) AS readers WHERE age(backend_xmin) >= age(%s::xid8::xid))"""


class DatabaseInUse(Exception):
    """Another connection was in the way for as long as maintenance would wait."""


def wait_until(is_done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() >= deadline:
            raise DatabaseInUse
        time.sleep(_PAUSE_SECONDS)


def wait_for_older_readers(seconds: float) -> None:
    """Wait until every PostgreSQL transaction and snapshot from before this call has ended."""
    [(now,)] = fetch_rows("SELECT pg_current_xact_id()::text", [])
    wait_until(lambda: fetch_rows(_NO_OLDER_READERS_SQL, [now, now])[0][0], seconds)


def retry_while_locked(attempt: Callable[[], object], seconds: float) -> None:
    """Repeat an attempt until none of the PostgreSQL locks that it asks for times out."""

    def succeeds() -> bool:
        try:
            attempt()
        except OperationalError as error:
            if getattr(error.__cause__, "sqlstate", "") not in _LOCK_CONFLICTS:
                raise
            return False
        return True

    wait_until(succeeds, seconds)


def execute_exclusively(sql: str, seconds: float) -> None:
    """Run a statement that locks others out. They queue behind it even while it waits, so each try is brief."""
    with without_timeouts(lock_seconds=_MOMENT_SECONDS), connection.cursor() as cursor:
        retry_while_locked(lambda: cursor.execute(sql), seconds)


def shorten_lock_waits() -> None:
    """Wait only a moment for each lock in the rest of this PostgreSQL transaction."""
    fetch_rows("SELECT set_config('lock_timeout', %s, true)", [f"{_MOMENT_SECONDS}s"])
