"""Upkeep that SQLite needs."""

from django.db import connection

_PATIENCE_MS = 1000


def empty_write_ahead_log() -> None:
    """Secure delete blanks a row's page only in the log. The old page stays, there or in the database, until this."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        [usual] = cursor.execute("PRAGMA busy_timeout").fetchone()
        # Writers wait while this waits for a reader, so it gives up early, and leaves the log for its next turn.
        cursor.execute(f"PRAGMA busy_timeout={_PATIENCE_MS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual}")
