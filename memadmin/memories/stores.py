"""Opens the backends of an access's tenants. This is where the tenant is added to every read and write.

Only `memories` touches a `Backend`. The packages above it read through the methods of `Stores`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from memadmin.backends.contract import Add, Backend, Count, Group, Page, Share, TextMatcher
from memadmin.backends.filters import Field, Filter
from memadmin.backends.local.store import LocalStore
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import has_project, in_scopes
from memadmin.backends.remote.store import RemoteStore
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid, NotFound, Unavailable
from memadmin.memories.confinement import ConfinedData
from memadmin.memories.hiding import HiddenData
from memadmin.memories.masking.policy import MaskingPolicy, mask_memory
from memadmin.memories.models import HandleRedirect, PendingChange
from memadmin.people import directory, discovery
from memadmin.people.models import Person
from memadmin.tenants import suspension
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants

T = TypeVar("T")

_PROJECT_ID = re.compile(r"[1-9][0-9]{0,17}")
NO_SUCH_MEMORY = "There is no such memory here."
# The review queue adds to this. Each returns, by handle, a label for each thing about a memory that it has flagged.
FLAG_FINDERS: list[Callable[[Sequence[Memory]], dict[str, list[str]]]] = []


@dataclass(frozen=True)
class DisplayedMemory:
    """Pairs a memory with what a page says about it."""

    memory: Memory
    home: Tenant
    person: Person | None
    score: float | None = None
    leaving: bool = False  # Mem0 has been sent its delete, and has yet to confirm it.
    masked: bool = False  # Then `memory` has no text or other content.
    flags: Sequence[str] = ()  # What about it waits for review.


@dataclass(frozen=True)
class ListingGap:
    """Names a project whose memories a page does not show in full."""

    project: Tenant
    fault: str  # Why it shows none of them. Blank if the listing only hit a cap.


class Stores(AccessibleTenants):
    def __init__(self, access: Access, permission: Permission = Permission.READ, *, brief: bool = False) -> None:
        """Pass `brief` for a page, which shows what it can get quickly, and says in `gaps` what is missing.

        No read returns what an erasure has yet to remove, unless `permission` is that for privacy work.
        """
        super().__init__(access, permission)
        self.brief = brief
        self.hidden = ConfinedData(self) if access.confinement else HiddenData(self)
        self._faults: dict[int, str] = {}

    @cached_property
    def backends(self) -> list[Backend]:
        if self.remotes and not self.local_scopes:
            return [*self.remotes]
        return [LocalStore(self.local_scopes, brief=self.brief, hidden=self.hidden), *self.remotes]

    @cached_property
    def remotes(self) -> list[RemoteStore]:
        connections = ((self.get_scope(project.pk), project.remote) for project in self.remote_projects)
        return [
            RemoteStore(scope, remote.client(), brief=self.brief, hidden=self.hidden)
            for scope, remote in connections
            if remote
        ]

    @property
    def uses_mem0(self) -> bool:
        return bool(self.remotes)

    @property
    def only_backend(self) -> Backend:
        """Return the backend of stores that have one project, or that were narrowed to one backend."""
        [backend] = self.backends
        return backend

    @property
    def project_backend(self) -> Backend:
        """Return the backend of a key's project. A key belongs to exactly one."""
        [scope] = self.scopes
        return self.get_backend(scope.project_id)

    @property
    def title(self) -> str:
        return self.only_backend.capabilities.title

    def narrow_to_project(self, project_id: int) -> "Stores":
        backend = self.get_backend(project_id)
        if not backend.capabilities.remote:
            backend = LocalStore([self.get_scope(project_id)], brief=self.brief, hidden=self.hidden)
        return self._narrow_to(backend)

    def narrow_to_local(self) -> "Stores":
        """Read the local store even for a project at Mem0, since connecting leaves its memories there, unseen."""
        return self._narrow_to(LocalStore(self.scopes, brief=self.brief, hidden=self.hidden))

    def split_remotes(self) -> list["Stores"]:
        """Return these stores narrowed to each project at Mem0."""
        return [self._narrow_to(remote) for remote in self.remotes]

    def split(self) -> list["Stores"]:
        """Return these stores narrowed to each backend that may have one of their memories, shown or not."""
        return [self.narrow_to_local(), *self.split_remotes()]

    def _narrow_to(self, backend: Backend) -> "Stores":
        narrowed = copy(self)
        narrowed.backends = [backend]
        narrowed.remotes = [backend] if isinstance(backend, RemoteStore) else []
        return narrowed

    @cached_property
    def masking_policy(self) -> MaskingPolicy:
        return MaskingPolicy(self)

    def ask_backends(self, question: Callable[[Backend], T]) -> list[T]:
        """Return each backend's answer. For a page, one that fails leaves a gap, and the others still answer."""
        answers = []
        for backend in self.backends:
            if not (self.brief and isinstance(backend, RemoteStore)):
                answers.append(question(backend))
            elif backend.client.project_id not in self._faults:
                try:
                    if len(self.backends) > 1 and backend.client.service.is_stalled:
                        raise backend.client.service.make_timeout_error()
                    answers.append(question(backend))
                except (Unavailable, Invalid) as failure:
                    if not failure.code.startswith("backend_") and isinstance(failure, Invalid):
                        raise
                    self._faults[backend.client.project_id] = str(failure)
        return answers

    @property
    def gaps(self) -> list[ListingGap]:
        capped = (remote.client.project_id for remote in self.remotes if remote.cut_short)
        project_ids = dict.fromkeys([*self._faults, *capped])
        return [ListingGap(self.projects[pk], self._faults.get(pk, "")) for pk in project_ids]

    @property
    def chunk(self) -> int:
        """Return how many changes make one step of long work."""
        return limits.REMOTE_CHUNK if self.remotes else limits.CHUNK

    def get_backend(self, project_id: int) -> Backend:
        return next(backend for backend in self.backends if has_project(backend.scopes, project_id))

    def get_remote(self, project_id: int) -> RemoteStore:
        [remote] = [remote for remote in self.remotes if remote.client.project_id == project_id]
        return remote

    def get_tenant_of(self, memory: Memory) -> Tenant:
        return self.home(memory.project_id, memory.app_id)

    def is_local(self, memories: Iterable[Memory]) -> bool:
        return not any(self.projects[memory.project_id].remote for memory in memories)

    def atomic_if_local(self, memories: Iterable[Memory]) -> AbstractContextManager[None]:
        """Return a transaction if the local store has all of these memories. None may be open while Mem0 is called."""
        memories = list(memories)
        return locked(*self.list_lock_paths(memories)) if self.is_local(memories) else nullcontext()

    def require_writable(self, memories: Iterable[Memory]) -> None:
        """Refuse memories whose tenant has been deleted, or suspended if a key acts, since these stores were opened."""
        suspension.require_writable(self.access, *self.list_destinations(memories))

    def list_destinations(self, memories: Iterable[Memory]) -> list[suspension.Destination]:
        return [(self.get_tenant_of(memory), memory.app_id) for memory in memories]

    def require(self, permission: Permission, memories: Iterable[Memory]) -> None:
        for memory in memories:
            self.require_active_app(memory.app_id)
            if not self.covers(memory.project_id, memory.app_id):
                raise NotFound(NO_SUCH_MEMORY)
            self.access.require(permission, self.get_tenant_of(memory).parts)
            if permission is not Permission.READ:
                self.hidden.require_changeable([memory])

    def get_many(self, handles: Iterable[str]) -> list[Memory]:
        """Return the accessible memories with these handles, each once. A handle that has moved is followed."""
        handles = list(dict.fromkeys(handles))
        found = {memory.handle: memory for memory in self._fetch(handles)}
        moved = self.find_forwards([handle for handle in handles if handle not in found])
        return [*found.values(), *self._fetch(set(moved.values()) - set(found))]

    def _fetch(self, handles: Iterable[str]) -> list[Memory]:
        keys = defaultdict(list)
        for handle in handles:
            project, _, key = handle.partition(".")
            if _PROJECT_ID.fullmatch(project) and key.isascii() and key.isprintable():
                keys[int(project)].append(key)
        self.prefetch_projects(keys)
        memories = []
        for project_id, project_keys in keys.items():
            if project_id not in self.projects:
                continue
            found = self.get_backend(project_id).get(project_keys)
            memories += [memory for memory in found if memory.project_id == project_id]
        return memories

    def locate_handles(self, memories: Sequence[Memory]) -> list[str]:
        """Return the handle under which each memory would be found if its id had been stored here before."""
        names = [(self.build_own_handle(memory), memory.app_id or "") for memory in memories]
        rows = HandleRedirect.objects.filter(former__in=[handle for handle, _ in names if self.remotes])
        moved = {(row.former, row.app_id): row.handle for row in rows}
        return [moved.get((handle, app_id), handle) for handle, app_id in names]

    def find_forwards(self, handles: list[str]) -> dict[str, str]:
        """Return the new handle of each of these that has a new key at Mem0."""
        rows = HandleRedirect.objects.filter(in_scopes(scope for remote in self.remotes for scope in remote.scopes))
        handle_chunks = chunks(handle for handle in handles if self.remotes and handle.isprintable())
        return {row.former: row.handle for chunk in handle_chunks for row in rows.filter(former__in=chunk)}

    def build_handle(self, project_id: int, app_id: str | None, namespace: str | None, memory_id: str) -> str:
        """Return the handle that this public id has, or would have. It may have moved since: see `find_forwards`."""
        return f"{project_id}.{self.get_backend(project_id).key_for(project_id, app_id, namespace, memory_id)}"

    def build_own_handle(self, memory: Memory) -> str:
        return self.build_handle(memory.project_id, memory.app_id, memory.namespace, memory.id)

    def find_new_ids(self, memory_ids: Sequence[str]) -> dict[str, str]:
        """Return the ids that Mem0 gave to memories that were restored or imported under these ids."""
        projects = [remote.client.project_id for remote in self.remotes]
        old = {self.build_handle(pk, None, None, memory_id): memory_id for pk in projects for memory_id in memory_ids}
        return {old[former]: handle.partition(".")[2] for former, handle in self.find_forwards(list(old)).items()}

    def get(self, handle: str, permission: Permission = Permission.READ) -> Memory:
        """Fetch a memory and authorise it, in one step."""
        found = self.get_many([handle])
        if not found:
            raise NotFound(NO_SUCH_MEMORY)
        self.require(permission, found)
        return found[0]

    def count(self, where: Filter) -> Count:
        return self.total(self.ask_backends(lambda backend: backend.count(where)))

    def walk(self, where: Filter, *, with_states: bool = True) -> Iterator[list[Memory]]:
        """Yield every match, in the parts that each backend reads. See `Backend.walk`."""
        for backend in self.backends:
            yield from self.drop_newly_hidden(backend.walk(where, with_states=with_states))

    def drop_newly_hidden(self, parts: Iterable[list[Memory]]) -> Iterator[list[Memory]]:
        """Yield the parts of a long read, without those whose erasure has been ordered since it began."""
        for part in parts:
            hidden = self.hidden.reload()
            served = [memory for memory in part if not hidden.includes(memory)]
            if served:
                yield served

    def scan(self, attributes: Sequence[str], matcher: TextMatcher) -> Iterator[Memory]:
        """Yield each memory with a term in these attributes, and maybe others. It reads everything."""
        for backend in self.backends:
            yield from backend.scan(attributes, matcher)

    def read_vectors(self, memories: Sequence[Memory]) -> dict[str, bytes]:
        """Return, by key, the comparable vectors of one project's memories."""
        return self.get_backend(memories[0].project_id).vectors(memories) if memories else {}

    def find_handles(self, where: Filter) -> list[str]:
        answers = self.ask_backends(lambda backend: list(backend.keys(where)))
        return [f"{project_id}.{key}" for keys in answers for project_id, key in keys]

    def page(self, where: Filter, *, limit: int, cursor: str = "", oldest_first: bool = False) -> Page:
        """Return a page of one project's memories. `read.search` merges those of several backends."""
        return self.only_backend.page(where, limit=limit, cursor=cursor, oldest_first=oldest_first)

    def groups(self, where: Filter, field: Field) -> list[Group]:
        return [group for groups in self.ask_backends(lambda backend: backend.groups(where, field)) for group in groups]

    def count_local_shares(self, since: datetime) -> Iterator[Share]:
        """Count the local store's memories by class, by category, and by day from `since`."""
        return LocalStore(self.scopes, hidden=self.hidden).shares(since)

    def require_fit_for_mem0(self, memories: Sequence[Memory]) -> None:
        """Refuse memories that Mem0 cannot store. Nothing is sent."""
        for remote in self.remotes:
            remote.stage([Add(memory) for memory in memories])

    def total(self, counts: Sequence[Count]) -> Count:
        """Add up counts. The sum is only a lower bound if a backend hit its cap or gave no answer."""
        exact = all(count.exact for count in counts) and not self._faults
        return Count(sum(count.value for count in counts), exact=exact)

    def show(self, memories: list[Memory], scores: dict[str, float] | None = None) -> list[DisplayedMemory]:
        self.prefetch_homes(memories)
        leaving: set[str] = set()
        at_mem0 = [memory for memory in memories if self.projects[memory.project_id].remote]
        if at_mem0:
            discovery.discover_people(self, at_mem0)  # Whoever wrote them may have gone straight to Mem0.
            deletes = PendingChange.objects.filter(kind=PendingChange.Kind.DELETE, state=PendingChange.State.PENDING)
            waiting = deletes.filter(handle__in=[memory.handle for memory in at_mem0])
            leaving.update(waiting.values_list("handle", flat=True))
        people = {digest: person.main for digest, person in directory.find_subjects(memories).items()}
        flags = {handle: labels for find in FLAG_FINDERS for handle, labels in find(memories).items()}
        flags |= {one.handle: ["Flagged"] for one in memories if one.handle in flags and self.masking_policy.hides(one)}
        return [
            DisplayedMemory(
                mask_memory(memory) if self.masking_policy.hides(memory) else memory,
                self.get_tenant_of(memory),
                people.get(directory.get_subject_digest(memory)),
                (scores or {}).get(memory.handle),
                leaving=memory.handle in leaving,
                masked=self.masking_policy.hides(memory),
                flags=flags.get(memory.handle, ()),
            )
            for memory in memories
        ]
