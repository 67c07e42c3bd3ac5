"""Locks that hold across every process on one database, and end with their holder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout

_KEY = "hashtext('memadmin'), hashtext(%s)"  # With two parts, it never meets the lock that transactions take.


def exclusive(name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
    """Says whether the lock was had, which is always so with `wait`."""
    return _in_postgresql(name, wait) if connection.vendor == "postgresql" else _in_file(name, wait)


@contextmanager
def _in_file(name: str, wait: bool) -> Iterator[bool]:
    lock = FileLock(settings.DATA_DIR / f"{name}.lock")
    with suppress(Timeout):
        lock.acquire(blocking=wait)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def _in_postgresql(name: str, wait: bool) -> Iterator[bool]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {'pg_advisory_lock' if wait else 'pg_try_advisory_lock'}({_KEY})", [name])
        held, session = wait or cursor.fetchone()[0], connection.connection
    try:
        yield held
    finally:
        if held and connection.connection is session:  # A session that has ended took its locks with it.
            with suppress(DatabaseError), connection.cursor() as cursor:
                cursor.execute(f"SELECT pg_advisory_unlock({_KEY})", [name])
