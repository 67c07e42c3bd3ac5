"""Queues SQLite's writers. Left to itself it has them poll, and under load one writer can lose every time."""

import threading
from collections import defaultdict

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from memadmin.core.db.engines import WAIT_SECONDS

_write_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)  # For each file.


class _LockTimeout(OperationalError):
    sqlite_errorname = "SQLITE_BUSY"


class DatabaseWrapper(base.DatabaseWrapper):
    _write_lock: "threading.Lock | None" = None

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        if not autocommit and not self._write_lock:
            lock = _write_locks[str(self.settings_dict["NAME"])]
            if not lock.acquire(timeout=WAIT_SECONDS):
                raise _LockTimeout("database is locked")
            self._write_lock = lock
        try:
            super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        finally:
            if autocommit or self.autocommit:  # The transaction has ended, or did not begin.
                self._release_lock()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self.connection is None or self.closed_in_transaction:  # Django never closes a database in memory.
                self._release_lock()

    def _release_lock(self) -> None:
        if lock := self._write_lock:
            self._write_lock = None
            lock.release()
