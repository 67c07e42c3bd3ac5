"""Queues SQLite's writers. Left to itself it has them poll with back-off, and one writer can lose every time."""

import fcntl
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from django.db import OperationalError

POLL_SECONDS = 0.001
# A process passes the lock among its threads for this long, so that many short writes share one gap in long work.
SLICE_SECONDS = 0.05
CROWDED_SECONDS = 5

# The web server sets it while it is short of threads. Writers then give up early, so that reads go on during long work.
is_crowded = threading.Event()


class LockTimeout(OperationalError):
    sqlite_errorname = "SQLITE_BUSY"

    def __init__(self) -> None:
        super().__init__("database is locked")


class ProcessLock:
    """A lock that processes take in turn. One that waits holds a turnstile, which the owner must pass to come back."""

    def __init__(self, database: str) -> None:
        self._turnstile = os.open(f"{database}-turnstile.lock", os.O_CREAT | os.O_RDWR, 0o600)
        self._writer = os.open(f"{database}-writer.lock", os.O_CREAT | os.O_RDWR, 0o600)
        self.taken_at: float | None = None

    def acquire(self, is_overdue: Callable[[], bool]) -> None:
        _lock_file(self._turnstile, is_overdue)
        try:
            _lock_file(self._writer, is_overdue)
            self.taken_at = time.monotonic()
        finally:
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)

    def release(self) -> None:
        self.taken_at = None
        fcntl.flock(self._writer, fcntl.LOCK_UN)


class WriteQueue:
    """Serves a process's threads in the order of their arrival. Only the first of them waits for other processes."""

    def __init__(self, process_lock: ProcessLock | None) -> None:
        self._process_lock = process_lock
        self._guard = threading.Lock()
        self._turns: deque[threading.Event] = deque()

    def acquire(self, seconds: float | None) -> None:
        started = time.monotonic()

        def is_overdue() -> bool:
            waited = time.monotonic() - started
            return seconds is not None and (waited >= seconds or (waited >= CROWDED_SECONDS and is_crowded.is_set()))

        turn = threading.Event()
        try:
            with self._guard:
                self._turns.append(turn)
                self._turns[0].set()
            while not turn.wait(SLICE_SECONDS):
                if is_overdue():
                    raise LockTimeout
            if self._process_lock and self._process_lock.taken_at is None:
                self._process_lock.acquire(is_overdue)
        except BaseException:
            self._leave(turn)
            raise

    def release(self) -> None:
        self._leave(self._turns[0])

    def _leave(self, turn: threading.Event) -> None:
        with self._guard:
            self._turns.remove(turn)
            if not turn.is_set():
                return
            lock = self._process_lock
            if lock and lock.taken_at and (not self._turns or time.monotonic() - lock.taken_at > SLICE_SECONDS):
                lock.release()
            if self._turns:
                self._turns[0].set()


def _lock_file(descriptor: int, is_overdue: Callable[[], bool]) -> None:
    """Lock a file by polling, since a call that blocks cannot be given a time-out."""
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if is_overdue():
            raise LockTimeout
        time.sleep(POLL_SECONDS)
