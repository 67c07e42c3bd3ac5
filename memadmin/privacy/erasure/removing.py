"""One round of an erasure: removes, and reads again. Every step is safe to repeat."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from memadmin.backends.contract import Backend
from memadmin.backends.filters import Field, Filter, all_of, equals, exactly
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import Permission, on_behalf
from memadmin.core.errors import Conflict, NotFound, Problem
from memadmin.memories import erasing, finding, redaction, subjects, trash
from memadmin.memories.models import Pending, Revision
from memadmin.memories.stores import Stores
from memadmin.people import directory, holdings, holds
from memadmin.people.holdings import Subject
from memadmin.people.models import Marker, Person
from memadmin.privacy.erasure import cleaning
from memadmin.privacy.erasure.models import CLEAN, DELETED, NOT_CLEAN, REDACTED, RETRY, UNCHECKED, Erasure, Secrets
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action

# Mem0 may still be working on an add that it took before the erasure, so it is read again after each of these.
LATER = (timedelta(minutes=5), timedelta(hours=1), timedelta(hours=25))
# Where agents call Mem0 directly, only its time tells a late write from a new one.
LATE_WRITES = timedelta(minutes=15)
IN_FLIGHT = timedelta(minutes=1)  # Mem0 has a write of ours a moment before its revision is here.
_ARRIVALS = (Action.MEMORY_ADDED, Action.MEMORY_IMPORTED)


@dataclass(frozen=True)
class Place:
    """One person in one app, or all of a tenant's part of one project."""

    project: Tenant
    app_id: str
    people: list[Person]


def work(erasure: Erasure) -> Iterator[int]:
    access = on_behalf(erasure.actor, erasure.actor_label).within(erasure.tenant.parts)
    stores, position, before = Stores(access, Permission.PRIVACY), 0, dict(erasure.removed)
    places, was_clean = list(_places(erasure, stores)), _all_clean(erasure)
    people = [person for place in places for person in place.people]
    who = Subject(scopes=stores.scopes) if erasure.everyone else Subject(people)
    if not erasure.rounds:  # What hangs on memories goes with them, so it is counted first, and only once.
        hanging = {holding.label: holding.find(who).count() for holding in holdings.everything() if holding.purge}
        erasure.keep(removed=hanging | erasure.removed)
    for number, place in enumerate(places):
        for backend in erasing.every_backend(Stores(access.within(place.project.parts), Permission.PRIVACY)):
            name = f"{number}.{'mem0' if backend.capabilities.remote else 'own'}"
            if where := _where(erasure, place, remote=backend.capabilities.remote):
                for position in _clear(erasure, stores, place, backend, where, name, position):  # noqa: B020
                    yield position
    for _ in _mend_mentions(erasure, stores):
        yield position
    with transaction.atomic():
        if erasure.rounds:
            by_hash = [Person(digest=digest) for digest in erasure.people]
            _forget_returned(erasure, by_hash if erasure.new_from else people)
        else:
            _forget_all(erasure, stores, who)
        changed = erasure.removed != before or not erasure.rounds or was_clean != _all_clean(erasure)
        _end_round(erasure, places, receipt=changed or not _files_clean(erasure))


def arrivals(erasure: Erasure) -> tuple[set[str], datetime]:
    """What came through memadmin for these people since: its handles, and the time from which some may be missing."""
    theirs = {"person__in": erasure.people}
    handles = Revision.objects.filter(**theirs, action__in=_ARRIVALS).values_list("handle", flat=True)
    adding = Pending.objects.filter(**theirs, action=Action.MEMORY_ADDED, state=Pending.State.PENDING)
    since = min(filter(None, [*adding.values_list("at", flat=True), erasure.new_from, timezone.now()]))
    return {*handles, *erasure.new_handles}, since


def _places(erasure: Erasure, stores: Stores) -> Iterator[Place]:
    for (project_id, app_id), ids in zip(erasure.places, erasure.secrets.ids, strict=True):
        yield Place(stores.projects[project_id], app_id, [directory.draft(project_id, app_id, each) for each in ids])


def _where(erasure: Erasure, place: Place, *, remote: bool) -> Filter | None:
    """What to read in one store, if anything."""
    project = equals(Field.PROJECT_ID, place.project.pk)
    if erasure.rounds and not remote:
        return None
    if erasure.everyone:
        return project
    if remote and erasure.new_from and sum(map(len, erasure.secrets.ids)) < len(erasure.people):
        return all_of(project, exactly(Field.APP_ID, place.app_id))  # A restore lost an id, but not its hash.
    return finding.about(place.people) if place.people else None


def _clear(
    erasure: Erasure, stores: Stores, place: Place, backend: Backend, where: Filter, name: str, position: int
) -> Iterator[int]:
    """A backend that fails is written down as unchecked, and does not keep the others from being erased."""
    stays = _sparing(erasure, place)
    gone: list[Memory] = []
    try:
        for found in trash.sweep(backend, where):
            if old := [memory for memory in found if not stays(memory)]:
                erasing.destroy(stores, backend, old, partial(erasure.count, name))
                gone += [replace(memory, metadata={}, content={}) for memory in old][: limits.ITEMS - len(gone)]
            position += len(found)
            yield position
        reading = erasing.read_again(backend, where, gone, stays)
        # Mem0's history cannot be erased by anyone but Mem0, which the receipt says apart.
        left = reading.list + reading.search + reading.get + (0 if backend.capabilities.remote else reading.history)
        found_now: dict[str, Any] = {"status": NOT_CLEAN if left else CLEAN, "still_found": asdict(reading)}
    except Problem as problem:
        if problem.code == "held":
            raise
        found_now = {"status": UNCHECKED, "fault": str(problem)}
    history = max(each.get("still_found", {}).get("history", 0) for each in (found_now, erasure.findings.get(name, {})))
    if "still_found" in found_now:  # A later round no longer knows the ids to ask for.
        found_now["still_found"]["history"] = history
    erasure.keep(findings=erasure.findings | {name: {"store": backend.capabilities.title, **found_now}})


