"""Reads and deletes for agents that use Mem0's routes. It sees one project's memories, without its records."""

from collections.abc import Sequence
from dataclasses import dataclass

from memadmin.backends import filters
from memadmin.backends.contract import Backend, Count, Group, HistoryEntry, Hit, Ranking, Remove, Search
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Field, Filter, Not, Op, all_of, equals, present
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, NotFound, Problem
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.read import history, replacements, scopes
from memadmin.memories.stores import NO_SUCH_MEMORY, Stores
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import guards, trash
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases
from memadmin.people.models import Person
from memadmin.trail.actions import Action

_NOT_A_RECORD = Not(present(Field.NAMESPACE))
_AMBIGUOUS = "Several apps have a memory with this id. Say which with `app_id`."


@dataclass(frozen=True)
class MemoryListing:
    memories: list[Memory]
    total: Count


def search(
    access: Access, query: str, where: Filter, *, limit: int, threshold: float = 0.0, show_expired: bool = False
) -> list[Hit]:
    return rank_memories(access, Question(query, where, limit, threshold, show_expired)).hits


def rank_memories(access: Access, question: Question, *, exact: bool = False, brief: bool = False) -> Ranking:
    """Run the search behind every route that has one. With `brief`, as much as Mem0 gives is enough."""
    stores = Stores(access, brief=brief)
    query = validation.clean_text(question.query, "query")
    request = Search(query, question.limit, question.threshold, exact=exact, options=question.options)
    states = build_state_filter(latest_only=question.latest_only, include_merged=question.include_merged)
    where = _build_served_filter(stores, question.where, show_expired=question.show_expired)
    return stores.project_backend.search(all_of(where, states), request)


def build_state_filter(*, latest_only: bool, include_merged: bool) -> Filter:
    """Return the filter for Mem0's two flags. With neither, superseded memories are served and merged ones are not."""
    if latest_only:
        return filters.CURRENT
    return all_of() if include_merged else filters.NOT_MERGED


def expand_filter(stores: Stores, where: Filter) -> Filter:
    """Return an agent's filter with people kept apart and their aliases added."""
    stores.hidden.require_askable(where)
    return aliases.add_aliases_to_filter(stores.scopes, scopes.keep_people_apart(where))


def list_memories(
    access: Access,
    where: Filter,
    *,
    limit: int,
    offset: int = 0,
    show_expired: bool = False,
    latest_only: bool = False,
    include_merged: bool = False,
) -> MemoryListing:
    """Return a page of memories, newest first, and their total."""
    stores = Stores(access)
    states = build_state_filter(latest_only=latest_only, include_merged=include_merged)
    where = all_of(_build_served_filter(stores, where, show_expired=show_expired), states)
    count = stores.project_backend.count(where)
    memories = stores.project_backend.page(where, limit=limit, offset=offset).memories if offset < count.value else []
    return MemoryListing(memories, count)


def get(access: Access, memory_id: str, *, app_id: str | None = None) -> Memory:
    return get_many(access, [memory_id], app_id=app_id)[0]


def require_within(access: Access, memory: Memory, where: Filter) -> None:
    """Treat a memory that a filter does not match as a missing one."""
    if not matches(expand_filter(Stores(access), where), memory):
        raise NotFound(NO_SUCH_MEMORY)


def get_many(access: Access, memory_ids: Sequence[str], *, app_id: str | None = None) -> list[Memory]:
    """Return memories by public id, expired ones too, in the order asked for. Raise if any is missing."""
    stores = Stores(access)
    memory_ids = [validation.clean_id(memory_id, "memory_id") for memory_id in memory_ids]
    found = _find_by_id(stores.project_backend, memory_ids, app_id)
    moved = stores.find_new_ids([memory_id for memory_id in memory_ids if memory_id not in found])
    if moved:
        current = _find_by_id(stores.project_backend, list(moved.values()), app_id)
        found |= {old: current[new] for old, new in moved.items() if new in current}
    missing = [number for number, memory_id in enumerate(memory_ids, start=1) if memory_id not in found]
    if missing:
        raise NotFound(NO_SUCH_MEMORY if len(memory_ids) == 1 else f"There is no such memory here: item {missing[0]}.")
    return [found[memory_id] for memory_id in memory_ids]


