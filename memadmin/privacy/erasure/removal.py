"""One round of an erasure, which removes data and then checks that it is gone. Every step is safe to repeat."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.utils import timezone

from memadmin.backends.filters import Field, Filter, all_of, equals, equals_or_absent
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import Permission, on_behalf_of
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Problem, Unavailable
from memadmin.core.jobs import job_handler
from memadmin.memories.hiding import ARRIVALS, find_old_handles
from memadmin.memories.models import PendingChange, Revision, Trashed
from memadmin.memories.read import search
from memadmin.memories.remote import intents
from memadmin.memories.stores import Stores
from memadmin.memories.traces import runs
from memadmin.memories.write import hard_delete, trash
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.people import data_registry, directory, suppression
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person
from memadmin.privacy.erasure import cleanup, entities, hold_waits, mentions, related_data
from memadmin.privacy.erasure.batches import BatchEraser
from memadmin.privacy.erasure.models import CLEAN, HELD, NOT_CLEAN, RETRY, UNCHECKED, WAITING, Erasure, ErasureSecrets
from memadmin.privacy.erasure.related_data import SparedData
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

# Mem0 may still be working on an add that it took before the erasure, so it is read again after each of these.
RECHECK_DELAYS = (timedelta(minutes=5), timedelta(hours=1), timedelta(hours=25))
# Anyone with its key can write straight to Mem0, and then only the time tells a late write from a new one.
LATE_WRITES = timedelta(minutes=15)
IN_FLIGHT = timedelta(minutes=1)  # Mem0 has a write of ours a moment before its revision is here.


@dataclass(frozen=True, repr=False)
class ErasureTarget:
    """One person in one app, or all of a tenant's part of one project, with what this round has found there."""

    project: Tenant
    app_id: str
    people: list[Person]
    spared: list[Memory] = field(default_factory=list)  # Their new memories.
    cleared_ids: set[str] = field(default_factory=set)  # The `user_id` of each memory that was removed at Mem0.


@job_handler(Erasure)
def run_erasure(erasure: Erasure) -> Iterator[int]:
    """Run a round. A legal hold stops the first round where it is. In a later one, it only keeps what it applies to."""
    if erasure.rounds:
        yield from _run_round(erasure)
        return
    with locked(*hold_waits.list_lock_paths(erasure)):
        _add_new_spellings(erasure)
    try:
        _require_no_hold(erasure)
        hold_waits.block_writes(erasure)
        for position in _run_round(erasure):
            yield position
            _require_no_hold(erasure)
    except Conflict as refusal:
        if refusal.code != "held":
            raise
        _attribute_run_traces(erasure)
        hold_waits.keep_hidden(erasure)
        hold_waits.unblock_writes(erasure)
        raise Conflict(WAITING, code="held") from None


def find_new_writes(erasure: Erasure) -> tuple[set[str], datetime]:
    """Return the handles that memadmin added since the erasure began, and the time from which some may be missing."""
    added = Revision.objects.filter(person__in=erasure.people, action__in=ARRIVALS)
    if not erasure.rounds:  # Their old revisions are still there.
        reopened_at = hold_waits.get_unblock_time(erasure)
        added = added.filter(at__gte=reopened_at) if reopened_at else added.none()
    adds = PendingChange.objects.filter(person__in=erasure.people, action=Action.MEMORY_ADDED)
    adding = adds.filter(state=PendingChange.State.PENDING)
    since = min(filter(None, [*adding.values_list("at", flat=True), erasure.new_from, timezone.now()]))
    return {*added.values_list("handle", flat=True), *erasure.new_handles}, since


def _add_new_spellings(erasure: Erasure) -> None:
    """Add the spellings of its ids that were listed after it began, as while it waited for a legal hold."""
    people = Person.objects.filter(digest__in=directory.include_spellings(erasure.people) - set(erasure.people))
    for person in people:
        secrets = erasure.secrets
        secrets.ids[erasure.places.index([person.project_id, person.app_id])].append(person.user_id)
        erasure.save_fields(people=[*erasure.people, person.digest], sealed=secrets.sealed())
        suppression.update_suppressions([person], erased_at=erasure.created_at)


