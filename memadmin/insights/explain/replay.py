"""Asks an agent's question again for staff, from a trace or from a memory. Each run is audited."""

from contextlib import suppress
from dataclasses import dataclass, replace

from memadmin.backends.contract import Hit, Parts
from memadmin.backends.memory import Memory
from memadmin.core.access import Access
from memadmin.core.errors import Forbidden, NotFound
from memadmin.memories import audit_events
from memadmin.memories.read import explanations, search
from memadmin.memories.read.explanations import Explanation
from memadmin.memories.stores import Shown, Stores
from memadmin.memories.traces import results, staff_reads
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import trash
from memadmin.people import directory
from memadmin.trail.actions import Action

HITS_SHOWN = 25
CANDIDATES = 12


@dataclass(frozen=True)
class ReplayStart:
    """What the page starts from."""

    access: Access  # The part of the viewer's that the agent's key would reach.
    entry: staff_reads.Entry | None
    memory: Memory | None
    trashed: bool

    @property
    def question(self) -> Question | None:
        return self.entry.question if self.entry else None


@dataclass(frozen=True)
class RankedHit:
    rank: int | None
    shown: Shown
    parts: Parts | None
    wanted: bool
    missed: bool = False


@dataclass(frozen=True)
class ReplayResult:
    asked: Question
    lines: list[RankedHit]
    explanation: Explanation | None
    candidates: list[Shown]  # With no memory chosen: the person's that it does not return.
    skips_masked: bool
    is_traced: bool  # Whether it is the trace's own search, unchanged.


def load_start(access: Access, *, trace: int | None, memory: str) -> ReplayStart:
    """`memory` is a handle, or a public id."""
    stores, entry = Stores(access), staff_reads.entry(access, trace) if trace else None
    if entry and not entry.question:
        raise Forbidden("This trace is masked. Open its person with a reason first.", code="masked")
    found, trashed = _find_memory(stores, memory) if memory else (None, False)
    if found:
        stores.veil.require_open(found)
    home = stores.projects[found.project_id] if found else None
    if entry:
        path = (*stores.projects[entry.trace.project_id].parts, *filter(None, [entry.trace.key_app]))
        return ReplayStart(access.within(path), entry, found, trashed)
    return ReplayStart(access.within(home.parts) if home else access, None, found, trashed)


def show_memory(access: Access, begun: ReplayStart) -> Shown | None:
    if not begun.memory:
        return None
    audit_events.record(stores := Stores(access), Action.MEMORY_VIEWED, [begun.memory])
    return stores.show([begun.memory])[0]


def run_search(access: Access, begun: ReplayStart, asked: Question, *, suggested: bool = False) -> ReplayResult:
    """With `suggested`, the search that would find the memory is run in place of the one that does not."""
    stores, memory, found = Stores(access), begun.memory, None
    if memory:
        found = explanations.explain(begun.access, asked, memory, trashed=begun.trashed)
        if suggested and found.suggestion:
            asked = found.suggestion
            found = explanations.explain(begun.access, asked, memory, trashed=begun.trashed)
    hits = found.hits if found else explanations.run(begun.access, asked)
    ranked = list(enumerate(hits[:HITS_SHOWN], 1))
    if found and found.own and (found.cause or found.own[0] > HITS_SHOWN):
        ranked.append(found.own)
    candidates = _list_candidates(stores, begun.entry, hits) if begun.entry and not memory else []
    people = begun.entry.people if begun.entry else []
    audit_events.record(stores, Action.MEMORY_SEARCHED, [*(hit.memory for _, hit in ranked), *candidates], people)
    shown = stores.show([hit.memory for _, hit in ranked], {hit.memory.handle: hit.score for _, hit in ranked})
    lines = [
        RankedHit(rank, row, hit.parts, wanted=memory is not None and hit.memory.handle == memory.handle)
        for (rank, hit), row in zip(ranked, shown, strict=True)
    ]
    lines = [replace(line, missed=line.wanted and bool(found and found.cause)) for line in lines]
    is_traced = _is_same_question(asked, begun.question)
    if found and memory:
        traced = begun.entry.trace if begun.entry and is_traced else None
        found = results.as_traced(traced, memory, found) if traced else results.as_untried(found)
    return ReplayResult(asked, lines, found, stores.show(candidates), bool(Stores(begun.access).veil.homes), is_traced)


def _is_same_question(asked: Question, traced: Question | None) -> bool:
    """The form's one line has neither the query's line breaks nor the spaces around it."""
    if not traced:
        return False
    return (
        "".join(asked.query.split()) == "".join(traced.query.split()) and replace(asked, query=traced.query) == traced
    )


def _find_memory(stores: Stores, text: str) -> tuple[Memory, bool]:
    with suppress(NotFound):
        memory, trashed = trash.live_or_trashed(stores, text)
        return memory, trashed is not None
    return explanations.named(stores.access, text)


def _list_candidates(stores: Stores, entry: staff_reads.Entry, hits: list[Hit]) -> list[Memory]:
    if not entry.people:
        return []
    family, returned = directory.with_aliases(entry.people), {hit.memory.handle for hit in hits}
    own = Stores(stores.access.within(stores.projects[entry.trace.project_id].parts), brief=True)
    newest = search.page(own, search.about(family), "")[0]
    trashed = trash.in_trash(stores).filter(person__in=[each.digest for each in family]).order_by("-pk")[:3]
    live = [each for each in newest if each.handle not in returned]
    return [*live[:CANDIDATES], *(row.memory for row in trashed)]
