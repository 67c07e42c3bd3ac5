"""Gathers values in memory, so that a request costs no write and a later flush stores many at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class Buffer(Generic[T]):
    """Stores what the threads of one process have gathered since the last flush."""

    def __init__(self, make_empty: Callable[[], T]) -> None:
        self._make_empty = make_empty
        self._contents = make_empty()
        self._lock = threading.Lock()

    @contextmanager
    def edit(self) -> Iterator[T]:
        """Yield the contents, and keep other threads out meanwhile."""
        with self._lock:
            yield self._contents

    def drain(self) -> T:
        """Return the contents, and start again with empty ones."""
        with self._lock:
            contents, self._contents = self._contents, self._make_empty()
        return contents
