"""Reads traces for staff. Each read is audited, and what is masked from them stays masked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from django.db.models import Q, QuerySet

from memadmin.backends.contract import Count
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import count_up_to, in_scopes
from memadmin.core.access import Access
from memadmin.core.errors import NotFound
from memadmin.core.web.forms import day_end, day_start
from memadmin.core.web.pagination import make_cursor_error, take_page
from memadmin.memories import audit_events
from memadmin.memories.read import history
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.traces.erasure import list_person_refs, match_refs
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.memories.traces.queries import Question, ServedHit, compute_checksum, format_filter
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

PEOPLE_SHOWN = 3
SERVED_SHOWN = 25
NEWEST = 1000  # A memory's page and a person's read no more traces than these.


@dataclass(frozen=True)
class TraceCriteria:
    person: str = ""  # A digest.
    memory: str = ""  # A handle.
    agent: str = ""
    kind: str = ""
    empty: bool | None = None
    first_day: date | None = None  # In UTC, as the overview counts.
    last_day: date | None = None


@dataclass(frozen=True)
class TraceEntry:
    trace: Trace
    home: Tenant
    people: list[Person]  # The first few.
    question: Question | None  # None where it is masked.

    @property
    def scope(self) -> str:
        return format_filter(self.question.where) if self.question else ""


@dataclass(frozen=True)
class ServedMemory:
    """One memory, as it was served."""

    score: float | None
    shown: DisplayedMemory | None  # As it is now. None if it has been deleted for good.
    version: history.MemoryVersion | None  # None if it is masked, or was changed directly at Mem0.
    trashed: bool


@dataclass(frozen=True)
class ServedCount:
    """How often a memory is in the traces kept, and when last."""

    times: Count
    last: datetime | None


def list_traces(
    access: Access, criteria: TraceCriteria, *, before: int | None = None
) -> tuple[list[TraceEntry], Count, str]:
    """Return a page of traces, newest first, how many there are, and the next page's cursor."""
    stores = Stores(access)
    rows = everything = _filter_traces(stores, criteria)
    if before:
        last = _filter_visible(stores).filter(pk=before).values_list("at", flat=True).first()
        if not last:
            raise make_cursor_error()
        rows = rows.filter(Q(at__lt=last) | Q(pk__lt=before), at__lte=last)
    pks, next_cursor = take_page(rows.order_by("-at", "-pk").values_list("pk", flat=True))
    return list_entries(stores, pks), count_up_to(everything), next_cursor


def count_traces(access: Access, criteria: TraceCriteria) -> Count:
    return count_up_to(_filter_traces(Stores(access), criteria))


def get_entry(access: Access, pk: int) -> TraceEntry:
    stores = Stores(access)
    found = _build_entries(stores, _filter_visible(stores).filter(pk=pk))
    if not found:
        raise NotFound("There is no such trace here. It may have passed its days.")
    return found[0]


def get_detail(access: Access, pk: int) -> tuple[TraceEntry, list[ServedMemory]]:
    stores = Stores(access)
    found = get_entry(access, pk)
    hits = [ServedHit(*hit) for hit in found.trace.served[:SERVED_SHOWN]]
    handles = [hit.handle for hit in hits]
    trashed = {row.handle: row.memory for row in trash.list_trashed(stores).filter(handle__in=handles)}
    memories = [*trashed.values(), *stores.get_many(handle for handle in handles if handle not in trashed)]
    rows = {row.memory.handle: row for row in stores.show(memories)}
    audit_events.record(stores, Action.TRACE_VIEWED, memories, found.people)
    served = []
    for hit in hits:
        row = rows.get(hit.handle)
        version = _find_served_version(row, hit, found.trace.at)
        served.append(ServedMemory(hit.score, row, version, hit.handle in trashed))
    return found, served


def count_servings(stores: Stores, memory: Memory) -> ServedCount:
    rows, is_complete = _find_newest(stores, _list_memory_refs(memory))
    times = list(rows.filter(_match_served(memory)).values_list("at", flat=True))
    return ServedCount(Count(len(times), is_complete), max(times, default=None))


def list_latest(stores: Stores, family: Sequence[Person], size: int) -> tuple[list[TraceEntry], Count]:
    """Return a person's last traces, and how many they have. The event of the person's page audits this read."""
    rows, is_complete = _find_newest(stores, list_person_refs(family))
    entries = _build_entries(stores, rows.defer("served").order_by("-at", "-pk")[:size])
    others = {person for entry in entries for person in entry.people} - set(family)
    if others:
        audit_events.record(stores, Action.TRACE_LISTED, (), others)
    return entries, Count(rows.count(), is_complete)