def find_by_handle(access: Access, handles: Sequence[str]) -> dict[str, Memory]:
    """Return those of the memories that still exist, by handle."""
    return {memory.handle: memory for memory in Stores(access).get_many(handles) if not memory.namespace}


def get_with_versions(
    access: Access, memory_id: str, *, app_id: str | None = None
) -> tuple[Memory, list[history.MemoryVersion]]:
    """Return a memory and its revisions. One in the trash still has them, until it is deleted for good."""
    memory_id = validation.clean_id(memory_id, "memory_id")
    try:
        memory = get(access, memory_id, app_id=app_id)
    except NotFound:
        trashed = (row.memory for row in trash.list_trashed(Stores(access)).filter(public_id=memory_id))
        found = [candidate for candidate in trashed if not candidate.namespace and app_id in (None, candidate.app_id)]
        if not found:
            raise
        if len(found) > 1:
            raise Conflict(_AMBIGUOUS, code="ambiguous_id") from None
        [memory] = found
    return memory, history.list_versions(memory)


def read_backend_history(access: Access, memory: Memory) -> list[HistoryEntry]:
    """Return the backend's history of a memory that was just read, which includes what was done there directly."""
    return Stores(access).project_backend.history(memory)


def list_changes(
    access: Access, *, limit: int, offset: int = 0, app_id: str | None = None
) -> tuple[list[tuple[Memory, history.MemoryVersion]], int]:
    """Return a page of revisions, newest first, and their total. Those of records are counted, but left out."""
    stores = Stores(access)
    revisions = stores.hidden.narrow_rows(Revision.objects.filter(in_scopes(stores.scopes)))
    if app_id:
        revisions = revisions.filter(app_id=app_id)
    handles = dict(revisions.order_by("-pk").values_list("pk", "handle")[offset : offset + limit])
    trashed = [row.memory for row in trash.list_trashed(stores).filter(handle__in=set(handles.values()))]
    memories = [memory for memory in [*trashed, *stores.get_many(handles.values())] if not memory.namespace]
    found = {version.revision.pk: (memory, version) for memory in memories for version in history.list_versions(memory)}
    return [found[pk] for pk in handles if pk in found], revisions.count()


def is_being_erased(access: Access, person: Person) -> bool:
    return Stores(access, Permission.WRITE).hidden.includes_details_of(person)


def list_entities(access: Access, field: Field) -> list[Group]:
    return Stores(access).project_backend.groups(_NOT_A_RECORD, field)


def send_feedback(access: Access, memory: Memory, feedback: Feedback | None) -> None:
    """Pass the feedback that was just kept, or its withdrawal, on to a backend that takes feedback."""
    stores = Stores(access, Permission.WRITE)
    stores.require(Permission.WRITE, [memory])
    rating, reason = (feedback.rating, feedback.reason or None) if feedback else (None, None)
    for remote in stores.remotes:
        if remote.client.project_id == memory.project_id and remote.capabilities.takes_feedback:
            try:
                remote.client.send_feedback(memory.key, rating, reason)
            except Problem as problem:
                problem.extend_message("The feedback is recorded here, but Mem0 may not have it. Send it again.")
                raise


