"""Takes terms out of a memory, and out of every copy that is kept of them for its person. There is no undo."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from django.db import models
from django.utils import timezone

from memadmin.backends.contract import Outcome, Replace, Status
from memadmin.backends.filters import Field, Not, all_of, equals, equals_or_absent, present
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import ATTRIBUTES, to_row
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.unicode import compose
from memadmin.memories import audit_events, people_index
from memadmin.memories.models import PendingChange, Redaction
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.memories.terms import HashedTerms, TermFinder, Terms
from memadmin.memories.traces import erasure
from memadmin.memories.write import loose_text, trash
from memadmin.memories.write.commit import commit
from memadmin.memories.write.loose_text import FREE_TEXT_FIELDS, PERSON_PREFIX, TENANT_PREFIX, list_free_text
from memadmin.memories.write.reasons import NO_REASON, Reason
from memadmin.memories.write.revisions import Act
from memadmin.people import data_registry, directory, legal_holds
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.tenants.row_locks import lock_project_rows
from memadmin.trail.actions import Action

Marks = Sequence[Sequence[Any]]  # Each term's length and keyed hash.

_TRIES = 5


@dataclass(frozen=True, repr=False)
class _Targets:
    """Lists what one redaction works on."""

    family: list[Person]  # The person under each of their ids. It is empty for a memory that has no person.
    live: list[Memory]
    trashed: list[Memory]
    handles: set[str]  # The handles of those, and of memories that are gone but have left something behind.
    scan: loose_text.LooseTextScan

    @property
    def memories(self) -> list[Memory]:
        return [*self.live, *self.trashed]


def redact_memory(
    access: Access, handle: str, words: Iterable[str], *, reason: Reason = NO_REASON, copies: bool = True
) -> bool:
    """Redact a live or trashed memory, and return whether any of the words was found. Repeating it is safe.

    With `copies`, the words are also removed from the person's other memories and their histories.
    """
    stores = Stores(access)
    terms = Terms(words)
    memory, trashed = trash.get_live_or_trashed(stores, handle)
    stores.require(Permission.PURGE, [memory])
    legal_holds.refuse_if_held([memory])
    targets = _find_targets(stores, memory, terms, is_trashed=bool(trashed), copies=copies)
    return _redact_targets(stores, targets, terms, reason, copies=copies)


def reapply_redaction(access: Access, handle: str, marks: Marks) -> bool:
    """Repeat a `Redaction` on what a backup has brought back, and return whether any of its terms was there."""
    stores = Stores(access)
    marked = HashedTerms(marks)
    if handle.startswith(TENANT_PREFIX):
        return _reapply_to_tenant(access, handle.removeprefix(TENANT_PREFIX), marked)
    copies = handle.startswith(PERSON_PREFIX)
    if copies:
        family = erasure.find_with_aliases([handle.removeprefix(PERSON_PREFIX)])
        if not family:
            return False
        targets = _find_person_targets(stores, family, marked, at_mem0=False)  # Mem0 was not restored.
    else:
        memory, trashed = trash.get_live_or_trashed(stores, handle)
        stores.require(Permission.PURGE, [memory])
        targets = _find_targets_by_marks(stores, memory, marked, is_trashed=bool(trashed), copies=False)
    return bool(marked.found) and _redact_targets(stores, targets, Terms(marked.found), NO_REASON, copies=copies)


def resume_redaction(stores: Stores, handle: str, marks: Marks, reason: Reason, *, copies: bool) -> None:
    """Do the rest of a redaction that stopped at this memory, whose rewriting has since been found at Mem0."""
    marked = HashedTerms(marks)
    targets = _find_targets_by_marks(stores, stores.get(handle), marked, is_trashed=False, copies=copies)
    if marked.found:
        _redact_targets(stores, targets, Terms(marked.found), reason, copies=copies)
    # A backup or an export may have a term that is nowhere else by now.
    with _lock_targets(stores, targets):
        if legal_holds.find_holds(targets.family):
            raise Conflict(legal_holds.HELD, code="held")
        _record_redaction(stores, targets, marks, copies=copies)


def redact_late_writes(stores: Stores, row: PendingChange) -> None:
    """Take a redaction's terms out of what has reached Mem0 since."""
    marked = HashedTerms(row.marks)
    if row.handle:
        try:
            memory, trashed = trash.get_live_or_trashed(stores, row.handle)
        except NotFound:
            return
        targets = _find_targets_by_marks(stores, memory, marked, is_trashed=bool(trashed), copies=row.with_copies)
    elif family := erasure.find_with_aliases([row.person]):
        targets = _find_person_targets(stores, family, marked)
    else:
        return
    if marked.found:
        _redact_targets(stores, targets, Terms(marked.found), NO_REASON, copies=row.with_copies)


