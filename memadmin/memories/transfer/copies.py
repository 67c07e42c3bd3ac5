"""Copies memories between tenants on any backends, and verifies a copy. Running it again goes on where it stopped."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from memadmin.backends.contract import Add, Status
from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.validation import clean_id
from memadmin.memories import audit_events
from memadmin.memories.models import HandleRedirect
from memadmin.memories.read import replacements
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.people import suppression
from memadmin.tenants.models import Tenant
from memadmin.tenants.tree import require_not_deleted, require_project_or_app
from memadmin.trail.actions import Action


@dataclass
class CopyCounts:
    copied: int = 0  # In a dry run, how many would be.
    already_there: int = 0
    in_trash: int = 0
    other_app: int = 0
    refused: Counter[str] = field(default_factory=Counter)  # By cause.


class CopyRoute:
    """The source and target of a copy. Making one checks that the access allows the copy."""

    def __init__(self, access: Access, source: Tenant, target: Tenant, *, assign_app: str = "") -> None:
        for tenant, permission in ((source, Permission.EXPORT), (target, Permission.IMPORT)):
            access.require(permission, tenant.parts)
            require_project_or_app(tenant)
        if assign_app:
            assign_app = clean_id(assign_app, "assign_app")
        if assign_app and (source.app_id or target.app_id not in (None, assign_app)):
            raise Invalid("An app can be assigned only in a copy from one project to another.", field="assign_app")
        if source in (target, *target.children.all()) and not assign_app:
            raise Invalid("These memories are already there. Choose another project or app to copy them to.")
        self._source_tenant = source
        self._target_tenant = target
        self._default_app = target.app_id or assign_app or None
        self.source = Stores(access.within(source.parts), Permission.EXPORT)
        self.target = Stores(access.within(target.parts), Permission.IMPORT)
        self._require_both_ends()

    def _require_both_ends(self) -> None:
        """Stop the copy once either end is being deleted. What is then read under its id may be a new tenant's."""
        for tenant in (self._source_tenant, self._target_tenant):
            require_not_deleted(tenant)

    def read_chunks(self) -> Iterator[list[Memory]]:
        size = min(self.source.chunk, self.target.chunk)
        for memories in self.source.walk(EVERYTHING):
            for chunk in self.source.drop_newly_hidden(chunks(memories, size)):
                self._require_both_ends()
                yield replacements.update_links(self.source, chunk)
        self._require_both_ends()

    def adapt_to_target(self, memory: Memory) -> Memory | None:
        """Return the memory as the target is to have it.

        Another app's memory gives None, since copying it would mix two people with one id.
        """
        target = self._target_tenant
        is_app_to_app = self._source_tenant.app_id and target.app_id
        app_id = target.app_id if is_app_to_app else memory.app_id or self._default_app
        if target.app_id not in (None, app_id):
            return None
        return replace(memory, project_id=target.project.pk, app_id=app_id, key="")

    def find_counterparts(self, memories: list[Memory]) -> list[Memory | bool]:
        """Return what the target has for each of the source's memories: a memory, or else whether one is in its trash.

        Mem0 gives a memory a new id with each copy and each restore, so the target may have it under any earlier one.
        """
        found: list[Memory | bool] = [False] * len(memories)
        adapted = [self.adapt_to_target(memory) for memory in memories]
        for ids in zip_longest(*_list_ids(memories)):
            candidates = {
                index: replace(memory, id=memory_id)
                for index, (memory, memory_id) in enumerate(zip(adapted, ids, strict=True))
                if memory and memory_id and not found[index]
            }
            for index, counterpart in zip(candidates, self._look_up(list(candidates.values())), strict=True):
                found[index] = counterpart
        return found

    def _look_up(self, memories: list[Memory]) -> list[Memory | bool]:
        handles = self.target.locate_handles(memories)
        live = {(memory.handle, memory.app_id): memory for memory in self.target.get_many(handles)}
        trashed = set(trash.list_trashed(self.target).filter(handle__in=handles).values_list("handle", "app_id"))
        places = zip(handles, (memory.app_id for memory in memories), strict=True)
        return [live.get((handle, app_id)) or (handle, app_id or "") in trashed for handle, app_id in places]


def _list_ids(memories: list[Memory]) -> list[list[str]]:
    """Return every id that each memory has had, with its present one first."""
    earlier = defaultdict(list)
    for redirect in HandleRedirect.objects.filter(handle__in=[memory.handle for memory in memories]).order_by("-pk"):
        # An older redirect has only a key, which is the id itself if that was a UUID.
        earlier[redirect.handle].append(redirect.former_id or redirect.former.partition(".")[2])
    ids = ([memory.id, memory.origin or memory.id, *earlier[memory.handle]] for memory in memories)
    return [list(dict.fromkeys(known)) for known in ids]