def _require_no_hold(erasure: Erasure) -> None:
    if hold_waits.is_held(erasure):
        raise Conflict(WAITING, code="held")


def _attribute_run_traces(erasure: Erasure) -> None:
    """Tie the traces of their runs to them, so that those stay hidden while the erasure waits."""
    stores = _open_stores(erasure)
    for place in _list_targets(erasure, stores):
        for store in _split_stores(stores, place):
            with suppress(Unavailable):
                runs.attribute_run_traces(store, place.people)


def _open_stores(erasure: Erasure) -> Stores:
    return Stores(on_behalf_of(erasure.actor, erasure.actor_label).within(erasure.tenant.parts), Permission.PRIVACY)


def _list_targets(erasure: Erasure, stores: Stores) -> list[ErasureTarget]:
    places = []
    for (project_id, app_id), ids in zip(erasure.places, erasure.secrets.ids, strict=True):
        drafts = [directory.draft_person(project_id, app_id, user_id) for user_id in ids]
        places.append(ErasureTarget(stores.projects[project_id], app_id, drafts))
    return places


def _split_stores(stores: Stores, place: ErasureTarget) -> list[Stores]:
    return Stores(stores.access.within(place.project.parts), Permission.PRIVACY).split()


def _run_round(erasure: Erasure) -> Iterator[int]:
    stores = _open_stores(erasure)
    position = 0
    results_before = _summarize_results(erasure)
    places = _list_targets(erasure, stores)
    people = [person for place in places for person in place.people]
    subject = DataSubject(scopes=stores.scopes) if erasure.everyone else DataSubject(people)
    if not erasure.rounds:
        _count_dependent_rows(erasure, subject)
    for number, place in enumerate(places):
        for store in _split_stores(stores, place):
            name = f"{number}.{'mem0' if store.uses_mem0 else 'own'}"
            where = _build_filter(erasure, place, remote=store.uses_mem0)
            if where:
                for position in _clear_store(erasure, store, place, where, name, position):  # noqa: B020
                    yield position
    for _ in _delete_entities(erasure, subject, places):
        yield position
    for _ in mentions.remove_mentions(erasure, stores):
        yield position
    files_left = {}
    if not erasure.rounds:
        for _ in BatchEraser(erasure, subject, partial(collect_spared, erasure, places)).erase_sources():
            yield position
        files_left = related_data.count_files(subject)
    with locked(*hold_waits.list_lock_paths(erasure)):
        spared = collect_spared(erasure, places)
        if erasure.rounds:
            _erase_returned(erasure, stores, people, spared)
        else:
            related_data.erase_related(erasure, stores, subject, spared, files_left)
        is_unchanged = erasure.rounds > 0 and _summarize_results(erasure) == results_before
        files_are_settled = erasure.receipt and not erasure.receipt.clean_up_failed
        _end_round(erasure, places, needs_receipt=not (is_unchanged and files_are_settled))


def _count_dependent_rows(erasure: Erasure, subject: DataSubject) -> None:
    """Count the rows that belong to memories. They are deleted with those, so this comes first, and only once."""
    spared = collect_spared(erasure)
    dependent = (source for source in data_registry.list_data_sources() if source.purge)
    counts = {source.label: related_data.exclude_spared(source.find(subject), spared).count() for source in dependent}
    erasure.save_fields(removed=counts | erasure.removed)


def _build_filter(erasure: Erasure, place: ErasureTarget, *, remote: bool) -> Filter | None:
    """Return the filter for what to read in one store, or None if there is nothing to read."""
    project = equals(Field.PROJECT_ID, place.project.pk)
    if erasure.rounds and not remote:
        return None
    if erasure.everyone:
        return project
    if remote and erasure.new_from and sum(map(len, erasure.secrets.ids)) < len(erasure.people):
        return all_of(project, equals_or_absent(Field.APP_ID, place.app_id))  # A restore lost an id, but not its hash.
    return search.build_people_filter(place.people) if place.people else None


