"""Erases the personal data that is stored beside a person's memories, except what belongs to newer memories."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import F, Q, QuerySet

from memadmin.agents.extraction.models import SourceMessage
from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import require_locked
from memadmin.core.errors import Conflict
from memadmin.memories import people_index
from memadmin.memories.models import AboutMemory, HandleRedirect, PendingChange, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.traces import erasure, participants
from memadmin.memories.write import trash
from memadmin.people import data_registry, directory, discovery, legal_holds
from memadmin.people.data_registry import DataSource, DataSubject
from memadmin.people.models import Person
from memadmin.privacy.erasure import hold_waits
from memadmin.privacy.erasure.models import CLEAN, NOT_CLEAN, UNCHECKED, Erasure
from memadmin.privacy.requests import anonymization
from memadmin.trail import chains
from memadmin.trail.actions import Action

KEPT = "kept"  # In an erasure's findings.


@dataclass(frozen=True, repr=False)
class SparedData:
    """What was lawfully written for the erased people since the erasure began."""

    memories: Sequence[Memory] = ()  # Those that are live.
    handles: set[str] = field(default_factory=set)  # Those in the trash too.
    since: datetime | None = None  # When a legal hold unblocked their writes.


def require_no_hold(subject: DataSubject) -> None:
    if any(map(legal_holds.find_holds, chunks(subject.rows(Person, "digest")))):
        raise Conflict(legal_holds.HELD, code="held")


def note_shared_data(erasure: Erasure, subject: DataSubject) -> None:
    """Record what stays because it may be someone else's too. That can be told only before their part is erased."""
    noted = erasure.findings.get(KEPT, {})
    undecided = [request.reference for request in anonymization.find_undecided(subject)]
    held_questions = max(_count_held_questions(subject), noted.get("held_questions", 0))
    erasure.save_finding(KEPT, {"status": UNCHECKED, "undecided": undecided, "held_questions": held_questions})


def save_count(erasure: Erasure, source: DataSource, count: int) -> None:
    """Record how many of a source's rows there are to erase, unless more were counted earlier."""
    if count > erasure.removed.get(source.label, -1):
        erasure.save_fields(removed=erasure.removed | {source.label: count})


def count_files(subject: DataSubject) -> dict[str, int]:
    """Count what is left in the sources that are too slow to search in a transaction."""
    sources = data_registry.list_data_sources()
    return {source.label: source.find(subject).count() for source in sources if source.reads_files}


def erase_related(
    erasure: Erasure, stores: Stores, subject: DataSubject, spared: SparedData, files_left: dict[str, int]
) -> None:
    """Erase what the batches have left, and check every data source. That ends the first round."""
    require_locked(*hold_waits.list_lock_paths(erasure))
    require_no_hold(subject)
    staying = _separate_spared(erasure, subject, spared)
    sources = [source for source in data_registry.list_data_sources() if not source.reads_files]
    for source in sources:
        count = _erase_source(source, subject, spared, staying)
        if erasure.unknown and Person in source.stores:
            count = 0  # Only the erasure itself had listed them.
        save_count(erasure, source, count)
    remaining = {source.label: exclude_spared(source.find(subject), spared, staying).count() for source in sources}
    remaining |= files_left
    finding = {"status": NOT_CLEAN if any(remaining.values()) else CLEAN, "still_found": remaining}
    erasure.save_finding(KEPT, erasure.findings[KEPT] | finding)
    hold_waits.unblock_writes(erasure)
    discovery.discover_people(stores, list(spared.memories))
    _record_erasure(erasure, stores, subject)


def erase_after_restore(erasure: Erasure, stores: Stores, subject: DataSubject, spared: SparedData) -> None:
    """Erase what `erase_related` does from a restored backup, and count nothing. Call it inside a transaction."""
    staying = _separate_spared(erasure, subject, spared)
    for source in data_registry.list_data_sources():
        _erase_source(source, subject, spared, staying)
    hold_waits.stop_hiding(erasure)
    discovery.discover_people(stores, list(spared.memories))


