"""Moves an installation from SQLite to PostgreSQL: every table as it is, in one transaction and in constant memory."""

import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import psycopg
from django.apps import apps
from django.conf import settings
from django.core.files.storage import FileSystemStorage, storages
from django.db import connection, models
from django.db.migrations.recorder import MigrationRecorder

from memadmin.backends.memory import derive_key
from memadmin.core.access import Access, Permission
from memadmin.core.cli.base import is_from_newer_release
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.core.db.timeouts import without_timeouts
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.models import require_same_secrets
from memadmin.core.storage.files import list_file_names
from memadmin.site.backup.archive import list_storages
from memadmin.tenants.models import Staff, Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action

# The indexes that no constraint needs.
_INDEXES = """SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = ANY(%s::regclass[]) AND NOT (indisunique OR indisexclusion)"""

Say = Callable[[str], None]


def move_database(access: Access, file: Path, say: Say) -> int:
    """Copy the SQLite file, which keeps its rows, into an empty PostgreSQL database. Return the row count."""
    access.require(Permission.MANAGE, ())
    if connection.vendor != "postgresql":
        raise Invalid("Set DATABASE_URL to the PostgreSQL database to move to. See docs/deployment.md.")
    with _open_exclusively(file) as source:
        _require_movable(source, file)
        is_older = _read_migrations(source) != set(MigrationRecorder(connection).applied_migrations())
    if is_older:
        say(f"Upgrading {file} to this release.")
        _migrate(file)
    all_models = apps.get_models(include_auto_created=True)
    stored_models = [model for model in all_models if model._meta.managed and not model._meta.proxy]
    tables = [connection.ops.quote_name(model._meta.db_table) for model in stored_models]
    with _open_exclusively(file) as source, without_timeouts(), locked(EVERYTHING), connection.cursor() as cursor:
        _require_movable(source, file)
        cursor.execute(f"TRUNCATE {', '.join(tables)}")  # Migrating made content types and permissions.
        indexes = cursor.execute(_INDEXES, [tables]).fetchall()
        for name, _ in indexes:  # Building an index at the end is far quicker than keeping it up.
            cursor.execute(f"DROP INDEX {name}")
        rows = sum(_copy_table(source, cursor.cursor, model, say) for model in stored_models)
        say("Building the indexes.")
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for _, definition in indexes:
            cursor.execute(definition)
        cursor.execute(f"ANALYZE {', '.join(tables)}")
        _copy_files()
        require_same_secrets()
        chains.append_event(chains.INSTALLATION, access.actor, Action.DATABASE_MOVED, rows=rows)
    return rows


@contextmanager
def _open_exclusively(file: Path) -> Iterator[sqlite3.Connection]:
    """Open and lock the file. In WAL mode, SQLite gives an exclusive lock only while nothing else has it open."""
    if not file.is_file():
        raise Invalid(f"There is no SQLite database at {file}. Set MEMADMIN_DATA_DIR, or name the file with --from.")
    try:
        with closing(sqlite3.connect(file, timeout=1)) as source:
            source.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE")
            yield source
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
            raise Conflict(f"A server or another program has {file} open. Stop it, and move again.") from None
        raise Invalid(f"Nothing was moved. {file} is damaged, or is not a database of memadmin's.") from None


def _require_movable(source: sqlite3.Connection, file: Path) -> None:
    if any(model._default_manager.exists() for model in (Tenant, Staff)):
        raise Conflict("The PostgreSQL database already holds an installation. Name an empty one in DATABASE_URL.")
    if is_from_newer_release(_read_migrations(source)):
        raise Conflict(f"{file} is from a newer memadmin. Upgrade this one, and move again.")
    sample = "SELECT key, project_id, app_id, namespace, public_id FROM local_row LIMIT 1"
    for key, project, app, namespace, memory_id in source.execute(sample):
        if key != derive_key(project, app or None, namespace or None, memory_id):
            raise Conflict(f"{file} was written with another hash secret. Use its data folder, and a new database.")


def _read_migrations(source: sqlite3.Connection) -> set[tuple[str, str]]:
    return set(source.execute("SELECT app, name FROM django_migrations"))


def _migrate(file: Path) -> None:
    """Migrate the file in a process of its own, since the settings name one database and are read at start-up."""
    env = os.environ | {"DATABASE_URL": f"sqlite:///{quote(str(file))}", "MEMADMIN_FILES": ""}
    command = [sys.executable, "-P", "-m", "memadmin", "migrate", "--verbosity", "0"]
    if subprocess.run(command, env=env, check=False).returncode:
        raise Conflict(f"Nothing was moved. {file} is from an older memadmin, and its upgrade failed as shown above.")


def _copy_table(source: sqlite3.Connection, cursor: psycopg.Cursor, model: type[models.Model], say: Say) -> int:
    """Copy a table. PostgreSQL parses each value as SQLite stores it, so no default or `auto_now` can change one."""
    table = model._meta.db_table
    quoted_table = connection.ops.quote_name(table)
    fields = [field for field in model._meta.local_concrete_fields if not field.generated]
    columns = [connection.ops.quote_name(field.column) for field in fields]
    suffixes = [" || ' microseconds'" if isinstance(field, models.DurationField) else "" for field in fields]
    values = [column + suffix for column, suffix in zip(columns, suffixes, strict=True)]
    try:
        with cursor.copy(f"COPY {quoted_table} ({', '.join(columns)}) FROM STDIN") as copy:
            for row in source.execute(f"SELECT {', '.join(values)} FROM {quoted_table}"):
                copy.write_row(row)
    except psycopg.Error as error:  # Its message would quote the row.
        raise Invalid(f"Nothing was moved. PostgreSQL refused a row of {table}: {type(error).__name__}.") from None
    count = cursor.rowcount
    if count:
        say(f"{table}: {count:,}")
    # The audit log knows deleted things by their numbers, so the count goes on from the last one given out.
    for (last,) in source.execute("SELECT seq FROM sqlite_sequence WHERE name = ? AND seq > 0", [table]):
        cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [table, model._meta.pk.column, last])
    return count


def _copy_files() -> None:
    for store in list_storages():
        old = FileSystemStorage(settings.DATA_DIR / store)
        new = storages[store]
        for name in list_file_names(old):
            if not (new.exists(name) and new.size(name) == old.size(name)):
                new.delete(name)  # What a move that was cut short left of it.
                with old.open(name) as file:
                    new.save(name, file)
