"""Upkeep that leaves deleted rows nowhere in the database's files."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from django.db import connection

from memadmin.core.db import repack, waits
from memadmin.core.db.sql import fetch_rows
from memadmin.core.db.timeouts import without_timeouts

# SQLite rewrites this much in about a second. PostgreSQL holds nobody up for long, but would delay the receipt.
SMALL_DATABASE_BYTES = 32 * 2**20
SMALL_TABLE_BYTES = 4 * 2**20  # PostgreSQL locks such a table for a fraction of a second.

_CHECKPOINT_WAIT_MS = 50
_CHECKPOINT_SECONDS = 1
_SIZE_SQL = "SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(%s::text[]) AS name"
_FILE_NODE_SQL = "SELECT pg_relation_filenode(%s::regclass)"
_IS_OWNER_SQL = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = %s::regclass"
_INDEXES_SQL = """SELECT indexrelid::regclass::text, amname = 'hnsw', indisvalid
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
    WHERE indrelid = %s::regclass"""


class TablesNotRewritten(Exception):
    """PostgreSQL's role may not rewrite some tables, or they have something attached that a rewrite would lose."""

    def __init__(self, tables: list[str]) -> None:
        super().__init__(", ".join(tables))
        self.tables = tables


def is_quick_to_rewrite(tables: Collection[str]) -> bool:
    """Return whether `rewrite_tables` would be over in a second or two. It reads sizes, and no rows."""
    if connection.vendor == "postgresql":
        return _measure(tables) <= SMALL_DATABASE_BYTES
    [(size,)] = fetch_rows("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [])
    return size <= SMALL_DATABASE_BYTES


def empty_write_ahead_log() -> None:
    """Empty SQLite's log, or leave it for the next call if it is in use.

    Secure delete blanks a row's page only in the log. Until this runs, the old page stays there or in the database.
    """
    if connection.vendor == "sqlite":
        with suppress(waits.DatabaseInUse):
            waits.wait_until(_truncate_log, _CHECKPOINT_SECONDS)


def rewrite_tables(tables: Collection[str], patience: float) -> bool:
    """Rewrite the files from the live rows. On SQLite that is every table, and writers wait until it ends.

    Return False if another connection was in the way of a step for `patience` seconds, and so kept the old files.
    """
    try:
        with without_timeouts(lock_seconds=patience):
            if connection.vendor == "postgresql":
                _rewrite_postgresql(tables, patience)
            else:
                _rewrite_sqlite(patience)
    except waits.DatabaseInUse:
        return False
    return True


def _rewrite_sqlite(patience: float) -> None:
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")  # Secure delete misses the copies left when rows moved between pages.
    waits.wait_until(_truncate_log, patience)


def _truncate_log() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")  # This copies the pages, and holds up no writer.
        [usual_timeout] = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout={_CHECKPOINT_WAIT_MS}")  # Writers wait while the next waits for a reader.
        try:
            busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual_timeout}")
    return not busy


def _rewrite_postgresql(tables: Collection[str], patience: float) -> None:
    """Rewrite the tables and the planner's statistics, which hold samples of their values."""
    repack.drop_scratch(patience)
    waits.wait_for_older_readers(patience)  # Even VACUUM FULL keeps a deleted row that one of them can see.
    skipped = [table for table in tables if not _rewrite_table(table, patience)]
    waits.wait_for_older_readers(patience)
    if not _vacuum_full("pg_statistic", patience):
        skipped.append("pg_statistic")
    if skipped:
        raise TablesNotRewritten(skipped)


def _rewrite_table(table: str, patience: float) -> bool:
    """Rewrite a table in the way that suits it, and return whether that was allowed."""
    if any(is_vector_index for _, is_vector_index, _ in fetch_rows(_INDEXES_SQL, [table])):
        [(is_owner,)] = fetch_rows(_IS_OWNER_SQL, [table])
        if is_owner:
            waits.retry_while_locked(partial(_vacuum_in_place, table), patience)
        return is_owner
    if _measure([table]) <= SMALL_TABLE_BYTES:
        return _vacuum_full(table, patience)
    try:
        repack.repack_table(table, patience)
    except repack.CannotRepack:
        return False
    return True


def _vacuum_full(table: str, patience: float) -> bool:
    """Return whether the table got a new file. For a role that may not vacuum it, PostgreSQL gives only a warning."""
    name = connection.ops.quote_name(table)
    before = fetch_rows(_FILE_NODE_SQL, [name])
    waits.execute_exclusively(f"VACUUM (FULL) {name}", patience)
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE {name}")
    return fetch_rows(_FILE_NODE_SQL, [name]) != before


def _vacuum_in_place(table: str) -> None:
    """Clean a table and keep its file, since a new one would need its vector index built again, which takes hours.

    VACUUM blanks the deleted vectors in that index. The other indexes are rebuilt.
    """
    with connection.cursor() as cursor:
        cursor.execute(f"VACUUM (ANALYZE, INDEX_CLEANUP ON, TRUNCATE OFF) {connection.ops.quote_name(table)}")
        for index, is_vector_index, is_valid in fetch_rows(_INDEXES_SQL, [table]):
            if not is_valid:  # A rebuild that was interrupted left it.
                cursor.execute(f"DROP INDEX CONCURRENTLY {index}")
            elif not is_vector_index:
                cursor.execute(f"REINDEX INDEX CONCURRENTLY {index}")


def _measure(tables: Collection[str]) -> int:
    return fetch_rows(_SIZE_SQL, [list(tables)])[0][0]
