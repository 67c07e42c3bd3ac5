"""Group commit: threads that wait to write the same kind of thing have one of them write it for all."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

from django.db import OperationalError, connection

from memadmin.core.outages import detect_outage

T = TypeVar("T")


class GroupCommit(Generic[T]):
    """Lets the items that arrive during one transaction share the next. No item waits for a group to fill."""

    def __init__(self, write: Callable[[list[T]], None]) -> None:
        """Take `write`, which opens a transaction on any caller's thread, and gets items again after a rollback."""
        self._write = write
        self._changed = threading.Condition()
        self._waiting: dict[Hashable, dict[Future[None], T]] = {}
        self._writing: set[Hashable] = set()

    def submit(self, kind: Hashable, item: T) -> None:
        """Return once the item is written, or raise what stopped it. Only items of one kind share a transaction."""
        result: Future[None] = Future()
        if connection.in_atomic_block:  # It must stand or fall with the caller's own transaction.
            self._write_group({result: item})
            return result.result()
        with self._changed:
            self._waiting.setdefault(kind, {})[result] = item
            self._changed.wait_for(lambda: result.done() or kind not in self._writing)
            if result.done():
                return result.result()
            self._writing.add(kind)
            group = self._waiting.pop(kind)
        self._write_group(group)
        with self._changed:
            error = result.exception()
            problem = detect_outage(error)
            if problem and problem.code == "database_busy":
                for queued in self._waiting.pop(kind, {}):  # They have waited too, and would only wait as long again.
                    queued.set_exception(error)
            self._writing.remove(kind)
            self._changed.notify_all()
        return result.result()

    def _write_group(self, group: dict[Future[None], T]) -> None:
        """Write the items in one transaction, and give each its result."""
        try:
            self._write(list(group.values()))
        except BaseException as error:
            # One item's fault must not fail the others. The database's own would only come again for each.
            retry_singly = len(group) > 1 and not isinstance(error, OperationalError)
            for result, item in group.items():
                if retry_singly:
                    self._write_group({result: item})
                else:
                    result.set_exception(error)
        else:
            for result in group:
                result.set_result(None)
