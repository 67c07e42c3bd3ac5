"""Makes a backup, while the server runs or not."""

import json
import os
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import IO

from django.conf import settings
from django.core.files.storage import storages
from django.db import connection
from django.utils import timezone

from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.times import to_iso
from memadmin.site.backup import archive, encryption, secrets
from memadmin.trail import chains
from memadmin.trail.actions import Action


def back_up(access: Access, path: Path, *, passphrase: str | None = None) -> None:
    """Write the file whole or not at all, so that a failure leaves an earlier backup of that name as it was."""
    access.require(Permission.MANAGE, ())
    archive.require_sqlite("use `pg_dump`")
    _require_replaceable(path)
    backup_id = str(uuid.uuid4())
    # Beside the target, and not in the data folder, which an erasure may be verifying meanwhile.
    with tempfile.TemporaryDirectory(prefix=f".{path.name[:100]}-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        with draft.open("wb") as file:
            if passphrase:
                _write_encrypted(file, backup_id, passphrase)
            else:
                _write_archive(file, Path(folder), backup_id)
            file.flush()
            os.fsync(file.fileno())
        chains.append_event(chains.INSTALLATION, access.actor, Action.BACKUP_MADE, backup=backup_id)
        draft.replace(path)


def _require_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise Invalid(f"There is no folder {path.parent}.")
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        try:
            archive.is_encrypted(path)
        except Invalid:
            raise Conflict(f"{path} exists, and is not a backup that this one could replace. Name another.") from None


def _write_encrypted(file: IO[bytes], backup_id: str, passphrase: str) -> None:
    """Write nothing in clear to the target's folder, which may be shared, or copied elsewhere as it changes."""
    with tempfile.TemporaryFile() as plain, zipfile.ZipFile(file, "w") as target:
        with tempfile.TemporaryDirectory(prefix="memadmin-backup-") as scratch:
            _write_archive(plain, Path(scratch), backup_id)
        plain.seek(0)
        encryption.encrypt(plain, target, passphrase)
        manifest = {"kind": archive.KIND, "v": archive.FORMAT_VERSION, "encrypted": True}
        target.writestr(archive.MANIFEST, json.dumps(manifest, indent=2))


def _write_archive(file: IO[bytes], scratch: Path, backup_id: str) -> None:
    # Listed first: a file that came after the snapshot would have no row, and so no erasure would find it.
    stored = [(storage, name) for storage in archive.list_storages() for name in _list_files(storage)]
    manifest = {
        "kind": archive.KIND,
        "v": archive.FORMAT_VERSION,
        "id": backup_id,
        "made_at": to_iso(timezone.now()),
        "memadmin": version("memadmin"),
        "demo": settings.DEMO,
        "left_out": secrets.fingerprint_left_out(),
    }
    snapshot = scratch / archive.DATABASE
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(snapshot)])  # One moment's rows, and nothing that was deleted.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        target.write(snapshot, archive.DATABASE)
        files = []
        for storage, name in stored:
            with (
                suppress(FileNotFoundError),  # Its import has ended, or its download has expired.
                storages[storage].open(name) as source,
                target.open(f"{storage}/{name}", "w", force_zip64=True) as copy,
            ):
                shutil.copyfileobj(source, copy)
                files.append(f"{storage}/{name}")
        target.writestr(archive.SECRETS, json.dumps(secrets.get_included()))
        target.writestr(archive.MANIFEST, json.dumps(manifest | {"files": files}, indent=2))


def _list_files(storage: str, folder: str = "") -> Iterator[str]:
    with suppress(FileNotFoundError):
        folders, files = storages[storage].listdir(folder)
        yield from (str(PurePosixPath(folder, name)) for name in files)
        for subfolder in folders:
            yield from _list_files(storage, str(PurePosixPath(folder, subfolder)))
