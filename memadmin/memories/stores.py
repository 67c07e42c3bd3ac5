"""Opens the backends that an access reaches. This is where the tenant is added to every read and write.

Only `memories` touches a `Backend`. The packages above it read through the methods of `Stores`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from memadmin.backends.contract import Add, Backend, Count, Group, Page, Share, TextMatcher
from memadmin.backends.filters import Field, Filter
from memadmin.backends.local.store import LocalStore
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.remote.store import RemoteStore
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Invalid, NotFound, Unavailable
from memadmin.memories.masking.policy import Veil, masked
from memadmin.memories.models import Forward, Pending
from memadmin.people import directory, discovery
from memadmin.people.models import Person
from memadmin.tenants import suspension
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import Reach

T = TypeVar("T")

MISSING = "There is no such memory here."


@dataclass(frozen=True)
class Shown:
    """A memory with what a page says about it."""

    memory: Memory
    home: Tenant
    person: Person | None
    score: float | None = None
    leaving: bool = False  # Mem0 has been sent its delete, and has yet to confirm it.
    masked: bool = False  # Then `memory` is only its outline.


@dataclass(frozen=True)
class Gap:
    """A project whose memories a page does not show in full."""

    project: Tenant
    fault: str  # Why it shows none of them. Blank if the listing only hit a cap.


class Stores(Reach):
    def __init__(self, access: Access, permission: Permission = Permission.READ, *, brief: bool = False) -> None:
        """`brief` is for a page, which shows what it can get quickly, and says in `gaps` what is missing."""
        super().__init__(access, permission)
        self.brief = brief
        self._faults: dict[int, str] = {}

    @cached_property
    def backends(self) -> list[Backend]:
        local = [scope for scope in self.scopes if not self.projects[scope.project_id].remote]
        return [LocalStore(local, brief=self.brief), *self.remotes] if local or not self.remotes else [*self.remotes]

    @cached_property
    def remotes(self) -> list[RemoteStore]:
        connections = ((scope, self.projects[scope.project_id].remote) for scope in self.scopes)
        return [RemoteStore(scope, each.client(), brief=self.brief) for scope, each in connections if each]

    @property
    def uses_mem0(self) -> bool:
        return bool(self.remotes)

    @property
    def only_backend(self) -> Backend:
        """The backend of stores that reach one project, or that were narrowed to one backend."""
        [backend] = self.backends
        return backend

    @property
    def title(self) -> str:
        return self.only_backend.capabilities.title

    def narrow_to_project(self, project_id: int) -> "Stores":
        backend = self.backend_of(project_id)
        if not backend.capabilities.remote:
            backend = LocalStore([scope for scope in self.scopes if scope.project_id == project_id], brief=self.brief)
        return self._narrow_to(backend)

    def narrow_to_local(self) -> "Stores":
        """Read the local store even for a project at Mem0, since connecting leaves its memories there, unseen."""
        return self._narrow_to(LocalStore(self.scopes, brief=self.brief))

    def split_remotes(self) -> list["Stores"]:
        """Return these stores narrowed to each project at Mem0."""
        return [self._narrow_to(remote) for remote in self.remotes]

    def split(self) -> list["Stores"]:
        """Return these stores narrowed to each backend that may hold a memory of theirs, shown or not."""
        return [self.narrow_to_local(), *self.split_remotes()]

    def _narrow_to(self, backend: Backend) -> "Stores":
        narrowed = copy(self)
        narrowed.backends = [backend]
        narrowed.remotes = [backend] if isinstance(backend, RemoteStore) else []
        return narrowed

    @cached_property
    def veil(self) -> Veil:
        return Veil(self)

    def ask_backends(self, question: Callable[[Backend], T]) -> list[T]:
        """Each backend's answer. For a page, one that fails leaves a gap, and does not take the others with it."""
        answers = []
        for backend in self.backends:
            if not (self.brief and isinstance(backend, RemoteStore)):
                answers.append(question(backend))
            elif backend.client.project_id not in self._faults:
                try:
                    if len(self.backends) > 1 and backend.client.service.stalled:
                        raise backend.client.service.timed_out()
                    answers.append(question(backend))
                except (Unavailable, Invalid) as failure:
                    if not failure.code.startswith("backend_") and isinstance(failure, Invalid):
                        raise
                    self._faults[backend.client.project_id] = str(failure)
        return answers

    @property
    def gaps(self) -> list[Gap]:
        cut = (each.client.project_id for each in self.remotes if each.cut_short)
        return [Gap(self.projects[pk], self._faults.get(pk, "")) for pk in dict.fromkeys([*self._faults, *cut])]

    @property
    def chunk(self) -> int:
        """How many changes make one step of long work."""
        return limits.REMOTE_CHUNK if self.remotes else limits.CHUNK

    def backend_of(self, project_id: int) -> Backend:
        return next(each for each in self.backends if any(scope.project_id == project_id for scope in each.scopes))

    def home_of(self, memory: Memory) -> Tenant:
        return self.home(memory.project_id, memory.app_id)

    def require_writable(self, memories: Iterable[Memory]) -> None:
        """Refuse memories whose tenant has been closed, or suspended if a key acts, since these stores were opened."""
        suspension.require_writable(self.access, *((self.home_of(memory), memory.app_id) for memory in memories))

    def require(self, permission: Permission, memories: Iterable[Memory]) -> None:
        for memory in memories:
            self.require_not_shut(memory.app_id)
            if not self.covers(memory.project_id, memory.app_id):
                raise NotFound(MISSING)
            self.access.require(permission, self.home_of(memory).parts)

    def get_many(self, handles: Iterable[str]) -> list[Memory]:
        """Those of the handles that exist and are in reach, each once. One that has moved is followed."""
        handles = list(dict.fromkeys(handles))
        found = {memory.handle: memory for memory in self._fetch(handles)}
        moved = self.forwards([handle for handle in handles if handle not in found])
        return [*found.values(), *self._fetch(set(moved.values()) - set(found))]

    def _fetch(self, handles: Iterable[str]) -> list[Memory]:
        keys = defaultdict(list)
        reached = {str(project_id): project_id for project_id in self.projects}
        for handle in handles:
            project, _, key = handle.partition(".")
            if project in reached and key.isascii() and key.isprintable():
                keys[reached[project]].append(key)
        return [m for pk, some in keys.items() for m in self.backend_of(pk).get(some) if m.project_id == pk]

    def places(self, memories: Sequence[Memory]) -> list[str]:
        """The handle under which each of these would be found if its id had been stored here before."""
        named = [(self.handle_for(m.project_id, m.app_id, m.namespace, m.id), m.app_id or "") for m in memories]
        rows = Forward.objects.filter(former__in=[handle for handle, _ in named if self.remotes])
        moved = {(row.former, row.app_id): row.handle for row in rows}
        return [moved.get(name, name[0]) for name in named]

    def forwards(self, handles: list[str]) -> dict[str, str]:
        """Where those of the handles lead that have a new key at Mem0."""
        rows = Forward.objects.filter(in_scopes(scope for each in self.remotes for scope in each.scopes))
        wanted = chunks(handle for handle in handles if self.remotes and handle.isprintable())
        return {row.former: row.handle for some in wanted for row in rows.filter(former__in=some)}

    def handle_for(self, project_id: int, app_id: str | None, namespace: str | None, memory_id: str) -> str:
        """The handle that this public id has, or would have. It may have moved since: see `forwards`."""
        return f"{project_id}.{self.backend_of(project_id).key_for(project_id, app_id, namespace, memory_id)}"

    def new_ids(self, memory_ids: Sequence[str]) -> dict[str, str]:
        """The ids that Mem0 gave to memories that were restored, or brought in, under these."""
        projects = [each.client.project_id for each in self.remotes]
        old = {self.handle_for(pk, None, None, memory_id): memory_id for pk in projects for memory_id in memory_ids}
        return {old[former]: handle.partition(".")[2] for former, handle in self.forwards(list(old)).items()}

    def get(self, handle: str, permission: Permission = Permission.READ) -> Memory:
        """Fetch a memory and authorise it, in one step."""
        if not (found := self.get_many([handle])):
            raise NotFound(MISSING)
        self.require(permission, found)
        return found[0]

    def count(self, where: Filter) -> Count:
        return self.total(self.ask_backends(lambda backend: backend.count(where)))

    def walk(self, where: Filter, *, with_states: bool = True) -> Iterator[list[Memory]]:
        """Yield every match, in the parts that each backend reads. See `Backend.walk`."""
        for backend in self.backends:
            yield from backend.walk(where, with_states=with_states)

    def scan(self, attributes: Sequence[str], matcher: TextMatcher) -> Iterator[Memory]:
        """Yield each memory with a term in these attributes, and maybe others. It reads everything."""
        for backend in self.backends:
            yield from backend.scan(attributes, matcher)

    def read_vectors(self, memories: Sequence[Memory]) -> dict[str, bytes]:
        """Return, by key, the comparable vectors of one project's memories."""
        return self.backend_of(memories[0].project_id).vectors(memories) if memories else {}

    def find_handles(self, where: Filter) -> list[str]:
        answers = self.ask_backends(lambda backend: list(backend.keys(where)))
        return [f"{project_id}.{key}" for keys in answers for project_id, key in keys]

    def page(self, where: Filter, *, limit: int, cursor: str = "", oldest_first: bool = False) -> Page:
        """Return a page of one project's memories. `finding.page` merges those of several backends."""
        return self.only_backend.page(where, limit=limit, cursor=cursor, oldest_first=oldest_first)

    def groups(self, where: Filter, field: Field) -> list[Group]:
        return [group for groups in self.ask_backends(lambda backend: backend.groups(where, field)) for group in groups]

    def count_local_shares(self, since: datetime) -> Iterator[Share]:
        """Count the local store's memories by class, by category, and by day from `since`."""
        return LocalStore(self.scopes).shares(since)

    def require_fit_for_mem0(self, memories: Sequence[Memory]) -> None:
        """Refuse memories that Mem0 cannot hold. Nothing is sent."""
        for remote in self.remotes:
            remote.stage([Add(memory) for memory in memories])

    def total(self, counts: Sequence[Count]) -> Count:
        """Only a floor, if a backend hit its cap or gave no answer."""
        return Count(sum(each.value for each in counts), exact=all(each.exact for each in counts) and not self._faults)

    def show(self, memories: list[Memory], scores: dict[str, float] | None = None) -> list[Shown]:
        leaving: set[str] = set()
        if from_elsewhere := [memory for memory in memories if self.projects[memory.project_id].remote]:
            discovery.notice(self, from_elsewhere)  # Whoever wrote them may have gone straight to Mem0.
            deletes = Pending.objects.filter(kind=Pending.Kind.DELETE, state=Pending.State.PENDING)
            waiting = deletes.filter(handle__in=[memory.handle for memory in from_elsewhere])
            leaving.update(waiting.values_list("handle", flat=True))
        people = {digest: person.main for digest, person in directory.people_of(memories).items()}
        return [
            Shown(
                masked(memory) if self.veil.hides(memory) else memory,
                self.home_of(memory),
                people.get(directory.digest_of(memory)),
                (scores or {}).get(memory.handle),
                leaving=memory.handle in leaving,
                masked=self.veil.hides(memory),
            )
            for memory in memories
        ]
