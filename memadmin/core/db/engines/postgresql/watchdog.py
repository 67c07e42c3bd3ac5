"""Hangs up on a server that stops answering. Keepalives cannot, since the kernel answers them for a frozen one."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

POLL_SECONDS = 0.25


class Watchdog:
    """One thread that watches every wait of its process. It starts with the first."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    @contextmanager
    def watch(self, connection: psycopg.Connection[Any], seconds: float | None) -> Iterator[None]:
        """Make a block's wait for the server fail after so many seconds, as if the server had hung up."""
        with self._guard:
            if seconds is not None:
                self._deadlines[connection] = time.monotonic() + seconds
            if not self._thread.ident:
                self._thread.start()
        try:
            yield
        finally:
            with self._guard:
                self._deadlines.pop(connection, None)

    def _reset(self) -> None:
        self._guard = threading.Lock()
        self._deadlines: dict[psycopg.Connection[Any], float] = {}
        self._thread = threading.Thread(target=self._patrol, name="watchdog", daemon=True)

    def _patrol(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self._guard:
                for connection, deadline in self._deadlines.items():
                    if deadline < time.monotonic():
                        _hang_up(connection)


def _hang_up(connection: psycopg.Connection[Any]) -> None:
    """Shut the socket down, which wakes the thread that waits on it. Only that thread may close the connection."""
    with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)


WATCHDOG = Watchdog()