def erase_returned(stores: Stores, people: list[Person], spared: SparedData) -> int:
    """End a later round: while Mem0 still showed an old memory, staff may have opened, edited or deleted it.

    Return for how many memories a legal hold keeps that. Call it inside a transaction.
    """
    subject = DataSubject(people)
    old = list_old_handles(subject, spared)
    if legal_holds.find_held_digests(subject.digests):
        return len(old)
    trash.purge_related_data(old)
    remembered = set(map(directory.get_subject_digest, spared.memories))
    people_index.drop_people_without_data(set(subject.digests) - remembered)
    return 0


def exclude_spared(rows: QuerySet[Any], spared: SparedData, staying: Sequence[str] = ()) -> QuerySet[Any]:
    """Narrow a data source's rows to those that must be erased. `staying` are the people who remain listed."""
    if rows.model is Person:
        return rows.exclude(digest__in=staying)
    if rows.model is PendingChange and spared.since:
        rows = rows.exclude(action=Action.MEMORY_ADDED, at__gte=spared.since)
    if rows.model is SourceMessage:
        return rows.exclude(facts__handle__in=spared.handles) if spared.handles else rows
    if spared.handles and issubclass(rows.model, (AboutMemory, HandleRedirect)):
        return rows.exclude(handle__in=spared.handles)
    return rows


def _separate_spared(erasure: Erasure, subject: DataSubject, spared: SparedData) -> list[str]:
    """Separate what is spared from what is old, and return the digests of the people who remain listed."""
    staying = _reset_people(erasure, spared)
    if spared.handles:  # A row that pairs an old memory with a new one must go with the old.
        trash.purge_related_data(list_old_handles(subject, spared))
    return staying


def _erase_source(source: DataSource, subject: DataSubject, spared: SparedData, staying: Sequence[str]) -> int:
    rows = exclude_spared(source.find(subject), spared, staying)
    count = rows.count()
    if count:
        source.erase_rows(subject, rows)
    return count


def _count_held_questions(subject: DataSubject) -> int:
    """Count the traces whose question may be their words, and stays because it may be a held person's too."""
    if not legal_holds.select_active_holds().exists():
        return 0
    count = 0
    digests = set(subject.digests)
    for chunk in chunks(erasure.find_traces(subject).iterator()):
        held = participants.find_held(chunk) - digests
        count += sum(
            not digests.isdisjoint(trace.askers or trace.people) and participants.is_text_held(trace, held)
            for trace in chunk
        )
    return count


def list_old_handles(subject: DataSubject, spared: SparedData) -> list[str]:
    return list(set(subject.rows(Revision).values_list("handle", flat=True)) - spared.handles)


def _reset_people(erasure: Erasure, spared: SparedData) -> list[str]:
    """Clear the old details and links of the people who have newer data, and return those who remain listed."""
    if not (spared.handles or spared.since):
        return []
    old_details = erasure.secrets.typed
    people = Person.objects.filter(digest__in=erasure.people)
    people.filter(alias_of__digest__in=erasure.people).update(alias_of=F("spelling_of"))
    linked = Q(alias_of__isnull=False, spelling_of=None) | Q(aliases__isnull=False, aliases__spelling_of=None)
    remembered = {
        *map(directory.get_subject_digest, spared.memories),
        *Revision.objects.filter(handle__in=spared.handles).values_list("person", flat=True),
        *people.filter(linked).values_list("digest", flat=True),
    }
    staying = []
    for person in people:
        for name in ("typed_name", "typed_email"):
            if old_details is None or getattr(person, name) in old_details:
                setattr(person, name, "")
        person.clear_found()
        person.save(update_fields=Person.DETAILS)
        if person.digest in remembered or person.typed_name or person.typed_email:
            staying.append(person.digest)
    return sorted(directory.include_spellings(staying))


def _record_erasure(erasure: Erasure, stores: Stores, subject: DataSubject) -> None:
    digests_by_chain: dict[str, list[str]] = {erasure.tenant.chain: []} if erasure.everyone else {}
    for person in subject.people:
        digests_by_chain.setdefault(stores.home(person.project_id, person.app_id).chain, []).append(person.digest)
    details: dict[str, Any] = {"erasure": erasure.pk, "reference": erasure.reference}
    details["everyone"] = erasure.everyone or None
    for chain, digests in sorted(digests_by_chain.items()):
        chains.append_event(chain, stores.access.actor, Action.PERSON_ERASED, people=digests, **details)
