"""How long a connection waits, so that a frozen process or a hung database stalls nobody for long."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from django.db import connection


@dataclass(frozen=True)
class Timeouts:
    """Each is in seconds, and None sets no limit. SQLite has only the first."""

    lock: float | None = 30
    idle_transaction: float | None = 10  # Shorter than `lock`, so that those who wait for a frozen process outlast it.
    answer: float | None = 35  # Longer than `lock`, since a server that waits for a lock is silent too.


def without_timeouts(*, lock_seconds: float | None = None) -> AbstractContextManager[None]:
    """Let long maintenance on this thread take its time. Give `lock_seconds` if others queue behind its waits."""
    return use_timeouts(Timeouts(lock=lock_seconds, idle_transaction=None, answer=None))


@contextmanager
def use_timeouts(timeouts: Timeouts) -> Iterator[None]:
    """Use other time-outs for a block on this thread, even if it has to connect again."""
    previous = connection.timeouts  # type: ignore[attr-defined]
    try:
        connection.set_timeouts(timeouts)  # type: ignore[attr-defined]
        yield
    finally:
        connection.set_timeouts(previous)  # type: ignore[attr-defined]
