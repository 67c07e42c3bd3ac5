"""Takes terms out of a memory, and out of every copy that is kept of them for its person. There is no undo."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.db import models, transaction
from django.utils import timezone

from memadmin.backends.contract import Outcome, Replace, Status
from memadmin.backends.filters import Field, Not, all_of, equals, exactly, present
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import ATTRIBUTES, to_row
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.unicode import compose
from memadmin.memories import audit_events, people_index
from memadmin.memories.models import Pending, Redaction
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Marked, Search, Terms
from memadmin.memories.traces import erasure
from memadmin.memories.write import loose_text, trash
from memadmin.memories.write.commit import commit
from memadmin.memories.write.loose_text import PERSON, TENANT, WRITTEN, written
from memadmin.memories.write.reasons import NO_REASON, Reason
from memadmin.memories.write.revisions import Act
from memadmin.people import data_registry, directory, legal_holds
from memadmin.people.data_registry import Subject
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

_TRIES = 5


@dataclass(frozen=True, repr=False)
class _Targets:
    """What one redaction works on."""

    family: list[Person]  # Its person under each of their ids. Empty for a memory that is nobody's.
    live: list[Memory]
    trashed: list[Memory]
    handles: set[str]  # Of those, and of memories that are gone but have left something behind.
    sweep: loose_text.Sweep


def redact(
    access: Access, handle: str, words: Iterable[str], *, reason: Reason = NO_REASON, copies: bool = True
) -> bool:
    """Redact a memory, live or in the trash, and say whether any of the words was found. Repeating it is safe.

    With `copies`, the words leave the person's other memories too, with their past.
    """
    stores, wanted = Stores(access), Terms(words)
    memory, trashed = trash.live_or_trashed(stores, handle)
    stores.require(Permission.PURGE, [memory])
    legal_holds.require_free([memory])
    targets = _targets(stores, memory, wanted, is_trashed=bool(trashed), copies=copies)
    return _apply(stores, targets, wanted, reason, copies=copies)


def redact_again(access: Access, handle: str, marks: Sequence[Sequence[Any]]) -> bool:
    """Repeat a `Redaction` on what a backup has brought back, and say whether any of its terms was there."""
    stores, marked = Stores(access), Marked(marks)
    if handle.startswith(TENANT):
        return _scrub_again(access, handle.removeprefix(TENANT), marked)
    if handle.startswith(PERSON):
        if not (family := erasure.families([handle.removeprefix(PERSON)])):
            return False
        targets = _persons_targets(stores, family, marked, at_mem0=False)  # Mem0 was not restored.
        return bool(marked.found) and _apply(stores, targets, Terms(marked.found), NO_REASON, copies=True)
    memory, trashed = trash.live_or_trashed(stores, handle)
    stores.require(Permission.PURGE, [memory])
    targets = _marked_targets(stores, memory, marked, is_trashed=bool(trashed), copies=False)
    return bool(marked.found) and _apply(stores, targets, Terms(marked.found), NO_REASON, copies=False)


def resume(stores: Stores, handle: str, marks: Sequence[Sequence[Any]], reason: Reason, *, copies: bool) -> None:
    """Do the rest of a redaction that stopped at this memory, whose rewriting has since been found at Mem0."""
    marked = Marked(marks)
    targets = _marked_targets(stores, stores.get(handle), marked, is_trashed=False, copies=copies)
    if marked.found:
        _apply(stores, targets, Terms(marked.found), reason, copies=copies)
    with transaction.atomic():  # A backup or an export may have a term that is nowhere else by now.
        if legal_holds.on(targets.family):
            raise Conflict(legal_holds.HELD, code="held")
        _note_redaction(stores, targets, marks, copies=copies)


def repeat(stores: Stores, row: Pending) -> None:
    """Take a redaction's terms out of what has reached Mem0 since."""
    marked = Marked(row.marks)
    if row.handle:
        try:
            memory, trashed = trash.live_or_trashed(stores, row.handle)
        except NotFound:
            return
        targets = _marked_targets(stores, memory, marked, is_trashed=bool(trashed), copies=row.with_copies)
    elif family := erasure.families([row.person]):
        targets = _persons_targets(stores, family, marked)
    else:
        return
    if marked.found:
        _apply(stores, targets, Terms(marked.found), NO_REASON, copies=row.with_copies)


