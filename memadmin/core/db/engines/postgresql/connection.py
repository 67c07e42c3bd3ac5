"""A connection that notices a server that has hung, or has hung up."""

import select
from contextlib import AbstractContextManager
from typing import Any

import psycopg

from memadmin.core.db.engines.postgresql.watchdog import WATCHDOG


class WatchedConnection(psycopg.Connection[Any]):
    answer_seconds: float | None = None

    def limit_wait(self) -> AbstractContextManager[None]:
        """Drop the connection if the server does not answer a block in time."""
        return WATCHDOG.watch(self, self.answer_seconds)

    def commit(self) -> None:
        with self.limit_wait():
            super().commit()

    def rollback(self) -> None:
        with self.limit_wait():
            super().rollback()

    @property
    def is_quiet(self) -> bool:
        """Whether it is open, with nothing to read. A server that ends a session makes its socket readable."""
        if self.closed:
            return False
        poller = select.poll()
        poller.register(self.fileno(), select.POLLIN)
        return not poller.poll(0)
