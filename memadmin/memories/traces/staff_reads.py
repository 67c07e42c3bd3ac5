"""What staff see of traces. Each read is audited, and what is masked from them stays so."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from django.db.models import Q, QuerySet

from memadmin.backends.contract import Count
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import capped, in_scopes
from memadmin.core.access import Access
from memadmin.core.errors import NotFound
from memadmin.core.web.filter_forms import day_end, day_start
from memadmin.core.web.pagination import damaged_cursor, take_page
from memadmin.memories import audit_events
from memadmin.memories.read import history
from memadmin.memories.stores import Shown, Stores
from memadmin.memories.traces.erasure import person_refs, with_refs
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.memories.traces.queries import Question, Served, checksum, in_words
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

PEOPLE_SHOWN = 3
SERVED_SHOWN = 25
NEWEST = 1000  # A memory's page and a person's read no more traces than these.


@dataclass(frozen=True)
class Wanted:
    person: str = ""  # A digest.
    memory: str = ""  # A handle.
    agent: str = ""
    kind: str = ""
    empty: bool | None = None
    first_day: date | None = None  # In UTC, as the overview counts.
    last_day: date | None = None


@dataclass(frozen=True)
class Entry:
    trace: Trace
    home: Tenant
    people: list[Person]  # The first few.
    question: Question | None  # None where it is masked.

    @property
    def scope(self) -> str:
        return in_words(self.question.where) if self.question else ""


@dataclass(frozen=True)
class Answer:
    """One memory, as it was served."""

    score: float | None
    shown: Shown | None  # As it is now. None if it has been deleted for good.
    version: history.Version | None = None  # None if it is masked, or was changed directly at Mem0.
    trashed: bool = False


@dataclass(frozen=True)
class Servings:
    """How often a memory is in the traces kept, and when last."""

    times: Count
    last: datetime | None


def page(access: Access, wanted: Wanted, *, before: int | None = None) -> tuple[list[Entry], Count, str]:
    """Some traces, newest first, how many there are, and the cursor of the next."""
    stores = Stores(access)
    rows = everything = _matching(stores, wanted)
    if before:
        if not (last := _visible(stores).filter(pk=before).values_list("at", flat=True).first()):
            raise damaged_cursor()
        rows = rows.filter(Q(at__lt=last) | Q(pk__lt=before), at__lte=last)
    pks, next_cursor = take_page(rows.order_by("-at", "-pk").values_list("pk", flat=True))
    return listed(stores, pks), capped(everything), next_cursor


def count(access: Access, wanted: Wanted) -> Count:
    return capped(_matching(Stores(access), wanted))


def entry(access: Access, pk: int) -> Entry:
    stores = Stores(access)
    if not (found := _entries(stores, _visible(stores).filter(pk=pk))):
        raise NotFound("There is no such trace here. It may have passed its days.")
    return found[0]


def detail(access: Access, pk: int) -> tuple[Entry, list[Answer]]:
    stores, found = Stores(access), entry(access, pk)
    served = [Served(*each) for each in found.trace.served[:SERVED_SHOWN]]
    trashed = {row.handle: row.memory for row in trash.in_trash(stores).filter(handle__in=[s.handle for s in served])}
    memories = [*trashed.values(), *stores.get_many(each.handle for each in served if each.handle not in trashed)]
    shown = {each.memory.handle: each for each in stores.show(memories)}
    audit_events.record(stores, Action.TRACE_VIEWED, memories, found.people)
    return found, [
        Answer(each.score, row, _version(row, each, found.trace.at), each.handle in trashed)
        if (row := shown.get(each.handle))
        else Answer(each.score, None)
        for each in served
    ]


def servings(stores: Stores, memory: Memory) -> Servings:
    rows, whole = _newest(stores, _memory_refs(memory))
    times = list(rows.filter(_serving(memory)).values_list("at", flat=True))
    return Servings(Count(len(times), whole), max(times, default=None))


def latest(stores: Stores, family: Sequence[Person], size: int) -> tuple[list[Entry], Count]:
    """For a person's page, whose own event covers them: their last traces, and how many they have."""
    rows, whole = _newest(stores, person_refs(family))
    entries = _entries(stores, rows.defer("served").order_by("-at", "-pk")[:size])
    if others := {person for each in entries for person in each.people} - set(family):
        audit_events.record(stores, Action.TRACE_LISTED, (), others)
    return entries, Count(rows.count(), whole)