def awaits_writes(row: PendingChange) -> bool:
    """Return whether a write that was sent before this redaction may still bring its terms back."""
    writes = PendingChange.objects.filter(project=row.project_id, app_id=row.app_id, state=PendingChange.State.PENDING)
    writes = writes.filter(at__lte=row.at).exclude(action__in=[Action.MEMORY_DELETED, Action.MEMORY_REDACTED])
    if not row.with_copies:
        return writes.filter(handle=row.handle).exists()
    return writes.filter(person__in=erasure.list_alias_digests(row.person)).exists()


def _find_targets_by_marks(
    stores: Stores, memory: Memory, marked: HashedTerms, *, is_trashed: bool, copies: bool
) -> _Targets:
    """Return the targets, and leave in `marked.found` the terms as they are spelled there."""
    targets = _find_targets(stores, memory, marked, is_trashed=is_trashed, copies=copies)
    marked.occur_in(list_free_text(to_row(memory)))

    def collect_terms(value: Any) -> Any:
        marked.occur_in(value)
        return value

    # A term may be only in a revision, or in a source message.
    with locked(*stores.list_lock_paths([memory])):
        _rewrite_history(memory.handle, collect_terms)
    return targets


def _find_targets(stores: Stores, memory: Memory, terms: TermFinder, *, is_trashed: bool, copies: bool) -> _Targets:
    family = []
    if memory.subject:  # Someone whose writes only ever went straight to Mem0 has no row yet.
        draft = directory.draft_person(memory.project_id, memory.app_id, memory.subject)
        family = erasure.find_with_aliases([draft.digest]) or [draft]
    if copies and family:
        targets = _find_person_targets(stores, family, terms)
    else:
        extent = loose_text.build_person_extent(memory.project_id, memory.app_id or "", family, memory.handle)
        live, trashed = _find_ownerless_copies(stores, memory, terms) if copies else ([], [])
        targets = _Targets(family, live, trashed, set(), loose_text.LooseTextScan(extent, DataSubject(), terms))
    if memory.handle not in {other.handle for other in targets.memories}:
        own_list = targets.trashed if is_trashed else targets.live
        own_list.append(memory)
    targets.handles.update(other.handle for other in targets.memories)
    # The memory itself goes last, so that its review item is still there to try again with if Mem0 fails on a copy.
    targets.live.sort(key=lambda other: other.handle == memory.handle)
    return targets


def _find_person_targets(stores: Stores, family: list[Person], terms: TermFinder, *, at_mem0: bool = True) -> _Targets:
    subject = DataSubject(family)
    first = family[0]
    handles = set(_find_handles_with_term(subject, terms))
    backend = stores.get_backend(first.project_id)
    pages = backend.walk(search.build_people_filter(family)) if at_mem0 or not backend.capabilities.remote else ()
    live = [memory for page in pages for memory in page if _has_term(memory, terms) or memory.handle in handles]
    in_trash = trash.list_trashed(stores).filter(person__in=subject.digests)
    trashed = [row.memory for row in in_trash if row.handle in handles]
    extent = loose_text.build_person_extent(first.project_id, first.app_id, family)
    scan = loose_text.LooseTextScan(extent, subject, terms)
    return _Targets(family, live, trashed, handles | {memory.handle for memory in live}, scan)


def _find_ownerless_copies(stores: Stores, memory: Memory, terms: TermFinder) -> tuple[list[Memory], list[Memory]]:
    """Return the live and the trashed memories of the same app and agent that have a term, and no person either."""
    same_app = (equals(Field.PROJECT_ID, memory.project_id), equals_or_absent(Field.APP_ID, memory.app_id))
    where = all_of(*same_app, equals_or_absent(Field.AGENT_ID, memory.agent_id), Not(present(Field.SUBJECT)))
    live = (other for page in stores.get_backend(memory.project_id).walk(where) for other in page)
    rows = trash.list_trashed(stores).filter(project=memory.project_id, app_id=memory.app_id or "", person="")
    trashed = (row.memory for row in rows if compose(row.memory.agent_id or "") == compose(memory.agent_id or ""))
    return [other for other in live if _has_term(other, terms)], [other for other in trashed if _has_term(other, terms)]


def _find_handles_with_term(subject: DataSubject, terms: TermFinder) -> Iterator[str]:
    """Yield the handles of the memories that have a term in anything that is kept about them."""
    for source in data_registry.list_data_sources():
        rows = source.find(subject)
        fields = rows.model._meta.concrete_fields
        columns = [field.name for field in fields if isinstance(field, models.TextField | models.JSONField)]
        if source.redact and columns and any(field.name == "handle" for field in fields):
            yield from loose_text.find_rows_with_term(rows, "handle", columns, terms)


def _has_term(memory: Memory, terms: TermFinder) -> bool:
    return terms.occur_in(list_free_text(to_row(memory)))