def copy_memories(route: CopyRoute, counts: CopyCounts, *, dry_run: bool = False) -> Iterator[int]:
    """Add what the target lacks, and change nothing that it has. Yield how many memories each step dealt with."""
    for chunk in route.read_chunks():
        adapted_memories = map(route.adapt_to_target, chunk)
        pairs = [(memory, adapted) for memory, adapted in zip(chunk, adapted_memories, strict=True) if adapted]
        found = route.find_counterparts([memory for memory, _ in pairs])
        missing = [pair for pair, counterpart in zip(pairs, found, strict=True) if not counterpart]
        counts.other_app += len(chunk) - len(pairs)
        counts.in_trash += found.count(True)
        counts.already_there += sum(isinstance(counterpart, Memory) for counterpart in found)
        if missing and not dry_run:
            audit_events.record(route.source, Action.MEMORY_EXPORTED, [memory for memory, _ in missing])
        for memories in chunk_by_app(replace(adapted, origin=None) for _, adapted in missing):
            _add_memories(route.target, memories, counts, dry_run)
        yield len(chunk)


def _add_memories(target: Stores, memories: list[Memory], counts: CopyCounts, dry_run: bool) -> None:
    """Add the memories to the target. One that it refuses does not stop the others."""
    changes = [Add(memory) for memory in memories]
    if len(changes) > 1 and target.remotes:  # At Mem0, a refusal would not undo the earlier adds.
        for memory in memories:
            _add_memories(target, [memory], counts, dry_run)
        return
    try:
        if dry_run:
            with locked(*target.list_lock_paths(memories)):
                target.require_writable(memories)
                suppression.require_storable(memories)
            target.require_fit_for_mem0(memories)
            statuses = [Status.DONE] * len(changes)
        else:
            statuses = [outcome.status for outcome in commit(target, Act(Action.MEMORY_IMPORTED), changes)]
    except (Invalid, Conflict) as problem:
        if len(memories) == 1:
            counts.refused[str(problem)] += 1
            return
        for memory in memories:
            _add_memories(target, [memory], counts, dry_run)
    else:
        counts.copied += statuses.count(Status.DONE)
        counts.already_there += statuses.count(Status.EXISTS)


@dataclass
class CopyComparison:
    source: int = 0  # The source's memories that belong in the target.
    target: int = 0  # All of the target's memories, copied or not.
    target_exact: bool = True
    same: int = 0
    in_trash: int = 0
    missing: int = 0
    differing: int = 0
    fields: Counter[str] = field(default_factory=Counter)  # In how many memories each field differs.
    regenerated: Counter[str] = field(default_factory=Counter)  # The same, for fields that Mem0 sets by itself.


def compare_sides(route: CopyRoute, result: CopyComparison) -> Iterator[int]:
    """Read both sides again and compare them into `result`, and yield how many memories each step dealt with."""
    for chunk in route.read_chunks():
        for memory, counterpart in zip(map(route.adapt_to_target, chunk), route.find_counterparts(chunk), strict=True):
            if not memory:
                continue
            result.source += 1
            if isinstance(counterpart, Memory):
                _compare_fields(memory, counterpart, result, remote=bool(route.target.remotes))
            elif counterpart:
                result.in_trash += 1
            else:
                result.missing += 1
        yield len(chunk)
    count = route.target.count(EVERYTHING)
    result.target = count.value
    result.target_exact = count.exact


def _compare_fields(memory: Memory, counterpart: Memory, result: CopyComparison, *, remote: bool) -> None:
    regenerated = {"id", "updated_at"} if remote or memory.origin else set()
    if regenerated and not memory.categories:
        regenerated.add("categories")
    if regenerated:  # Mem0 Platform keeps whole seconds.
        memory = replace(memory, created_at=memory.created_at.replace(microsecond=0))
        counterpart = replace(counterpart, created_at=counterpart.created_at.replace(microsecond=0))
    expected = to_row(memory)
    actual = to_row(counterpart)
    changed = {name for name in expected if to_canonical_json(expected[name]) != to_canonical_json(actual[name])}
    result.regenerated.update(sorted(changed & regenerated))
    result.fields.update(sorted(changed - regenerated))
    if changed - regenerated:
        result.differing += 1
    else:
        result.same += 1