def _sparing(erasure: Erasure, place: Place) -> Callable[[Memory], bool]:
    """In the first round their writes are refused, so nothing is new. Afterwards, new memories are allowed."""
    if erasure.everyone:
        return lambda memory: False
    ours, unknown_from = arrivals(erasure)
    direct = [erasure.created_at + LATE_WRITES] if place.project.remote and place.project.remote.direct else []
    since = max(min([unknown_from, *direct]) - IN_FLIGHT, erasure.created_at)

    def stays(memory: Memory) -> bool:
        is_new = memory.handle in ours or memory.dated >= since
        return directory.digest_of(memory) not in erasure.people or (is_new and erasure.rounds > 0)

    return stays


def _mend_mentions(erasure: Erasure, stores: Stores) -> Iterator[None]:
    """Each handle leaves its list once it is done, so what failed is tried again in the next round."""
    terms, fault = erasure.secrets.terms, ""
    for field, what in (("to_delete", DELETED), ("to_redact", REDACTED)):
        for handle in list(getattr(erasure, field)):
            try:
                if field == "to_delete":
                    erasure.count(what, bool(erasing.destroy_one(stores.access, handle)))
                else:
                    erasure.count(what, redaction.redact(stores.access, handle, terms))
            except NotFound:
                pass
            except Problem as problem:
                fault = str(problem)
                continue
            erasure.keep(**{field: [other for other in getattr(erasure, field) if other != handle]})
            yield
    found = {"status": NOT_CLEAN, "fault": fault} if fault else {"status": CLEAN}
    erasure.keep(findings=erasure.findings | {"mentions": found})


def _forget_all(erasure: Erasure, stores: Stores, who: Subject) -> None:
    if holds.on(list(who.rows(Person, "digest"))):
        raise Conflict(holds.HELD, code="held")
    for holding in holdings.everything():
        rows = holding.find(who)
        if count := rows.count():
            holding.erase(rows)
        erasure.keep(removed=erasure.removed | {holding.label: max(count, erasure.removed.get(holding.label, 0))})
    left = {holding.label: holding.find(who).count() for holding in holdings.everything()}
    found = {"status": NOT_CLEAN if any(left.values()) else CLEAN, "still_found": left}
    erasure.keep(findings=erasure.findings | {"kept": found})
    Marker.objects.filter(digest__in=erasure.people).update(erasing=False)
    homes: dict[str, list[str]] = {erasure.tenant.chain: []} if erasure.everyone else {}
    for person in who.people:
        homes.setdefault(stores.home(person.project_id, person.app_id).chain, []).append(person.digest)
    for chain, digests in sorted(homes.items()):
        chains.append(
            chain,
            stores.access.actor,
            Action.PERSON_ERASED,
            people=digests,
            erasure=erasure.pk,
            reference=erasure.reference,
            everyone=erasure.everyone or None,
        )


def _forget_returned(erasure: Erasure, people: list[Person]) -> None:
    """While Mem0 still showed an old memory, staff may have opened, edited or deleted it."""
    who = Subject(people)
    if holds.on(list(who.rows(Person, "digest"))):
        return
    arrived = who.rows(Revision).filter(action__in=_ARRIVALS).values("handle")
    old = set(who.rows(Revision).exclude(handle__in=arrived).values_list("handle", flat=True))
    trash.forget(list(old - set(erasure.new_handles)))
    subjects.drop_unremembered(who.digests)


def _end_round(erasure: Erasure, places: list[Place], *, receipt: bool) -> None:
    now, remote = timezone.now(), any(place.project.remote for place in places)
    later = (erasure.created_at + wait for wait in LATER if remote and not erasure.everyone)
    again_at = next((at for at in later if at > now), None) if _all_clean(erasure) else now + RETRY
    # Only Mem0 needs their ids again. They go before the clean-up, so that it leaves not even the ciphertext.
    ids = [[each.user_id for each in place.people if again_at and place.project.remote] for place in places]
    secrets = Secrets(ids, erasure.secrets.terms if erasure.to_redact else [])
    erasure.keep(rounds=erasure.rounds + 1, again_at=again_at, sealed=secrets.sealed())
    if receipt:
        erasure.keep(clean_up_id=cleaning.next_clean_up().pk)
    # In this transaction, so that a kill cannot make one round count as two.
    erasure.keep(state=Erasure.State.DONE)


def _all_clean(erasure: Erasure) -> bool:
    return all(found["status"] == CLEAN for found in erasure.findings.values())


def _files_clean(erasure: Erasure) -> bool:
    return bool(erasure.receipt and erasure.receipt.document["files"]["status"] == CLEAN)
