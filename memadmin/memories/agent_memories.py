"""What agents read and delete through Mem0's routes: one project's memories, without its records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from memadmin.backends.contract import Backend, Count, Group, HistoryEntry, Hit, Ranking, Remove, Search
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import (
    CURRENT,
    NOT_MERGED,
    Field,
    Filter,
    Not,
    Op,
    all_of,
    conditions,
    equals,
    exactly,
    expired,
    present,
)
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, NotFound, Problem
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.read import history, replacements, scopes
from memadmin.memories.stores import MISSING, Stores
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import memory_locks, trash
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases
from memadmin.trail.actions import Action

_NOT_A_RECORD = Not(present(Field.NAMESPACE))
_AMBIGUOUS = "Several apps have a memory with this id. Say which with `app_id`."


@dataclass(frozen=True)
class Listing:
    memories: list[Memory]
    total: Count


def search(
    access: Access, query: str, where: Filter, *, limit: int, threshold: float = 0.0, show_expired: bool = False
) -> list[Hit]:
    return ranking(access, Question(query, where, limit, threshold, show_expired)).hits


def ranking(access: Access, asked: Question, *, exact: bool = False, brief: bool = False) -> Ranking:
    """The search behind every route that has one. `brief` settles for as much as Mem0 gives."""
    stores, backend = _open(access, brief=brief)
    wanted = Search(
        validation.clean_text(asked.query, "query"), asked.limit, asked.threshold, exact=exact, options=asked.options
    )
    states = by_state(latest_only=asked.latest_only, include_merged=asked.include_merged)
    return backend.search(all_of(_served(stores, asked.where, show_expired=asked.show_expired), states), wanted)


def by_state(*, latest_only: bool, include_merged: bool) -> Filter:
    """Return the filter for Mem0's two flags. With neither, superseded memories are served and merged ones are not."""
    if latest_only:
        return CURRENT
    return all_of() if include_merged else NOT_MERGED


def as_applied(stores: Stores, where: Filter) -> Filter:
    """An agent's filter, with people kept apart and their aliases added."""
    return aliases.widen(stores.scopes, scopes.keep_people_apart(where))


def listing(
    access: Access,
    where: Filter,
    *,
    limit: int,
    offset: int = 0,
    show_expired: bool = False,
    latest_only: bool = False,
    include_merged: bool = False,
) -> Listing:
    """Newest first."""
    stores, backend = _open(access)
    states = by_state(latest_only=latest_only, include_merged=include_merged)
    where = all_of(_served(stores, where, show_expired=show_expired), states)
    count = backend.count(where)
    return Listing(backend.page(where, limit=limit, offset=offset).memories if offset < count.value else [], count)


def get(access: Access, memory_id: str, *, app_id: str | None = None) -> Memory:
    return get_many(access, [memory_id], app_id=app_id)[0]


def require_within(access: Access, memory: Memory, where: Filter) -> None:
    """Treat a memory that a filter does not reach as a missing one."""
    if not matches(as_applied(Stores(access), where), memory):
        raise NotFound(MISSING)


def get_many(access: Access, memory_ids: Sequence[str], *, app_id: str | None = None) -> list[Memory]:
    """Memories by public id, expired ones too, in the order asked for. If any is missing, that is an error."""
    stores, backend = _open(access)
    memory_ids = [validation.clean_id(memory_id, "memory_id") for memory_id in memory_ids]
    found = _by_id(backend, memory_ids, app_id)
    if moved := stores.new_ids([memory_id for memory_id in memory_ids if memory_id not in found]):
        now = _by_id(backend, list(moved.values()), app_id)
        found |= {old: now[new] for old, new in moved.items() if new in now}
    if missing := [place for place, memory_id in enumerate(memory_ids, start=1) if memory_id not in found]:
        raise NotFound(MISSING if len(memory_ids) == 1 else f"There is no such memory here: item {missing[0]}.")
    return [found[memory_id] for memory_id in memory_ids]


def by_handle(access: Access, handles: Sequence[str]) -> dict[str, Memory]:
    """Those of the memories that still exist."""
    return {memory.handle: memory for memory in Stores(access).get_many(handles) if not memory.namespace}


def versions(access: Access, memory_id: str, *, app_id: str | None = None) -> tuple[Memory, list[history.Version]]:
    """A memory and its revisions. One in the trash still has them, until it is deleted for good."""
    memory_id = validation.clean_id(memory_id, "memory_id")
    try:
        memory = get(access, memory_id, app_id=app_id)
    except NotFound:
        trashed = (row.memory for row in trash.in_trash(Stores(access)).filter(public_id=memory_id))
        if not (found := [each for each in trashed if not each.namespace and app_id in (None, each.app_id)]):
            raise
        if len(found) > 1:
            raise Conflict(_AMBIGUOUS, code="ambiguous_id") from None
        [memory] = found
    return memory, history.versions(memory)


def own_history(access: Access, memory: Memory) -> list[HistoryEntry]:
    """The backend's record of a memory that was just read. It also has what was done there directly."""
    return _open(access)[1].history(memory)


