"""Asks an agent's question again for staff, from a trace or from a memory. Each run is audited."""

from contextlib import suppress
from dataclasses import dataclass, replace

from memadmin.backends.contract import Hit, Lift, Parts
from memadmin.backends.memory import Memory
from memadmin.backends.periods import find_period
from memadmin.core.access import Access
from memadmin.core.errors import Forbidden, NotFound
from memadmin.core.times import to_iso
from memadmin.memories import audit_events
from memadmin.memories.read import explanations, search
from memadmin.memories.read.explanations import Explanation
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.traces import staff_reads
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.trail.actions import Action

HITS_SHOWN = 25
CANDIDATES = 12


@dataclass(frozen=True)
class ReplayStart:
    """The trace, the memory, or both, that a replay starts from."""

    access: Access  # The part of the viewer's access that the agent's key has too.
    entry: staff_reads.TraceEntry | None
    memory: Memory | None
    trashed: bool
    question: Question | None  # The trace's.


@dataclass(frozen=True)
class RankedHit:
    rank: int | None
    shown: DisplayedMemory
    parts: Parts | None
    lift: Lift | None
    wanted: bool
    missed: bool


@dataclass(frozen=True)
class ReplayResult:
    asked: Question
    lines: list[RankedHit]
    explanation: Explanation | None
    candidates: list[DisplayedMemory]  # If no memory is chosen, the person's memories that the search does not return.
    skips_masked: bool
    is_traced: bool  # Whether it is the trace's own search, unchanged.


def load_start(access: Access, *, trace: int | None, memory: str) -> ReplayStart:
    """Load the trace and the memory. `memory` is a handle, or a public id."""
    stores = Stores(access)
    entry = staff_reads.get_entry(access, trace) if trace else None
    if entry and not entry.question:
        raise Forbidden("This trace is masked. Open its person with a reason first.", code="masked")
    found, trashed = _find_memory(stores, memory) if memory else (None, False)
    if found:
        stores.masking_policy.require_unmasked(found)
    if entry:
        access = access.within((*stores.projects[entry.trace.project_id].parts, *filter(None, [entry.trace.key_app])))
    elif found:
        access = access.within(stores.projects[found.project_id].parts)
    return ReplayStart(access, entry, found, trashed, _date_question(entry) if entry else None)


def show_memory(access: Access, memory: Memory) -> DisplayedMemory:
    stores = Stores(access)
    audit_events.record(stores, Action.MEMORY_VIEWED, [memory])
    return stores.show([memory])[0]


def run_search(access: Access, start: ReplayStart, asked: Question, *, suggested: bool = False) -> ReplayResult:
    """Run a search or, with `suggested`, the one that would find the memory if this one does not."""
    stores = Stores(access)
    memory = start.memory
    explanation = explanations.explain_search(start.access, asked, memory, trashed=start.trashed) if memory else None
    if memory and explanation and suggested and explanation.suggestion:
        asked = explanation.suggestion
        explanation = explanations.explain_search(start.access, asked, memory, trashed=start.trashed)
    hits = explanation.hits if explanation else explanations.run_search(start.access, asked)
    is_missed = bool(explanation and explanation.cause)
    ranked = list(enumerate(hits[:HITS_SHOWN], 1))
    if explanation and explanation.ranked_hit and (is_missed or explanation.ranked_hit[0] > HITS_SHOWN):
        ranked.append(explanation.ranked_hit)
    candidates = _list_candidates(stores, start.entry, hits) if start.entry and not memory else []
    people = start.entry.people if start.entry else []
    audit_events.record(stores, Action.MEMORY_SEARCHED, [*(hit.memory for _, hit in ranked), *candidates], people)
    shown = stores.show([hit.memory for _, hit in ranked], {hit.memory.handle: hit.score for _, hit in ranked})
    lines = []
    for (rank, hit), row in zip(ranked, shown, strict=True):
        is_wanted = memory is not None and hit.memory.handle == memory.handle
        lines.append(RankedHit(rank, row, hit.parts, hit.lift, wanted=is_wanted, missed=is_wanted and is_missed))
    is_traced = start.question is not None and _without_spaces(asked) == _without_spaces(start.question)
    if explanation and memory and start.entry and is_traced:
        explanation = explanations.explain_traced(start.entry.trace, memory, explanation)
    elif explanation:
        explanation = explanations.explain_untraced(explanation)
    skips_masked = bool(Stores(start.access).masking_policy.masked_tenants)
    return ReplayResult(asked, lines, explanation, stores.show(candidates), skips_masked, is_traced)


def _without_spaces(question: Question) -> Question:
    """Drop the query's white space, since the form's one line has neither line breaks nor the spaces around it."""
    return replace(question, query="".join(question.query.split()))


def _find_memory(stores: Stores, text: str) -> tuple[Memory, bool]:
    with suppress(NotFound):
        memory, trashed = trash.get_live_or_trashed(stores, text)
        return memory, trashed is not None
    return explanations.find_by_id(stores.access, text)


def _list_candidates(stores: Stores, entry: staff_reads.TraceEntry, hits: list[Hit]) -> list[Memory]:
    if not entry.people:
        return []
    family = directory.include_aliases(entry.people)
    returned = {hit.memory.handle for hit in hits}
    project_stores = Stores(stores.access.within(stores.projects[entry.trace.project_id].parts), brief=True)
    newest = search.read_page(project_stores, search.build_people_filter(family), "")[0]
    trashed = trash.list_trashed(stores).filter(person__in=[person.digest for person in family]).order_by("-pk")[:3]
    live = [memory for memory in newest if memory.handle not in returned]
    return [*live[:CANDIDATES], *(row.memory for row in trashed)]


def _date_question(entry: staff_reads.TraceEntry) -> Question | None:
    """Return the trace's question so that its "yesterday" is still the day before it was asked."""
    question = entry.question
    if not question or entry.home.remote or not find_period(question.query, entry.trace.at):
        return question
    return replace(question, options={"reference_date": to_iso(entry.trace.at), **question.options})