def awaits_writes(row: Pending) -> bool:
    """Return whether a write that was sent before this redaction may still bring its terms back."""
    writes = Pending.objects.filter(project=row.project_id, app_id=row.app_id, state=Pending.State.PENDING)
    writes = writes.filter(at__lte=row.at).exclude(action__in=[Action.MEMORY_DELETED, Action.MEMORY_REDACTED])
    if not row.with_copies:
        return writes.filter(handle=row.handle).exists()
    return writes.filter(person__in=erasure.family_digests(row.person)).exists()


def _marked_targets(stores: Stores, memory: Memory, marked: Marked, *, is_trashed: bool, copies: bool) -> _Targets:
    """Return the targets, and leave in `marked.found` the terms as they are spelled there."""
    targets = _targets(stores, memory, marked, is_trashed=is_trashed, copies=copies)
    marked.occur_in(written(to_row(memory)))

    def look(value: Any) -> Any:
        marked.occur_in(value)
        return value

    _rewrite_past(memory.handle, look)  # A term may be only in a revision, or in the message that it came from.
    return targets


def _targets(stores: Stores, memory: Memory, wanted: Search, *, is_trashed: bool, copies: bool) -> _Targets:
    family = _family_of(memory)
    if copies and family:
        targets = _persons_targets(stores, family, wanted)
    else:
        extent = loose_text.around(memory.project_id, memory.app_id or "", family, memory.handle)
        live, trashed = _nobodys_copies(stores, memory, wanted) if copies else ([], [])
        targets = _Targets(family, live, trashed, set(), loose_text.Sweep(extent, Subject(), wanted))
    if memory.handle not in {other.handle for other in (*targets.live, *targets.trashed)}:
        (targets.trashed if is_trashed else targets.live).append(memory)
    targets.handles.update(other.handle for other in (*targets.live, *targets.trashed))
    # The memory itself goes last, so that its review item is still there to try again with if Mem0 fails on a copy.
    targets.live.sort(key=lambda other: other.handle == memory.handle)
    return targets


def _family_of(memory: Memory) -> list[Person]:
    """Someone who has only ever reached Mem0 directly has no row yet."""
    if not memory.subject:
        return []
    draft = directory.draft(memory.project_id, memory.app_id, memory.subject)
    return erasure.families([draft.digest]) or [draft]


def _persons_targets(stores: Stores, family: list[Person], wanted: Search, *, at_mem0: bool = True) -> _Targets:
    who, first = Subject(family), family[0]
    handles = set(_handles_with_term(who, wanted))
    backend = stores.backend_of(first.project_id)
    parts = backend.walk(search.about(family)) if at_mem0 or not backend.capabilities.remote else ()
    live = [memory for part in parts for memory in part if _has_term(memory, wanted) or memory.handle in handles]
    trashed = [row.memory for row in trash.in_trash(stores).filter(person__in=who.digests) if row.handle in handles]
    sweep = loose_text.Sweep(loose_text.around(first.project_id, first.app_id, family), who, wanted)
    return _Targets(family, live, trashed, handles | {memory.handle for memory in live}, sweep)


def _nobodys_copies(stores: Stores, memory: Memory, wanted: Search) -> tuple[list[Memory], list[Memory]]:
    """Return the live and the trashed memories with a term that are nobody's either, of the same app and agent."""
    place = (equals(Field.PROJECT_ID, memory.project_id), exactly(Field.APP_ID, memory.app_id))
    where = all_of(*place, exactly(Field.AGENT_ID, memory.agent_id), Not(present(Field.SUBJECT)))
    live = (other for part in stores.backend_of(memory.project_id).walk(where) for other in part)
    rows = trash.in_trash(stores).filter(project=memory.project_id, app_id=memory.app_id or "", person="")
    trashed = (row.memory for row in rows if compose(row.memory.agent_id or "") == compose(memory.agent_id or ""))
    has_term = partial(_has_term, wanted=wanted)
    return list(filter(has_term, live)), list(filter(has_term, trashed))


def _handles_with_term(who: Subject, wanted: Search) -> Iterator[str]:
    """Yield the handles of the memories that have a term in anything that is kept about them."""
    for holding in data_registry.everything():
        rows = holding.find(who)
        fields = rows.model._meta.concrete_fields
        columns = [field.name for field in fields if isinstance(field, models.TextField | models.JSONField)]
        if holding.redact and columns and any(field.name == "handle" for field in fields):
            yield from loose_text.with_term(rows, "handle", columns, wanted)


def _has_term(memory: Memory, wanted: Search) -> bool:
    return wanted.occur_in(written(to_row(memory)))


