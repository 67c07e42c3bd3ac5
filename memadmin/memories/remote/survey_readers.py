"""Lets all readers of a project's whole listing at Mem0 share one listing, since a plan counts each page of it."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from memadmin.backends.memory import Memory
from memadmin.core.errors import Problem
from memadmin.memories.stores import Stores
from memadmin.tenants.models import Tenant


class ListingReader:
    """Reads a shared listing. `insights.surveys` calls its methods in this order."""

    def __init__(self, stores: Stores, project: Tenant) -> None:
        self.stores, self.project = stores, project

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        """Take in one page of the listing, which was asked for at `read_at`."""

    def work(self) -> Iterator[object]:
        """Do what takes long, and yield after each step."""
        return iter(())

    def finish(self, *, whole: bool) -> None:
        """Store the result, inside a transaction. `whole` is false if Mem0 could not list everything."""

    def fail(self, problem: Problem) -> None:
        """Store why there is no result. It is called instead of `finish`."""


# Each returns the readers that a project needs now. Its module must be imported by its package's `AppConfig.ready`.
ReaderFactory = Callable[[Stores, Tenant], Iterable[ListingReader]]
READER_FACTORIES: list[ReaderFactory] = []
