"""Upkeep that leaves deleted rows nowhere in the database's files."""

import time
from collections.abc import Iterable

from django.db import connection

_PATIENCE_MS = 1000
SCRUB_SECONDS = 20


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
    """Write the files anew from the live rows, while writers wait. False if a long reader kept SQLite's log."""
    with connection.cursor() as cursor:
        if connection.vendor != "sqlite":
            # A plain VACUUM leaves words in the heap and in indexes, and the planner's statistics hold sample values.
            for table in tables:
                cursor.execute(f"VACUUM (FULL, ANALYZE) {connection.ops.quote_name(table)}")
            return True
        cursor.execute("VACUUM")  # Secure delete misses the copies left when rows moved between pages.
    deadline = time.monotonic() + SCRUB_SECONDS
    while not (emptied := empty_write_ahead_log()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return emptied
