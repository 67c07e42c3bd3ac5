"""Lets work that serves all tenants, such as a prune or a flush, pass by the rows that one of them has locked."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection
from django.db.models import QuerySet

from memadmin.core import limits
from memadmin.core.db.locking import LockPath, locked

LONG_WAIT = 1.0  # Seconds. It outlasts a busy app's queue of writes, which would otherwise be passed by every time.
_LOCK_NOT_AVAILABLE = "55P03"


class LockBusy(Exception):
    """Another transaction holds a lock that this one needed. Nothing was changed."""


@contextmanager
def locked_if_free(*paths: LockPath, seconds: float = 0.1) -> Iterator[None]:
    """Run a block as `locked` does, but raise `LockBusy` where a path or a row stays locked for more than a moment."""
    try:
        with locked():
            if connection.vendor == "postgresql":
                with connection.cursor() as cursor:
                    cursor.execute("SELECT set_config('lock_timeout', %s, true)", [f"{seconds}s"])
            with locked(*paths):
                yield
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            raise LockBusy from error
        raise


def delete_unlocked(rows: QuerySet[Any]) -> int:
    """Delete rows in short transactions, and return how many. One that is locked is left for the next time."""
    deleted = 0
    while rows.exists():
        with locked():
            free = rows.select_for_update(skip_locked=True, of=["self"])
            pks = list(free.values_list("pk", flat=True)[: limits.CHUNK])
            rows.model._default_manager.filter(pk__in=pks).delete()
        deleted += len(pks)
        if len(pks) < limits.CHUNK:
            break
    return deleted
