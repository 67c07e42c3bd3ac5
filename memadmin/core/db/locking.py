"""Transactions that name what they lock, so that one may check and then act while other tenants go on writing.

Locks form the tenants' tree. A path is locked exclusively, and each level above it is shared. Writes to two apps
therefore run side by side, and an act on their project waits for both. SQLite has one writer, and so needs no lock, but
the rules are checked there too.

Nothing slow, such as embedding or a call to Mem0, may happen inside a transaction.
"""

import hashlib
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, TypeVar

from django.db import connection, transaction

from memadmin.core.db.pipelining import Statement, allow_sending_later, read_ahead, send_later

T = TypeVar("T")

# An org, a project and an `app_id`, or the start of them. See `Tenant.lock_path`.
LockPath = tuple[str, ...]
_Writer = Callable[[list[Any]], None]

EVERYTHING: LockPath = ()
_APP_DEPTH = 3
_MAX_APPS = 20  # PostgreSQL's table of locks is small, so more apps than this lock their project instead.
_LOCK_SQL = """SELECT CASE WHEN is_exclusive THEN pg_advisory_xact_lock(key) ELSE pg_advisory_xact_lock_shared(key) END
    FROM unnest(%s::bigint[], %s::boolean[]) AS wanted (key, is_exclusive)"""


class LockNotTaken(AssertionError):
    """The code relies on a lock that its transaction did not name. That is a fault in the code."""


@dataclass
class _Transaction:
    paths: frozenset[LockPath] = frozenset()
    deferred: list[tuple[int, _Writer, list[Any]]] = field(default_factory=list)


class _ThreadLocks(threading.local):
    current: _Transaction | None = None  # Django gives each thread its own connection.


_state = _ThreadLocks()


def name_lock(*parts: object) -> LockPath:
    """Return the path of a lock on something that is no tenant's, such as a staff account."""
    return ("~", *map(str, parts))  # No org's slug has a tilde.


@contextmanager
def locked(*paths: LockPath, reads: Iterable[Statement] = ()) -> Iterator[None]:
    """Run a block in a transaction that has locked these paths. With none, it relies on row locks alone.

    A transaction takes all its locks at once and in one order, which rules out a deadlock. A block inside another is a
    savepoint, and may name only what is locked already. `reads` are sent along with the locks: see `read_ahead`.
    """
    outer = _state.current
    if outer and outer.paths:
        require_locked(*paths)
    inner = _Transaction(outer.paths if outer else frozenset())
    with transaction.atomic(), allow_sending_later():
        inner.paths = inner.paths or _take_locks(paths)
        _state.current = inner
        try:
            with read_ahead(reads):
                yield
            if transaction.get_rollback():
                return
            if outer:
                outer.paths = inner.paths
                outer.deferred += inner.deferred
            else:
                _write_deferred(inner)
        finally:
            _state.current = outer


def is_in_transaction() -> bool:
    return _state.current is not None


def require_locked(*paths: LockPath) -> None:
    """Assert that this transaction has locked each path, or a level above it. A guard calls it before it reads."""
    taken = _state.current.paths if _state.current else frozenset()
    for path in map(_fold_case, paths):
        if taken.isdisjoint(_list_levels(path)):
            raise LockNotTaken(f"This transaction needs a lock at depth {len(path)} that it did not name at its start.")


def write_last(write: Callable[[list[T]], None], items: Iterable[T], *, rank: int = 0) -> None:
    """Call `write` just before the commit, once, with all the items that the transaction gave it and did not roll back.

    It is for rows that others contend for, which then stay locked only for a moment. Writers run in the order of
    their `rank`, so that all transactions lock those rows in one order.
    """
    if _state.current:
        _state.current.deferred.append((rank, write, list(items)))
    else:
        with locked():
            write_last(write, items, rank=rank)


def _write_deferred(finished: _Transaction) -> None:
    while finished.deferred:  # A writer may defer more.
        items_by_writer: dict[_Writer, list[Any]] = defaultdict(list)
        for _, write, items in sorted(finished.deferred, key=itemgetter(0)):
            items_by_writer[write] += items
        finished.deferred = []
        for write, items in items_by_writer.items():
            write(items)


def _take_locks(paths: Iterable[LockPath]) -> frozenset[LockPath]:
    """Take the locks from the top down, in one statement, and return the paths that are now exclusive."""
    wanted = set(map(_fold_case, paths))
    app_counts = Counter(path[:-1] for path in wanted if len(path) == _APP_DEPTH and path[0] != "~")
    wanted.update(project for project, count in app_counts.items() if count > _MAX_APPS)
    exclusive = frozenset(path for path in wanted if wanted.isdisjoint(_list_levels(path)[:-1]))
    if exclusive and connection.vendor == "postgresql":
        levels = sorted({level for path in exclusive for level in _list_levels(path)})
        send_later(Statement(_LOCK_SQL, ([*map(_to_key, levels)], [level in exclusive for level in levels])))
    return exclusive


def _list_levels(path: LockPath) -> list[LockPath]:
    return [path[:depth] for depth in range(len(path) + 1)]


def _fold_case(path: LockPath) -> LockPath:
    """Two tenants may not differ only in letter case, so creating either must take the same lock."""
    return tuple(part.lower() for part in path)


def _to_key(path: LockPath) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(path).encode(), digest_size=8).digest(), signed=True)
