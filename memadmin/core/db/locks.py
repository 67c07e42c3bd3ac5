"""Locks that are shared by every process on one database, and are released when their owner ends."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout

from memadmin.core.db.sql import fetch_rows

_KEY = "hashtext('memadmin'), hashtext(%s)"  # With two parts, it never meets one of `core.db.locking`.
_POLL_SECONDS = 0.1


def exclusive_lock(name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
    """Take a named lock for a block, and yield whether it was taken. With `wait`, it always is."""
    return _advisory_lock(name, wait) if connection.vendor == "postgresql" else _file_lock(name, wait)


@contextmanager
def _file_lock(name: str, wait: bool) -> Iterator[bool]:
    lock = FileLock(settings.DATA_DIR / f"{name}.lock")
    with suppress(Timeout):
        lock.acquire(blocking=wait)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def _advisory_lock(name: str, wait: bool) -> Iterator[bool]:
    # A statement that waited would time out, and its snapshot would hold up an index that the owner is building.
    while True:
        [(is_taken,)] = fetch_rows(f"SELECT pg_try_advisory_lock({_KEY})", [name])
        if is_taken or not wait:
            break
        time.sleep(_POLL_SECONDS)
    session = connection.connection
    try:
        yield is_taken
    finally:
        if is_taken and connection.connection is session:  # A session that has ended took its locks with it.
            with suppress(DatabaseError), connection.cursor() as cursor:
                cursor.execute(f"SELECT pg_advisory_unlock({_KEY})", [name])