def _redact_targets(stores: Stores, targets: _Targets, terms: Terms, reason: Reason, *, copies: bool) -> bool:
    """Redact the targets. Locally, memories and histories change in one transaction, which a hold stops whole."""
    live = targets.live
    changed = set[str]()

    def finish(outcomes: list[Outcome]) -> None:
        changed.update(outcome.memory.handle for outcome in outcomes if outcome.status is Status.DONE)
        if not _list_stale_handles(outcomes):
            _redact_related_data(stores, targets, terms, reason, changed, copies=copies)

    for _ in range(_TRIES):
        changes = [Replace(memory, _redact_fields(memory, terms)) for memory in live if _has_term(memory, terms)]
        act = Act(Action.MEMORY_REDACTED, reason, marks=tuple(terms.marks), with_copies=copies)
        stale = _list_stale_handles(commit(stores, act, changes, then=finish))
        if not stale:
            return bool(terms.taken)
        live = stores.get_many(stale)
    raise Conflict("Others keep changing this memory at the same moment. Try again.")


def _list_stale_handles(outcomes: list[Outcome]) -> list[str]:
    return [outcome.memory.handle for outcome in outcomes if outcome.status is Status.STALE]


@contextmanager
def _lock_targets(stores: Stores, targets: _Targets) -> Iterator[None]:
    """Lock the targets' app, and the traces that it shares with others, which may have the terms too."""
    things: list[Memory | Person] = [*targets.memories, *targets.family]
    with locked(*stores.list_lock_paths(things)):
        lock_project_rows(thing.project_id for thing in things)
        yield


def _redact_related_data(
    stores: Stores, targets: _Targets, terms: Terms, reason: Reason, changed: set[str], *, copies: bool
) -> None:
    """Redact histories and loose text. `changed` has the handles of the memories whose rewriting is already audited."""
    with _lock_targets(stores, targets):
        legal_holds.require_no_hold(targets.memories)
        if legal_holds.find_holds(targets.family):
            raise Conflict(legal_holds.HELD, code="held")
        for handle in sorted(targets.handles):
            _rewrite_history(handle, terms.redact)
        targets.scan.rewrite(terms.redact)
        if not terms.taken:
            return
        _record_redaction(stores, targets, terms.marks, copies=copies)
        unaudited = [memory for memory in targets.memories if memory.handle not in changed]
        if unaudited or not changed:
            people = [] if unaudited else targets.family
            audit_events.record(
                stores, Action.MEMORY_REDACTED, unaudited, people, reason=reason.code, ticket=reason.ticket
            )


def _record_redaction(stores: Stores, targets: _Targets, marks: Marks, *, copies: bool) -> None:
    """Drop what was derived from the targets, and keep the marks for a restore. Call it inside a transaction."""
    data_registry.drop_snapshots(DataSubject(targets.family))
    handles = [memory.handle for memory in targets.memories]
    if copies:  # A backup may contain copies that have gone since, and may not have these ids linked.
        handles += [PERSON_PREFIX + person.digest for person in targets.family]
    for handle in handles:
        Redaction.objects.create(handle=handle, marks=marks)
    people_index.remove_details(stores, targets.memories)  # Their metadata may have given the person's name or address.
    if stores.remotes:
        _schedule_repeat(stores, targets, marks, copies=copies)


def _schedule_repeat(stores: Stores, targets: _Targets, marks: Marks, *, copies: bool) -> None:
    """Have the worker repeat the redaction, if writes that may contain its terms are on their way to Mem0."""
    row = PendingChange(kind=PendingChange.Kind.REDACT, action=Action.MEMORY_REDACTED, marks=marks, with_copies=copies)
    if copies and targets.family:
        person = targets.family[0]
        row.project_id = person.project_id
        row.app_id = person.app_id
        row.person = person.digest
    else:
        memory = targets.memories[-1]
        row.project_id = memory.project_id
        row.app_id = memory.app_id or ""
        row.handle = memory.handle
        row.person = directory.get_subject_digest(memory) or ""
    row.actor, row.actor_label = stores.access.actor.ref, stores.access.actor.label
    if awaits_writes(row):
        row.save()


def _rewrite_history(handle: str, rewrite: data_registry.Rewrite) -> None:
    for source in data_registry.list_data_sources():
        if source.redact:
            source.redact(handle, rewrite)


def _reapply_to_tenant(access: Access, pk: str, marked: HashedTerms) -> bool:
    tenant = Tenant.objects.filter(pk=pk).first()
    if not tenant:
        return False
    stores = Stores(access.within(tenant.parts), Permission.PURGE)
    loose_text.scan_tenant(stores.scopes, marked)
    if not marked.found:
        return False
    found = loose_text.redact_tenant(stores, tenant, Terms(marked.found))
    return found.count > found.held


def _redact_fields(memory: Memory, terms: Terms) -> Memory:
    fields = {ATTRIBUTES[name]: terms.redact(getattr(memory, ATTRIBUTES[name])) for name in FREE_TEXT_FIELDS}
    return replace(memory, updated_at=timezone.now(), **fields)