def _apply(stores: Stores, targets: _Targets, wanted: Terms, reason: Reason, *, copies: bool) -> bool:
    """In the built-in store the memories and their past change in one transaction, which a hold stops whole."""
    live, changed = targets.live, set[str]()

    def finish(outcomes: list[Outcome]) -> None:
        changed.update(outcome.memory.handle for outcome in outcomes if outcome.status is Status.DONE)
        if not _stale(outcomes):
            _redact_the_rest(stores, targets, wanted, reason, changed, copies=copies)

    for _ in range(_TRIES):
        changes = [Replace(memory, _redacted(memory, wanted)) for memory in live if _has_term(memory, wanted)]
        act = Act(Action.MEMORY_REDACTED, reason, marks=tuple(wanted.marks), with_copies=copies)
        if not (stale := _stale(commit(stores, act, changes, then=finish))):
            return bool(wanted.taken)
        live = stores.get_many(stale)
    raise Conflict("Others keep changing this memory at the same moment. Try again.")


def _stale(outcomes: list[Outcome]) -> list[str]:
    return [outcome.memory.handle for outcome in outcomes if outcome.status is Status.STALE]


@transaction.atomic
def _redact_the_rest(
    stores: Stores, targets: _Targets, wanted: Terms, reason: Reason, changed: set[str], *, copies: bool
) -> None:
    """`changed` are the handles of the memories whose own rewriting is on record already."""
    memories = [*targets.live, *targets.trashed]
    legal_holds.require_free(memories)
    if legal_holds.on(targets.family):
        raise Conflict(legal_holds.HELD, code="held")
    for handle in sorted(targets.handles):
        _rewrite_past(handle, wanted.take_out)
    targets.sweep.rewrite(wanted.take_out)
    if not wanted.taken:
        return
    _note_redaction(stores, targets, wanted.marks, copies=copies)
    unrecorded = [memory for memory in memories if memory.handle not in changed]
    if unrecorded or not changed:
        people = [] if unrecorded else targets.family
        audit_events.record(
            stores, Action.MEMORY_REDACTED, unrecorded, people, reason=reason.code, ticket=reason.ticket
        )


def _note_redaction(stores: Stores, targets: _Targets, marks: Sequence[Sequence[Any]], *, copies: bool) -> None:
    """Drop what was derived from the targets, and keep the marks for a restore. Call it inside a transaction."""
    memories = [*targets.live, *targets.trashed]
    data_registry.drop_snapshots(Subject(targets.family))
    names = [memory.handle for memory in memories]
    if copies:  # A backup may hold copies that have gone since, and may not have these ids linked.
        names += [PERSON + person.digest for person in targets.family]
    for name in names:
        Redaction.objects.create(handle=name, marks=marks)
    people_index.forget(stores, memories)  # Their metadata may have given the person's name or address.
    if stores.remotes:
        _schedule_repeat(stores, targets, marks, copies=copies)


def _schedule_repeat(stores: Stores, targets: _Targets, marks: Sequence[Sequence[Any]], *, copies: bool) -> None:
    """Have the worker repeat the redaction, if writes that may hold its terms are on their way to Mem0."""
    row = Pending(kind=Pending.Kind.REDACT, action=Action.MEMORY_REDACTED, marks=marks, with_copies=copies)
    if copies and targets.family:
        person = targets.family[0]
        row.project_id, row.app_id, row.person = person.project_id, person.app_id, person.digest
    else:
        memory = [*targets.live, *targets.trashed][-1]
        row.project_id, row.app_id, row.handle = memory.project_id, memory.app_id or "", memory.handle
        row.person = directory.digest_of(memory) or ""
    row.actor, row.actor_label = stores.access.actor.ref, stores.access.actor.label
    if awaits_writes(row):
        row.save()


def _rewrite_past(handle: str, rewrite: data_registry.Rewrite) -> None:
    for holding in data_registry.everything():
        if holding.redact:
            holding.redact(handle, rewrite)


def _scrub_again(access: Access, pk: str, marked: Marked) -> bool:
    if not (tenant := Tenant.objects.filter(pk=pk).first()):
        return False
    stores = Stores(access.within(tenant.parts), Permission.PURGE)
    loose_text.sweep_tenant(stores.scopes, marked)
    if not marked.found:
        return False
    found = loose_text.scrub_tenant(stores, tenant, Terms(marked.found))
    return found.count > found.held


def _redacted(memory: Memory, wanted: Terms) -> Memory:
    fields = {ATTRIBUTES[name]: wanted.take_out(getattr(memory, ATTRIBUTES[name])) for name in WRITTEN}
    return replace(memory, updated_at=timezone.now(), **fields)
