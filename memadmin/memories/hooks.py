"""Lets the packages above this one take part in acts on memories and in surveys. `checks` does so inside one write.

A module that registers anything here must be imported by its package's `AppConfig.ready`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.core.db.locking import write_last
from memadmin.core.errors import Problem
from memadmin.memories.stores import Stores
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.tenants.row_locks import lock_project_rows

MemorySelector = Callable[[list[Memory]], list[Memory]]


class ListingReader:
    """Reads a project's whole listing at Mem0. All readers share one listing, since a plan counts each page of it.

    `insights.surveys` calls the methods in this order.
    """

    def __init__(self, stores: Stores, project: Tenant) -> None:
        self.stores, self.project = stores, project

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        """Take in one page of the listing, which was asked for at `read_at`."""

    def work(self) -> Iterator[object]:
        """Do what takes long, and yield after each step."""
        return iter(())

    def finish(self, *, whole: bool) -> None:
        """Store the result, under the project's lock. `whole` is false if Mem0 could not list everything."""

    def fail(self, problem: Problem) -> None:
        """Store why there is no result. It is called instead of `finish`."""


FOLLOW_UP_HOOKS: list[Callable[[Sequence[str]], None]] = []
REPORT_HOOKS: list[Callable[[str], str]] = []
DELETE_ALL_HOOKS: list[Callable[[Stores, Filter, MemorySelector], None]] = []
EXPIRY_HOOKS: list[Callable[[], None]] = []
# Each gets new memories, with the older ones that a model says each replaces, or with None for the rules to decide.
ADD_HOOKS: list[Callable[[Stores, Sequence[tuple[Memory, Sequence[Memory] | None]]], None]] = []
OUTDATING_HOOKS: list[Callable[[Memory, Memory], bool]] = []
CONFLICT_HOOKS: list[Callable[[Stores, Memory, Memory], None]] = []
PROMPT_HOOKS: list[Callable[[Stores, Memory], bool]] = []
MOVE_HOOKS: list[Callable[[str, str], None]] = []
COUNT_HOOKS: list[Callable[[Stores, list[Memory], list[Memory]], None]] = []
ESTIMATE_HOOKS: list[Callable[[Tenant], int | None]] = []
RECORD_HOOKS: list[Callable[[AccessibleTenants], bool]] = []
READER_FACTORIES: list[Callable[[Stores, Tenant], Iterable[ListingReader]]] = []  # The readers that are needed now.


def run_follow_ups(handles: Sequence[str]) -> None:
    """Do what follows from correcting, retracting or restoring these memories, such as removing their other copies.

    It may call Mem0, so call it outside any transaction. What it cannot do now, a periodic task does later.
    """
    for hook in FOLLOW_UP_HOOKS:
        hook(handles)


def retire_outdated(stores: Stores, added: Sequence[tuple[Memory, Sequence[Memory] | None]]) -> None:
    """Supersede what these new memories outdate, or queue it for review. It may call Mem0."""
    for hook in ADD_HOOKS:
        hook(stores, added)


def may_outdate(older: Memory, newer: Memory) -> bool:
    return any(hook(older, newer) for hook in OUTDATING_HOOKS)


def queue_conflict(stores: Stores, older: Memory, newer: Memory) -> None:
    for hook in CONFLICT_HOOKS:
        hook(stores, older, newer)


def is_fit_for_prompt(stores: Stores, memory: Memory) -> bool:
    return all(hook(stores, memory) for hook in PROMPT_HOOKS)


def describe_follow_ups(handle: str) -> str:
    """Return sentences for staff on what `run_follow_ups` did about this memory, or else a blank."""
    return " ".join(filter(None, (hook(handle) for hook in REPORT_HOOKS)))


def drop_matching_writes(stores: Stores, where: Filter, narrow: MemorySelector = list) -> None:
    """Drop the writes that wait outside the store, and that a delete of all that matches would have taken."""
    for hook in DELETE_ALL_HOOKS:
        hook(stores, where, narrow)


def drop_expired_writes() -> None:
    """Drop the writes that have waited outside the store for longer than the trash would keep them."""
    for hook in EXPIRY_HOOKS:
        hook()


def move_to_handle(former: str, handle: str) -> None:
    """Give a restored memory what was kept under its former handle. Call it inside a transaction."""
    for hook in MOVE_HOOKS:
        hook(former, handle)


def adjust_counts(stores: Stores, *, left: list[Memory], arrived: list[Memory]) -> None:
    """Bring the stored counts of projects at Mem0 into line with a write. Call it inside a transaction.

    An edited memory has left as it was, and arrived as it is.
    """
    left = [memory for memory in left if stores.projects[memory.project_id].remote]
    arrived = [memory for memory in arrived if stores.projects[memory.project_id].remote]
    if left or arrived:
        write_last(_run_count_hooks, [(stores, left, arrived)])


def _run_count_hooks(writes: list[tuple[Stores, list[Memory], list[Memory]]]) -> None:
    """A project's apps share its counts, so their writes take turns here, just before they commit."""
    lock_project_rows({memory.project_id for _, left, arrived in writes for memory in (*left, *arrived)})
    for stores, left, arrived in writes:
        for hook in COUNT_HOOKS:
            hook(stores, left, arrived)


def estimate_count(tenant: Tenant) -> int | None:
    """Return the stored count of an app's memories, or of a project's that are in no app. None if there is none."""
    estimates = (hook(tenant) for hook in ESTIMATE_HOOKS)
    return next((estimate for estimate in estimates if estimate is not None), None)


def has_records(tenants: AccessibleTenants) -> bool:
    """Return whether a record was found when these tenants' memories were last counted."""
    return any(hook(tenants) for hook in RECORD_HOOKS)