def listed(stores: Stores, pks: Sequence[int]) -> list[Entry]:
    """Return those of these traces that are in reach, newest first."""
    traces = Trace.objects.filter(pk__in=pks).defer("served").order_by("-at", "-pk")
    entries = _entries(stores, [trace for trace in traces if stores.covers(trace.project_id, trace.app_id)])
    if entries:
        audit_events.record(stores, Action.TRACE_LISTED, (), [person for entry in entries for person in entry.people])
    return entries


def _visible(stores: Stores) -> QuerySet[Trace]:
    return Trace.objects.filter(in_scopes(stores.scopes))


def _newest(stores: Stores, refs: list[str]) -> tuple[QuerySet[Trace], bool]:
    """The newest traces that have these refs, and whether those are all."""
    found = TraceRef.objects.filter(ref__in=refs).order_by("-pk").values("trace")
    return _visible(stores).filter(pk__in=found[:NEWEST]), not found.order_by()[NEWEST:].exists()


def _memory_refs(memory: Memory) -> list[str]:
    return [*filter(None, [directory.digest_of(memory)]), memory.handle]


def _serving(memory: Memory) -> Q:
    return Q(served__icontains=f'"{memory.handle}"')


def _matching(stores: Stores, wanted: Wanted) -> QuerySet[Trace]:
    rows = _visible(stores).filter(**{name: value for name in ("agent", "kind") if (value := getattr(wanted, name))})
    if wanted.person:
        family = directory.with_aliases([directory.get_person(stores, wanted.person)])
        rows = rows.filter(with_refs(person_refs(family)))
    if wanted.memory:
        memory, _ = trash.live_or_trashed(stores, wanted.memory)
        rows = rows.filter(with_refs(_memory_refs(memory)), _serving(memory))
    if wanted.empty is not None:
        rows = rows.filter(count=0) if wanted.empty else rows.exclude(count=0)
    if wanted.first_day:
        rows = rows.filter(at__gte=day_start(wanted.first_day, UTC))
    if wanted.last_day:
        rows = rows.filter(at__lte=day_end(wanted.last_day, UTC))
    return rows


def _entries(stores: Stores, rows: Iterable[Trace]) -> list[Entry]:
    traces = list(rows)
    digests = {digest for trace in traces for digest in list(trace.people)[:PEOPLE_SHOWN]}
    known = directory.visible(stores).filter(digest__in=digests).select_related("alias_of")
    people = {person.digest: person.main for person in known}
    return [
        Entry(
            trace,
            stores.home(trace.project_id, trace.app_id),
            list(dict.fromkeys(people[digest] for digest in list(trace.people)[:PEOPLE_SHOWN] if digest in people)),
            None if _is_masked(stores, trace) else Question.load(trace.question),
        )
        for trace in traces
    ]


def _is_masked(stores: Stores, trace: Trace) -> bool:
    """Until everyone in it is open. One that is about nobody known stays masked wherever it could be from."""
    people: Sequence[Person] = [
        Person(digest=digest, project_id=trace.project_id, app_id=app_id) for digest, app_id in trace.people.items()
    ]
    if any(map(stores.veil.hides, people)):
        return True
    if trace.app_id:
        return not people and stores.home(trace.project_id, trace.app_id) in stores.veil.homes
    placed = people and (trace.count or all(person.app_id for person in people))
    return not placed and any(home.project.pk == trace.project_id for home in stores.veil.homes)


def _version(row: Shown, served: Served, at: datetime) -> history.Version | None:
    if row.masked:
        return None
    before = [each for each in history.versions(row.memory) if each.revision.at <= at or each.number == 1]
    alike = (each for each in reversed(before) if served.checksum in (None, checksum(each.state["memory"])))
    return next(alike, None)
