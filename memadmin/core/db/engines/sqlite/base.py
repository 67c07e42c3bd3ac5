"""SQLite has one writer anyway, but those who wait for it poll, and a busy one can lose every time. Here they queue."""

import threading
from collections import defaultdict

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from memadmin.core.db.engines import WAIT_SECONDS

_turns: dict[str, threading.Lock] = defaultdict(threading.Lock)  # For each file.


class _NoTurn(OperationalError):
    sqlite_errorname = "SQLITE_BUSY"


class DatabaseWrapper(base.DatabaseWrapper):
    _turn: "threading.Lock | None" = None

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        if not autocommit and not self._turn:
            if not (turn := _turns[str(self.settings_dict["NAME"])]).acquire(timeout=WAIT_SECONDS):
                raise _NoTurn("database is locked")
            self._turn = turn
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

    def _end_turn(self) -> None:
        if turn := self._turn:
            self._turn = None
            turn.release()