def _clear_store(
    erasure: Erasure, store: Stores, place: ErasureTarget, where: Filter, name: str, position: int
) -> Iterator[int]:
    """Erase from one store. A backend that fails is recorded as unchecked, and does not stop the others."""
    remote = store.uses_mem0
    select_erasable = partial(_select_erasable, erasure, remote=remote)
    removed: list[Memory] = []
    try:
        if not erasure.rounds or _has_never_answered(erasure, name):
            for _ in _erase_traces(erasure, store, place):
                yield position
        # This is asked first, so that every write that has arrived by then is in the sweep.
        unfinished = intents.wait_for_adds(store) if erasure.everyone else None
        for found in trash.walk_until_empty(store, where):
            old = select_erasable(found)
            old_handles = {memory.handle for memory in old}
            found_for_people = _filter_by_people(erasure, found)
            place.spared.extend(memory for memory in found_for_people if memory.handle not in old_handles)
            for batch in chunk_by_app(old):
                hard_delete.destroy_memories(store, batch, partial(erasure.count, name))
                removed += [replace(memory, metadata={}, content={}) for memory in batch][: limits.ITEMS - len(removed)]
                place.cleared_ids.update(memory.user_id for memory in batch if remote and memory.user_id)
            position += len(found)
            yield position
        if unfinished:
            raise unfinished
        reading = hard_delete.count_leftovers(store, where, removed, select_erasable)
        # Mem0's history cannot be erased by anyone but Mem0, which the receipt states separately.
        remaining = reading.list + reading.search + reading.get + (0 if remote else reading.history)
        finding: dict[str, Any] = {"status": NOT_CLEAN if remaining else CLEAN, "still_found": asdict(reading)}
    except Problem as problem:
        if problem.code != "held":
            finding = {"status": UNCHECKED, "fault": str(problem)}
        elif erasure.rounds:
            finding = {"status": HELD, "fault": "A legal hold keeps what was found here, until it is released."}
        else:
            raise
    findings = (finding, erasure.findings.get(name, {}))
    history = max(result.get("still_found", {}).get("history", 0) for result in findings)
    if "still_found" in finding:  # A later round no longer knows the ids to ask for.
        finding["still_found"]["history"] = history
    erasure.save_finding(name, {"store": store.title, **finding})


def _has_never_answered(erasure: Erasure, name: str) -> bool:
    """Return whether a store has yet to give up a memory. Until then, the traces of their runs could not be found."""
    return erasure.findings.get(name, {}).get("status") in (UNCHECKED, HELD) and not erasure.removed.get(name)


def _erase_traces(erasure: Erasure, store: Stores, place: ErasureTarget) -> Iterator[None]:
    runs.attribute_run_traces(store, place.people)
    if store.uses_mem0 or not place.project.remote:  # Only the project's last store completes who spoke in a run.
        subject = DataSubject(scopes=store.scopes) if erasure.everyone else DataSubject(place.people)
        yield from BatchEraser(erasure, subject, SparedData).erase_traces()


def _filter_by_people(erasure: Erasure, memories: Sequence[Memory]) -> list[Memory]:
    return [memory for memory in memories if directory.get_subject_digest(memory) in erasure.people]


def _select_erasable(erasure: Erasure, memories: Sequence[Memory], *, remote: bool) -> list[Memory]:
    """Return those of the memories that the erasure must remove. Ask after reading them, so that none is missed."""
    new_handles, unknown_from = find_new_writes(erasure)
    new_from = _get_cutoff(erasure, unknown_from) if remote else None
    theirs = memories if erasure.everyone else _filter_by_people(erasure, memories)
    dated_later = {memory.handle for memory in theirs if new_from and memory.earliest_time >= new_from}
    if dated_later:
        new_handles |= dated_later - find_old_handles(erasure.people)
    return [memory for memory in theirs if memory.handle not in new_handles]