def changes(
    access: Access, *, limit: int, offset: int = 0, app_id: str | None = None
) -> tuple[list[tuple[Memory, history.Version]], int]:
    """Some revisions, newest first, and how many there are. Those of records are counted, but left out."""
    stores = Stores(access)
    revisions = Revision.objects.filter(in_scopes(stores.scopes), **({"app_id": app_id} if app_id else {}))
    handles = dict(revisions.order_by("-pk").values_list("pk", "handle")[offset : offset + limit])
    trashed = [row.memory for row in trash.in_trash(stores).filter(handle__in=set(handles.values()))]
    memories = [memory for memory in [*trashed, *stores.get_many(handles.values())] if not memory.namespace]
    found = {version.revision.pk: (memory, version) for memory in memories for version in history.versions(memory)}
    return [found[pk] for pk in handles if pk in found], revisions.count()


def entities(access: Access, field: Field) -> list[Group]:
    _, backend = _open(access)
    return backend.groups(_NOT_A_RECORD, field)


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
    stores, backend = _open(access)
    owners = [Field.SUBJECT] if memory.subject else [Field.SUBJECT, Field.AGENT_ID]
    same_owner = all_of(*(exactly(field, getattr(memory, field)) for field in [*owners, Field.APP_ID]))
    where = all_of(aliases.widen(stores.scopes, same_owner), _NOT_A_RECORD)
    by_replacement: dict[str, list[Memory]] = {}
    for part in backend.walk(where):
        handles = replacements.locate(stores, part)
        for found in part:
            if found.replaced_by and found.handle != memory.handle:
                by_replacement.setdefault(handles[found.handle], []).append(found)
    chain = [memory]
    for link in chain:  # The list grows as it is read.
        chain.extend(by_replacement.pop(link.handle, []))
    return chain[1:]


def delete(access: Access, memories: list[Memory]) -> trash.Tally:
    return trash.discard(Stores(access), Act(Action.MEMORY_DELETED), memories)


def delete_entity(access: Access, where: Filter, *, wide: bool) -> trash.Tally:
    """Move to the trash all that the list of entities counts for one. For an agent, that is people's memories too."""
    access.require(Permission.DELETE)
    if wide:
        access.require(Permission.WIPE)
    stores = Stores(access)
    where = all_of(aliases.widen(stores.scopes, where), _NOT_A_RECORD)
    return _discard_all(stores, where)


def delete_all(access: Access, ids: Filter, *narrowing: Filter) -> trash.Tally:
    """Move every match to the trash, expired ones too. `ids` is an AND of owners, and `narrowing` is ANDed with it."""
    access.require(Permission.DELETE)
    stores, backend = _open(access)
    asked = all_of(ids, *narrowing)
    # At Mem0, all four wildcards together mean everything, even what lacks some of the ids.
    if set(scopes.stated(ids)) == set(map(present, scopes.OWNERS)):
        where = all_of(_NOT_A_RECORD, *(aliases.widen(stores.scopes, part) for part in narrowing))
    else:
        where = _served(stores, asked, show_expired=True)
    # An app's own id, said again by its key, narrows nothing.
    one_app = stores.scopes[0].apps is not None
    owners = [owner for owner in scopes.OWNERS if not (one_app and owner is Field.APP_ID)]
    has_wildcard = any(condition.op is Op.PRESENT and condition.field in owners for condition in scopes.stated(asked))
    if has_wildcard or not scopes.is_confined(asked, owners):
        access.require(Permission.WIPE)
    # A filter on more than ids can single out a memory, which must be no way round its lock.
    wholesale = all(condition.field in scopes.OWNERS for condition, _ in conditions(asked))
    if not wholesale:
        for memories in backend.walk(where):  # Checked first, so that a refusal comes before any delete.
            memory_locks.require_unlocked(stores, Act(Action.MEMORY_DELETED), [Remove(memory) for memory in memories])
    return _discard_all(stores, where, wholesale=wholesale)


def _discard_all(stores: Stores, where: Filter, *, wholesale: bool = True) -> trash.Tally:
    tally = trash.discard_all(stores, Act(Action.MEMORY_DELETED), where, wholesale=wholesale)
    return replace(tally, skipped_suspended=stores.skips_suspended)


def _by_id(backend: Backend, memory_ids: list[str], app_id: str | None) -> dict[str, Memory]:
    where = all_of(equals(Field.ID, *memory_ids), _NOT_A_RECORD, *([equals(Field.APP_ID, app_id)] if app_id else []))
    page = backend.page(where, limit=len(memory_ids))
    found = {memory.id: memory for memory in page.memories}
    if page.more or len(found) < len(page.memories):
        raise Conflict(_AMBIGUOUS, code="ambiguous_id")
    return found


def _open(access: Access, *, brief: bool = False) -> tuple[Stores, Backend]:
    stores = Stores(access, brief=brief)
    [scope] = stores.scopes  # A key belongs to one project.
    return stores, stores.backend_of(scope.project_id)


def _served(stores: Stores, where: Filter, *, show_expired: bool) -> Filter:
    if not scopes.stated(where):
        raise Invalid("Say whose memories you mean, with `user_id`, `agent_id`, `run_id` or `app_id`.", code="no_scope")
    return all_of(as_applied(stores, where), _NOT_A_RECORD, *([] if show_expired else [Not(expired())]))