def list_entries(stores: Stores, pks: Sequence[int]) -> list[TraceEntry]:
    """Return those of these traces that are accessible, newest first."""
    traces = Trace.objects.filter(pk__in=pks).defer("served").order_by("-at", "-pk")
    entries = _build_entries(stores, [trace for trace in traces if stores.covers(trace.project_id, trace.app_id)])
    if entries:
        audit_events.record(stores, Action.TRACE_LISTED, (), [person for entry in entries for person in entry.people])
    return entries


def _filter_visible(stores: Stores) -> QuerySet[Trace]:
    return stores.hidden.narrow_traces(Trace.objects.filter(in_scopes(stores.scopes)))


def _find_newest(stores: Stores, refs: list[str]) -> tuple[QuerySet[Trace], bool]:
    """Return the newest traces that have these refs, and whether those are all."""
    found = TraceRef.objects.filter(ref__in=refs).order_by("-pk").values("trace")
    return _filter_visible(stores).filter(pk__in=found[:NEWEST]), not found.order_by()[NEWEST:].exists()


def _list_memory_refs(memory: Memory) -> list[str]:
    return [*filter(None, [directory.get_subject_digest(memory)]), memory.handle]


def _match_served(memory: Memory) -> Q:
    return Q(served__icontains=f'"{memory.handle}"')


def _filter_traces(stores: Stores, criteria: TraceCriteria) -> QuerySet[Trace]:
    columns = {"agent": criteria.agent, "kind": criteria.kind}
    rows = _filter_visible(stores).filter(**{name: value for name, value in columns.items() if value})
    if criteria.person:
        family = directory.include_aliases([directory.get_person(stores, criteria.person)])
        rows = rows.filter(match_refs(list_person_refs(family)))
    if criteria.memory:
        memory, _ = trash.get_live_or_trashed(stores, criteria.memory)
        rows = rows.filter(match_refs(_list_memory_refs(memory)), _match_served(memory))
    if criteria.empty is not None:
        rows = rows.filter(count=0) if criteria.empty else rows.exclude(count=0)
    if criteria.first_day:
        rows = rows.filter(at__gte=day_start(criteria.first_day, UTC))
    if criteria.last_day:
        rows = rows.filter(at__lte=day_end(criteria.last_day, UTC))
    return rows


def _build_entries(stores: Stores, rows: Iterable[Trace]) -> list[TraceEntry]:
    traces = list(rows)
    stores.prefetch_homes(traces)
    digests = {digest for trace in traces for digest in list(trace.people)[:PEOPLE_SHOWN]}
    known = directory.select_visible_people(stores).filter(digest__in=digests).select_related("alias_of")
    people = {person.digest: person.main for person in known}
    entries = []
    for trace in traces:
        first_people = (people[digest] for digest in list(trace.people)[:PEOPLE_SHOWN] if digest in people)
        home = stores.home(trace.project_id, trace.app_id)
        question = None if _is_masked(stores, trace) else Question.load(trace.question)
        entries.append(TraceEntry(trace, home, list(dict.fromkeys(first_people)), question))
    return entries


def _is_masked(stores: Stores, trace: Trace) -> bool:
    """Return whether anyone in a trace is masked. One about nobody known is masked wherever it could be from."""
    people = [Person(digest=key, project_id=trace.project_id, app_id=app_id) for key, app_id in trace.people.items()]
    if any(map(stores.masking_policy.hides, people)):
        return True
    masked_tenants = stores.masking_policy.masked_tenants
    if trace.app_id:
        return not people and stores.home(trace.project_id, trace.app_id) in masked_tenants
    apps_are_known = people and (trace.count or all(person.app_id for person in people))
    return not apps_are_known and any(home.project.pk == trace.project_id for home in masked_tenants)


def _find_served_version(row: DisplayedMemory | None, hit: ServedHit, at: datetime) -> history.MemoryVersion | None:
    if not row or row.masked:
        return None
    for version in reversed(history.list_versions(row.memory)):
        existed = version.revision.at <= at or version.number == 1
        if existed and hit.checksum in (None, compute_checksum(version.state["memory"])):
            return version
    return None
