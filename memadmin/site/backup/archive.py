"""The backup file: a ZIP archive of a manifest, the secrets, the database and the stored files.

One with a passphrase is a ZIP archive too, which contains that whole file, encrypted.
"""

import errno
import json
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from django.conf import settings
from django.db import connection

from memadmin.core.cli.base import is_from_newer_release
from memadmin.core.errors import Invalid
from memadmin.core.secrets import SECRET_SETTINGS
from memadmin.core.times import clean_time, to_iso
from memadmin.site.backup import encryption

KIND = "memadmin-backup"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
SECRETS = "secrets.json"
DATABASE = "memadmin.sqlite3"
_NEWER = "{} was made by a newer memadmin. Upgrade this one, and restore again."
# What `zipfile` and `json` raise for one wrong byte depends on where it is.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, RuntimeError)


@dataclass(frozen=True, repr=False)
class BackupFile:
    path: Path
    decrypted: IO[bytes] | None
    version: int
    id: str
    made_at: str
    demo: bool
    files: list[str]
    secrets: dict[str, str]
    left_out: dict[str, str]  # A fingerprint of each secret that came from the environment.


def list_storages() -> list[str]:
    """Return the names of the file storages. Each is the folder of that name in the data folder."""
    return [name for name in settings.STORAGES if name != "staticfiles"]


def require_sqlite(instead: str) -> None:
    if connection.vendor != "sqlite":
        raise Invalid(f"This command is for SQLite. On PostgreSQL, {instead}. See docs/backup.md.")


def is_encrypted(path: Path) -> bool:
    """Say whether a backup has a passphrase. A file that is no backup is an error."""
    with _open_zip(path) as archive:
        return bool(_read_manifest(path, archive).get("encrypted"))


@contextmanager
def open_backup(path: Path, get_passphrase: Callable[[], str]) -> Iterator[BackupFile]:
    """Read a backup of either kind. What is decrypted goes to a file with no name, so not even a kill leaves it."""
    if not is_encrypted(path):
        yield read_backup(path)
        return
    passphrase = get_passphrase()
    with tempfile.TemporaryFile(dir=settings.DATA_DIR) as decrypted:
        with _open_zip(path) as archive:
            encryption.decrypt(archive, decrypted, passphrase)
        yield read_backup(path, decrypted)


def read_backup(path: Path, decrypted: IO[bytes] | None = None) -> BackupFile:
    with _open_zip(path, decrypted) as archive:
        manifest = _read_manifest(path, archive)
        secrets = json.loads(archive.read(SECRETS))
        left_out = manifest.get("left_out", {})
        return BackupFile(
            path,
            decrypted,
            version=manifest["v"],
            id=str(manifest["id"]),
            made_at=to_iso(clean_time(manifest["made_at"], "made_at")),
            demo=manifest["demo"],
            files=[_clean_file_name(name) for name in manifest["files"]],
            secrets={name: secrets[name] for name in SECRET_SETTINGS if name not in left_out},
            left_out={name: str(left_out[name]) for name in SECRET_SETTINGS if name in left_out},
        )


def unpack(backup: BackupFile, folder: Path) -> None:
    """Make a data folder of the backup, checking every part of it."""
    with _open_zip(backup.path, backup.decrypted) as archive:
        for name in (DATABASE, *backup.files):
            (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / name).touch(0o600)
            with archive.open(name) as source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target)
    try:
        with closing(sqlite3.connect(folder / DATABASE)) as database:
            is_intact = database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
            applied = set(database.execute("SELECT app, name FROM django_migrations"))
    except sqlite3.DatabaseError:
        is_intact = False
    if not is_intact:
        raise Invalid(f"The database in {backup.path} is damaged. Try another backup.", code="damaged")
    if is_from_newer_release(applied):
        raise Invalid(_NEWER.format(backup.path), code="newer")


def read_chain_heads(folder: Path) -> dict[str, tuple[int, str]]:
    """Return the length and head of each audit chain in an unpacked backup."""
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        rows = database.execute("SELECT name, length, head FROM trail_chain")
        return {name: (length, head) for name, length, head in rows}


@contextmanager
def _open_zip(path: Path, decrypted: IO[bytes] | None = None) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise Invalid(f"There is no file {path}.")
    try:
        with zipfile.ZipFile(decrypted or path) as archive:
            yield archive
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # The disk's fault, not the file's.
            raise
        raise Invalid(f"{path} is damaged or cut off, or is not a backup of memadmin's.", code="damaged") from None


def _read_manifest(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["kind"] != KIND:
        raise ValueError
    if manifest["v"] > FORMAT_VERSION:
        raise Invalid(_NEWER.format(path), code="newer")
    return manifest


def _clean_file_name(name: str) -> str:
    storage, *rest = PurePosixPath(name).parts
    if storage not in list_storages() or not rest or ".." in rest or "\\" in name:
        raise ValueError
    return name
