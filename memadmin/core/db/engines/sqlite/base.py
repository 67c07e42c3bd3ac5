"""Sends every write to SQLite through one fair queue."""

import re
import threading
from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3 import base

from memadmin.core.db.engines.sqlite.write_queue import ProcessLock, WriteQueue
from memadmin.core.db.timeouts import Timeouts

_WRITE = re.compile(
    r"\s*(INSERT|UPDATE|DELETE|REPLACE|CREATE|DROP|ALTER|VACUUM(?!\s+INTO)|PRAGMA wal_checkpoint\(TRUNCATE)\b",
    re.IGNORECASE,
)
_LONGEST_BUSY_MS = 2**31 - 1

_queues: dict[str, WriteQueue] = {}  # For each file.
_queues_guard = threading.Lock()


class DatabaseWrapper(base.DatabaseWrapper):
    timeouts = Timeouts()
    _held_queue: WriteQueue | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(self._queue_lone_write)

    def init_connection_state(self) -> None:
        super().init_connection_state()
        self.set_timeouts(self.timeouts)

    def set_timeouts(self, timeouts: Timeouts) -> None:
        self.timeouts = timeouts
        if self.connection:  # SQLite itself waits only for those outside the queue, such as its own shell.
            milliseconds = _LONGEST_BUSY_MS if timeouts.lock is None else round(timeouts.lock * 1000)
            self.connection.execute(f"PRAGMA busy_timeout={milliseconds}")

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        if not autocommit and not self._held_queue:
            self._held_queue = self._wait_for_turn()
        try:
            super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        finally:
            if autocommit or self.autocommit:  # The transaction has ended, or did not begin.
                self._end_turn()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self.connection is None or self.closed_in_transaction:  # Django never closes a database in memory.
                self._end_turn()

    def _queue_lone_write(self, execute: Callable[..., Any], sql: str, *args: Any) -> Any:
        if self._held_queue or not _WRITE.match(sql):
            return execute(sql, *args)
        queue = self._wait_for_turn()
        try:
            return execute(sql, *args)
        finally:
            queue.release()

    def _wait_for_turn(self) -> WriteQueue:
        name = str(self.settings_dict["NAME"])
        with _queues_guard:
            if name not in _queues:
                _queues[name] = WriteQueue(None if self.is_in_memory_db() else ProcessLock(name))
        _queues[name].acquire(self.timeouts.lock)
        return _queues[name]

    def _end_turn(self) -> None:
        if queue := self._held_queue:
            self._held_queue = None
            queue.release()