def _get_cutoff(erasure: Erasure, unknown_from: datetime) -> datetime | None:
    """Return the time from which a memory at Mem0 counts as new, though no revision says so."""
    latest = erasure.created_at + LATE_WRITES
    opened_at = erasure.created_at if erasure.rounds else hold_waits.get_unblock_time(erasure)
    if opened_at and not erasure.everyone:
        return min(max(unknown_from - IN_FLIGHT, opened_at), latest)
    # What is there before that time has come was written before it, whatever date it claims.
    return latest if latest <= timezone.now() else None


def collect_spared(erasure: Erasure, places: Sequence[ErasureTarget] = ()) -> SparedData:
    """Return what is known to be new. Without `places`, whose stores have been read, it lists no live memory."""
    if erasure.everyone:
        return SparedData()
    live = [memory for place in places for memory in place.spared]
    trashed = Trashed.objects.filter(person__in=erasure.people, project__connection__isnull=False)
    at_mem0 = [row.memory for row in trashed]
    new_trash = {memory.handle for memory in at_mem0}
    new_trash -= {memory.handle for memory in _select_erasable(erasure, at_mem0, remote=True)}
    handles = {*find_new_writes(erasure)[0], *new_trash, *(memory.handle for memory in live)}
    return SparedData(live, handles, None if erasure.rounds else hold_waits.get_unblock_time(erasure))


def _delete_entities(erasure: Erasure, subject: DataSubject, places: list[ErasureTarget]) -> Iterator[None]:
    """Delete the entities at Mem0. This comes after every store, since one id may be erased in several apps."""
    for project in dict.fromkeys(place.project for place in places if place.project.remote):
        project_places = [place for place in places if place.project == project]
        cleared = {user_id for place in project_places for user_id in place.cleared_ids}
        user_ids = {person.user_id for place in project_places for person in place.people}
        if erasure.everyone:
            user_ids.update(subject.rows(Person, "digest").filter(project=project).values_list("user_id", flat=True))
        yield from entities.delete_entities(erasure, subject, project, user_ids | cleared, rewritten=cleared)


def _erase_returned(erasure: Erasure, stores: Stores, people: list[Person], spared: SparedData) -> None:
    if any(found["status"] in (UNCHECKED, HELD) for name, found in erasure.findings.items() if name.endswith(".mem0")):
        return  # Not all of their new memories have been seen, so this waits for the next round.
    by_hash = [Person(digest=digest) for digest in erasure.people]
    held = related_data.erase_returned(stores, by_hash if erasure.new_from else people, spared)
    erasure.save_finding("returned", {"status": HELD if held else CLEAN, "held": held})


def _end_round(erasure: Erasure, places: list[ErasureTarget], *, needs_receipt: bool) -> None:
    now = timezone.now()
    remote = any(place.project.remote for place in places)
    recheck_times = (erasure.created_at + wait for wait in RECHECK_DELAYS if remote and not erasure.everyone)
    all_clean = all(found["status"] == CLEAN for found in erasure.findings.values())
    stores_findings = (found for name, found in erasure.findings.items() if name.endswith((".own", ".mem0")))
    if all(found["status"] == CLEAN for found in stores_findings):
        hold_waits.stop_hiding(erasure)
    else:
        hold_waits.keep_hidden(erasure)
    again_at = next((at for at in recheck_times if at > now), None) if all_clean else now + RETRY
    # Only Mem0 needs their ids again. They go before the clean-up, so that it leaves not even the ciphertext.
    ids = [[person.user_id for person in place.people if again_at and place.project.remote] for place in places]
    secrets = ErasureSecrets(ids, erasure.secrets.terms if mentions.needs_terms(erasure) else [])
    erasure.save_fields(rounds=erasure.rounds + 1, again_at=again_at, sealed=secrets.sealed())
    if needs_receipt:
        erasure.save_fields(clean_up_id=cleanup.queue_clean_up().pk)
    # The state is saved in this transaction, so that a kill cannot make one round count as two.
    erasure.save_fields(state=Erasure.State.DONE)


def _summarize_results(erasure: Erasure) -> tuple[object, ...]:
    """Return the results that call for a new receipt when they change."""
    unclean = {name: found["status"] for name, found in erasure.findings.items() if found["status"] != CLEAN}
    return erasure.removed, unclean, entities.get_remaining(erasure)
