"""Restores a backup. It is unpacked and brought up to date aside, and only then takes the live data's place."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock

from memadmin.core.access import Access, Permission
from memadmin.core.cli.base import migrate
from memadmin.core.errors import Conflict, Problem
from memadmin.core.secrets import make_private_folder
from memadmin.site.backup import archive, report, restore_process, secrets
from memadmin.site.backup.archive import BackupFile
from memadmin.site.backup.ledger import connections, document, events
from memadmin.site.backup.ledger.document import Ledger
from memadmin.tenants.models import Staff, Tenant
from memadmin.trail.models import Event

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def check_backup(access: Access, backup: BackupFile, *, replaced: Collection[str] = ()) -> None:
    """Refuse a backup that cannot be restored here. `replaced` names the secrets that are not to be the backup's."""
    access.require(Permission.MANAGE, ())
    require_sqlite()
    if settings.DEMO and not backup.demo:
        raise Conflict(f"{settings.DATA_DIR} is the demo's folder. Name another in MEMADMIN_DATA_DIR.")
    secrets.require_secrets(backup, replaced)


def require_sqlite() -> None:
    archive.require_sqlite("use `pg_restore`, and then `memadmin ledger apply FILE`")


def restore(
    access: Access, backup: BackupFile, given_ledger: Ledger | None = None, *, replaced: Collection[str] = ()
) -> list[str]:
    """Return the report's lines. Until the last step, a failure leaves the data folder as it was."""
    check_backup(access, backup, replaced=replaced)
    _require_idle()
    if _is_readable():
        migrate(claim=False)
    # Other commands wait for this lock.
    with FileLock(settings.DATA_DIR / "migrate.lock"), _create_staging_folder() as folder:
        archive.unpack(backup, folder)
        live = _read_live_ledger(access, backup, folder)
        if live and _can_decrypt_live_credentials():  # The ledger carries them as they are, so their secret must stay.
            replaced = [*replaced, "encryption"]
        new_secrets = secrets.choose_after_restore(backup, replaced)
        plan = {"live": live, "given": given_ledger, "backup": {"backup": backup.id, "made_at": backup.made_at}}
        (folder / restore_process.PLAN).write_text(json.dumps(plan))
        lines = _run_restore_process(folder, new_secrets)
        if live:
            lines.insert(0, report.describe_undone(_get_database_path(), folder / archive.DATABASE))
        if live and backup.version == 1:
            lines.append(report.UNMARKED)
        _require_idle()
        _replace_live_data(folder, new_secrets, demo=backup.demo)
    return lines


def drop_unfinished_restore() -> None:
    """Delete the unpacked backup that a killed restore leaves behind, since no erasure would reach it."""
    shutil.rmtree(settings.DATA_DIR / "restoring", ignore_errors=True)
    if connection.vendor == "sqlite":
        Path(f"{_get_database_path()}-restored").unlink(missing_ok=True)


@contextmanager
def _create_staging_folder() -> Iterator[Path]:
    drop_unfinished_restore()
    try:
        yield make_private_folder(settings.DATA_DIR / "restoring")
    finally:
        drop_unfinished_restore()


def _get_database_path() -> Path:
    return Path(connection.settings_dict["NAME"]).resolve()


def _require_idle() -> None:
    """Refuse if anything else has the database open. In WAL mode, SQLite gives no exclusive lock then."""
    connection.close()
    try:
        with closing(sqlite3.connect(_get_database_path(), timeout=1)) as database:
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in _DAMAGED:
            busy = "A server or another program is running on this data folder. Stop it, and restore again."
            raise Conflict(busy if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY else str(error)) from None


def _is_readable() -> bool:
    with _suppress_damage():
        if "django_migrations" in connection.introspection.table_names():
            connection.cursor().execute("SELECT * FROM django_migrations").fetchall()
            return True
    return False


@contextmanager
def _suppress_damage() -> Iterator[None]:
    """Suppress the errors of a damaged database. Damage is a reason to restore, so it must not prevent one."""
    try:
        yield
    except DatabaseError as error:
        if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
            raise


def _read_live_ledger(access: Access, backup: BackupFile, folder: Path) -> Ledger | None:
    """Return the live data's ledger, and write its audit events since the backup into the folder."""
    heads = archive.read_chain_heads(folder)
    live = None
    with (folder / restore_process.EVENTS).open("w") as file, _suppress_damage():
        if _is_readable() and (Tenant.objects.exists() or Staff.objects.exists()):
            # A shared audit event also identifies the installation, where its secrets were lost and made anew.
            shared = (Event.objects.filter(chain=name, seq=seq, hash=head) for name, (seq, head) in heads.items())
            if secrets.get_hash_secret(backup) != settings.HASH_SECRET and not any(rows.exists() for rows in shared):
                raise Conflict(f"{settings.DATA_DIR} holds another installation's data. Restore into an empty folder.")
            live = document.build_ledger(access, hash_secret=secrets.get_hash_secret(backup))
            file.writelines(events.dump_events_after(heads))
    return live


def _can_decrypt_live_credentials() -> bool:
    with _suppress_damage():
        readable, _ = connections.count_credentials()
        return readable > 0
    return False


def _run_restore_process(folder: Path, new_secrets: dict[str, str]) -> list[str]:
    staging_env = {"MEMADMIN_DATA_DIR": str(folder), "MEMADMIN_DEMO": "false", "DATABASE_URL": ""}
    env = os.environ | staging_env | {secrets.get_variable_name(name): secret for name, secret in new_secrets.items()}
    command = [sys.executable, "-P", "-m", restore_process.__name__]
    process = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=False)
    answer = json.loads(process.stdout or "{}")
    if process.returncode:
        raise Problem(f"Nothing was restored. {answer.get('error', 'The messages above say why.')}")
    return answer["report"]


def _replace_live_data(folder: Path, new_secrets: dict[str, str], *, demo: bool) -> None:
    """Move the restored data into place. The database goes last, so a restore that is killed here can be run again."""
    database = _get_database_path()
    incoming = Path(shutil.move(folder / archive.DATABASE, f"{database}-restored"))  # DATABASE_URL may be elsewhere.
    for name, secret in new_secrets.items():
        if secrets.is_from_environment(name):
            continue
        (folder / name).touch(0o600)
        with (folder / name).open("w") as file:
            file.write(secret)
            file.flush()
            os.fsync(file.fileno())
        (folder / name).replace(make_private_folder(settings.DATA_DIR / "secrets") / name)
    for storage in archive.list_storages():
        shutil.rmtree(settings.DATA_DIR / storage, ignore_errors=True)
        if (folder / storage).exists():
            shutil.copytree(folder / storage, settings.DATA_DIR / storage, dirs_exist_ok=True)
    if demo:
        settings.DEMO_FLAG_FILE.touch()
    for suffix in ("-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    incoming.replace(database)
