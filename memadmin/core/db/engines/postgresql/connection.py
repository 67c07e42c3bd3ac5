"""A connection that notices a server that has hung, or has hung up."""

import select
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus


class WatchedConnection(psycopg.Connection[Any]):
    """Limits the wait for each answer. Keepalives cannot, since the kernel answers them for a frozen server."""

    answer_seconds: float | None = None

    def wait(self, *args: Any, **kwargs: Any) -> Any:
        kwargs.setdefault("timeout", self.answer_seconds)
        try:
            return super().wait(*args, **kwargs)
        except psycopg.OperationalError:
            if self.info.transaction_status == TransactionStatus.ACTIVE:  # The answer is still due.
                self.close()
            raise

    @property
    def is_quiet(self) -> bool:
        """Whether it is open, with nothing to read. A server that ends a session makes its socket readable."""
        if self.closed:
            return False
        poller = select.poll()
        poller.register(self.fileno(), select.POLLIN)
        return not poller.poll(0)