def find_replaced(access: Access, memory: Memory) -> list[Memory]:
    """Return the same owner's memories that this one replaced, and those that they replaced in turn."""
    stores = Stores(access)
    owners = [Field.SUBJECT, Field.APP_ID] if memory.subject else [Field.SUBJECT, Field.AGENT_ID, Field.APP_ID]
    same_owner = all_of(*(filters.equals_or_absent(field, getattr(memory, field)) for field in owners))
    where = all_of(aliases.add_aliases_to_filter(stores.scopes, same_owner), _NOT_A_RECORD)
    by_replacement: dict[str, list[Memory]] = {}
    for page in stores.project_backend.walk(where):
        handles = replacements.find_handles(stores, page)
        for found in page:
            if found.replaced_by and found.handle != memory.handle:
                by_replacement.setdefault(handles[found.handle], []).append(found)
    chain = [memory]
    for link in chain:  # The list grows as it is read.
        chain.extend(by_replacement.pop(link.handle, []))
    return chain[1:]


def delete(access: Access, memories: list[Memory]) -> trash.DeleteCounts:
    return trash.trash_memories(Stores(access), Act(Action.MEMORY_DELETED), memories)


def delete_entity(access: Access, where: Filter, *, wide: bool) -> trash.DeleteCounts:
    """Move to the trash all that the list of entities counts for one. For an agent, that is people's memories too."""
    access.require(Permission.DELETE)
    stores = Stores(access)
    stores.hidden.require_askable(where)
    if wide:
        access.require(Permission.WIPE)
    where = all_of(aliases.add_aliases_to_filter(stores.scopes, where), _NOT_A_RECORD)
    return trash.trash_matching(stores, where)


def delete_all(access: Access, ids: Filter, *narrowing: Filter) -> trash.DeleteCounts:
    """Move every match to the trash, expired ones too. `ids` is an AND of owners, and `narrowing` is ANDed with it."""
    access.require(Permission.DELETE)
    stores = Stores(access)
    requested = all_of(ids, *narrowing)
    stores.hidden.require_askable(requested)
    # At Mem0, all four wildcards together mean everything, even what lacks some of the ids.
    if set(scopes.list_owner_conditions(ids)) == set(map(present, scopes.OWNER_FIELDS)):
        where = all_of(_NOT_A_RECORD, *(aliases.add_aliases_to_filter(stores.scopes, part) for part in narrowing))
    else:
        where = _build_served_filter(stores, requested, show_expired=True)
    # An app's own id, said again by its key, narrows nothing.
    one_app = stores.scopes[0].apps is not None
    owners = [owner for owner in scopes.OWNER_FIELDS if not (one_app and owner is Field.APP_ID)]
    stated = scopes.list_owner_conditions(requested)
    has_wildcard = any(condition.op is Op.PRESENT and condition.field in owners for condition in stated)
    if has_wildcard or not scopes.is_confined(requested, owners):
        access.require(Permission.WIPE)
    # A filter on more than ids can single out a memory, which must be no way round its lock.
    wholesale = all(part.field in scopes.OWNER_FIELDS for part, _ in filters.iter_conditions(requested))
    if not wholesale:
        for memories in stores.project_backend.walk(where):  # First, so that a refusal comes before any delete.
            guards.require_unlocked(stores, Act(Action.MEMORY_DELETED), [Remove(memory) for memory in memories])
    return trash.trash_matching(stores, where, wholesale=wholesale)


def _find_by_id(backend: Backend, memory_ids: list[str], app_id: str | None) -> dict[str, Memory]:
    where = all_of(equals(Field.ID, *memory_ids), _NOT_A_RECORD, *([equals(Field.APP_ID, app_id)] if app_id else []))
    page = backend.page(where, limit=len(memory_ids))
    found = {memory.id: memory for memory in page.memories}
    if page.more or len(found) < len(page.memories):
        raise Conflict(_AMBIGUOUS, code="ambiguous_id")
    return found


def _build_served_filter(stores: Stores, where: Filter, *, show_expired: bool) -> Filter:
    if not scopes.list_owner_conditions(where):
        raise Invalid("Say whose memories you mean, with `user_id`, `agent_id`, `run_id` or `app_id`.", code="no_scope")
    unexpired = [] if show_expired else [Not(filters.build_expired_filter())]
    return all_of(expand_filter(stores, where), _NOT_A_RECORD, *unexpired)
