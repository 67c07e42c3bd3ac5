"""Lets a person read, correct and forget their own memories, and pause remembering."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils import timezone

from memadmin.backends.contract import RELEVANT_SCORE, Search
from memadmin.backends.filters import all_of
from memadmin.backends.memory import Memory
from memadmin.core.access import Permission
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.web.pagination import PAGE_SIZE
from memadmin.memories import audit_events
from memadmin.memories.models import Lock
from memadmin.memories.read import beliefs, replacements, search
from memadmin.memories.remote import pending
from memadmin.memories.stores import NO_SUCH_MEMORY, Stores
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.people import discovery, suppression
from memadmin.people.models import fold_text
from memadmin.privacy.portal import own_requests, visits
from memadmin.privacy.portal.visits import Visitor
from memadmin.privacy.requests import opt_outs
from memadmin.tenants.portal_settings import PortalAct
from memadmin.trail.actions import Action


@dataclass(frozen=True, repr=False)
class OwnMemory:
    """All that the portal may show of a memory."""

    handle: str
    text: str
    at: datetime
    fingerprint: str
    is_correctable: bool
    is_leaving: bool  # Mem0 has yet to confirm its delete.


@dataclass(frozen=True, repr=False)
class OwnMemoriesPage:
    memories: list[OwnMemory]
    next_cursor: str
    is_cut_short: bool  # There is more than can be paged through.


def list_memories(visitor: Visitor, *, text: str = "", cursor: str = "") -> OwnMemoriesPage:
    """Return what is remembered now, newest first, or what best matches a text."""
    stores = Stores(visitor.access)
    where = all_of(search.build_people_filter(visitor.list_ids()), beliefs.build_believed_filter())
    if text:
        hits = stores.project_backend.search(where, Search(text, PAGE_SIZE + 1, RELEVANT_SCORE, typing=True)).hits
        memories, next_cursor = [hit.memory for hit in hits], ""
    else:
        memories, next_cursor = search.read_page(stores, where, cursor)
    is_cut_short = len(memories) > PAGE_SIZE or bool(stores.gaps)
    memories = memories[:PAGE_SIZE]
    if stores.uses_mem0:  # Whoever wrote them may have gone straight to Mem0.
        discovery.discover_people(stores, memories)
    audit_events.record(
        stores, Action.MEMORY_SEARCHED if text else Action.PERSON_VIEWED, memories, [visitor.find_person()]
    )
    return OwnMemoriesPage(_describe(memories), next_cursor, is_cut_short)


def get_memory(visitor: Visitor, handle: str) -> OwnMemory:
    stores = Stores(visitor.access)
    memory = _get_shown(stores, handle)
    audit_events.record(stores, Action.MEMORY_VIEWED, [memory])
    return _describe([memory])[0]


def correct_memory(visitor: Visitor, handle: str, *, text: str, seen: str) -> None:
    """Replace a memory's text, and retract the old one, so that no agent stores it again."""
    visitor.require(PortalAct.CORRECT)
    [memory] = _describe([_get_shown(Stores(visitor.access), handle)])
    if not memory.is_correctable:
        raise Conflict("This memory cannot be corrected in the portal.", code="locked")
    if memory.text == text and memory.fingerprint != seen:  # The form was sent twice.
        return
    reason = Reason(ReasonCode.REQUESTED, retract=True)
    edits.correct_memory(visitor.access, handle, {"memory": text}, reason=reason, seen=seen)


def forget_memory(visitor: Visitor, handle: str) -> bool:
    """Trash a memory and its copies, and return whether that is confirmed.

    What they replaced goes too, or it would be current again.
    """
    visitor.require(PortalAct.FORGET)
    stores = Stores(visitor.access, Permission.DELETE)
    just_trashed = trash.list_trashed(stores).filter(at__gt=timezone.now() - visits.REPEATS_WITHIN)
    if handle in just_trashed.values_list("handle", flat=True):
        return True
    memory = _get_shown(stores, handle)
    theirs = [one for part in stores.walk(search.build_people_filter(visitor.list_ids())) for one in part]
    copies = [one for one in theirs if one.is_current and one.handle != handle and _is_copy(one, memory)]
    replaced = replacements.trace_back(stores, [*copies, memory], [one for one in theirs if not one.is_current])
    older = {one.handle: one for chain in replaced.values() for one in chain}
    act = Act(Action.MEMORY_DELETED, Reason(ReasonCode.REQUESTED), forgets=True)
    return not trash.trash_memories(stores, act, [*reversed(older.values()), *copies, memory]).pending


def is_paused(visitor: Visitor) -> bool:
    return opt_outs.find_stopped(visitor.list_digests()).exists()


def set_paused(visitor: Visitor, *, paused: bool) -> None:
    """Refuse new memories of the person, or accept them again. What is stored stays."""
    with visits.lock_visitor(visitor) as visitor:
        visitor.require(PortalAct.PAUSE)
        ids = visitor.list_ids()
        if paused:
            suppression.update_suppressions(ids)
        opt_outs.set_stopped(own_requests.get_request_access(visitor), [one.digest for one in ids], stop=paused)


def describe_content(content: Any) -> str:
    return "\n".join(_flatten(content))


def _get_shown(stores: Stores, handle: str) -> Memory:
    memory = stores.get(handle)
    if memory.expired or not memory.is_current:
        raise NotFound(NO_SUCH_MEMORY)
    return memory


def _is_copy(one: Memory, other: Memory) -> bool:
    same_record = (one.namespace, one.content) == (other.namespace, other.content)
    return same_record and fold_text(one.wording) == fold_text(other.wording)


def _describe(memories: list[Memory]) -> list[OwnMemory]:
    handles = [memory.handle for memory in memories]
    locked = set(Lock.objects.filter(handle__in=handles).values_list("handle", flat=True))
    leaving = {row.handle for row in pending.find_pending_deletes(handles)}
    return [
        OwnMemory(
            handle=memory.handle,
            text=memory.text or describe_content(memory.content),
            at=memory.created_at,
            fingerprint=memory.fingerprint,
            # A record's content would go on saying what its text no longer does.
            is_correctable=not (memory.immutable or memory.has_content or memory.handle in locked),
            is_leaving=memory.handle in leaving,
        )
        for memory in memories
    ]


def _flatten(content: Any, label: str = "") -> Iterator[str]:
    """Yield a record's content as lines that a person can read."""
    if isinstance(content, dict):
        for name, value in content.items():
            yield from _flatten(value, f"{label} {name.replace('_', ' ')}".strip())
    elif isinstance(content, list):
        for item in content:
            yield from _flatten(item, label)
    elif content not in (None, ""):
        value = "✓" if content is True else "✗" if content is False else str(content)
        yield f"{label}: {value}" if label else value
