"""Opens the backends that an access reaches. This is where the tenant is added to every read and write."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from memadmin.backends.contract import Backend, Count
from memadmin.backends.filters import Filter
from memadmin.backends.local.store import LocalStore
from memadmin.backends.memory import Memory
from memadmin.core.access import Access, Permission
from memadmin.core.errors import NotFound
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.tenants.reach import Reach

MISSING = "There is no such memory here."


@dataclass(frozen=True)
class Shown:
    """A memory with what a page says about it."""

    memory: Memory
    home: Tenant
    person: Person | None
    score: float | None = None


class Stores(Reach):
    def __init__(self, access: Access, permission: Permission = Permission.READ) -> None:
        super().__init__(access, permission)

    @cached_property
    def backends(self) -> list[Backend]:
        return [LocalStore(self.scopes)]

    def backend_of(self, project_id: int) -> Backend:
        return next(each for each in self.backends if any(scope.project_id == project_id for scope in each.scopes))

    def home_of(self, memory: Memory) -> Tenant:
        return self.home(memory.project_id, memory.app_id)

    def require(self, permission: Permission, memories: Iterable[Memory]) -> None:
        for memory in memories:
            if not any(scope.holds(memory.project_id, memory.app_id) for scope in self.scopes):
                raise NotFound(MISSING)
            self.access.require(permission, self.home_of(memory).parts)

    def get_many(self, handles: Iterable[str]) -> list[Memory]:
        """Those of the handles that exist and are in reach, each once."""
        keys = defaultdict(list)
        reached = {str(project_id): project_id for project_id in self.projects}
        for handle in dict.fromkeys(handles):
            project, _, key = handle.partition(".")
            if project in reached and key.isascii() and key.isprintable():
                keys[reached[project]].append(key)
        return [m for pk, some in keys.items() for m in self.backend_of(pk).get(some) if m.project_id == pk]

    def get(self, handle: str, permission: Permission = Permission.READ) -> Memory:
        """Fetch a memory and authorise it, in one step."""
        if not (found := self.get_many([handle])):
            raise NotFound(MISSING)
        self.require(permission, found)
        return found[0]

    def count(self, where: Filter) -> Count:
        return total(backend.count(where) for backend in self.backends)

    def show(self, memories: list[Memory], scores: dict[str, float] | None = None) -> list[Shown]:
        people = directory.people_of(memories)
        return [
            Shown(
                memory, self.home_of(memory), people.get(directory.digest_of(memory)), (scores or {}).get(memory.handle)
            )
            for memory in memories
        ]


def total(counts: Iterable[Count]) -> Count:
    counts = list(counts)
    return Count(sum(count.value for count in counts), exact=all(count.exact for count in counts))
