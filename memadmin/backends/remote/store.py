"""The `Backend` over one project at Mem0. Mem0 is asked for candidates, and the tenant and filter are applied here."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice, pairwise

from memadmin.backends.contract import (
    RELEVANT,
    Change,
    Count,
    Group,
    HistoryEntry,
    Hit,
    Outcome,
    Page,
    Ranking,
    Scope,
    Search,
    TextMatcher,
    check_changes,
    rank_order,
)
from memadmin.backends.filters import EVERYTHING, Condition, Field, Filter, Op, all_of, conjuncts
from memadmin.backends.matching import matches
from memadmin.backends.memory import Memory
from memadmin.backends.remote import wire, writing
from memadmin.backends.remote.client import MOST_HITS, Client, Fetched
from memadmin.backends.remote.leads import KEY, find_leads
from memadmin.backends.spellings import add_spellings
from memadmin.core.errors import Problem, Unavailable
from memadmin.core.pagination import damaged_cursor
from memadmin.core.times import EPOCH

# How many calls one listing may take: for a page that someone is waiting for, and for anything else but a walk.
BRIEF_CALLS, COUNTING_CALLS, MOST_CALLS = 10, 3, 250
_MICROSECOND = timedelta(microseconds=1)
Place = tuple[datetime, str]


class RemoteStore:
    def __init__(self, scope: Scope, client: Client, *, brief: bool = False) -> None:
        self.scopes: Sequence[Scope] = [scope]
        self.capabilities, self.client, self.cut_short = client.capabilities, client, False
        self._scope, self._brief = scope, brief
        self._apps = scope.app_filter
        # One request asks several questions about the same memories. A write forgets the answers.
        self._listings: dict[str, tuple[list[Fetched], Iterator[Fetched]]] = {}
        self._states: dict[str, tuple[str | None, str | None]] = {}  # By key: the state, and the replacement.
        self._calls = BRIEF_CALLS if brief else MOST_CALLS

    key_for = staticmethod(wire.key_for)

    def get(self, keys: Sequence[str]) -> list[Memory]:
        found = [memory for memory in map(self.client.get, keys) if memory and self._holds(memory)]
        self._states |= {memory.key: (memory.lifecycle_state, memory.replaced_by) for memory in found}
        return found

    def page(self, where: Filter, *, limit: int, cursor: str = "", offset: int = 0, oldest_first: bool = False) -> Page:
        edge = _parse_cursor(cursor) if cursor else None
        if edge:
            where = all_of(where, Condition(Field.CREATED_AT, Op.GTE if oldest_first else Op.LTE, edge[0]))
        end, found = offset + limit, []
        newest_first = _Order()
        for fetched, matching in self._read(where, self._calls):
            found += [m for m in matching if not edge or (_place(m) > edge if oldest_first else _place(m) < edge)]
            # Mem0 promises no order. Where it is seen to list the newest first, the rest need not be read.
            if newest_first.holds_for(fetched) and not oldest_first and newest_first.has_passed(found[end:]):
                break
        found.sort(key=_place, reverse=not oldest_first)
        cursors = [f"{(memory.created_at - EPOCH) // _MICROSECOND}.{memory.key}" for memory in found[offset:end]]
        memories = self._add_states(found[offset:end]) if self._brief else found[offset:end]
        return Page(memories, cursors, more=len(found) > end)

    def walk(self, where: Filter, *, with_states: bool = True) -> Iterator[list[Memory]]:
        for _, matching in self._read(where, None):
            if matching:
                yield self._add_states(matching) if with_states else matching
                self._states.clear()  # A walk runs in constant memory.

    def timeline(self, where: Filter, *, oldest_first: bool = False) -> Iterator[Memory]:
        records = [m for _, matching in self._read(where, self._calls) for m in matching if m.observed_at]
        return iter(sorted(records, key=lambda record: (record.observed_at, record.id), reverse=not oldest_first))

    def keys(self, where: Filter) -> Iterator[tuple[int, str]]:
        return ((memory.project_id, memory.key) for some in self.walk(where, with_states=False) for memory in some)

    def count(self, where: Filter) -> Count:
        value, was_cut = 0, self.cut_short
        for fetched, matching in self._read(where, COUNTING_CALLS if self._brief else MOST_CALLS):
            if fetched.total and where == EVERYTHING == self._apps:
                return Count(fetched.total)
            value += len(matching)
        self.cut_short = was_cut  # A count says for itself when it is only a floor.
        return Count(value, exact=fetched.last)

    def search(self, where: Filter, search: Search) -> Ranking:
        where = add_spellings(all_of(self._apps, where))
        leads = [
            {name: value for name, value in lead.items() if name != KEY}
            for lead in find_leads(where, self._scope.project_id)
        ]
        hints = list(conjuncts(where))
        reranked = search.options.get("rerank") and "rerank" in self.capabilities.search_options
        last_score, last_tiebreak = search.after or (2.0, "")
        # What is filtered out here takes up places there, so ask for more, and then for the most that Mem0 gives.
        for asked in dict.fromkeys([min(max(2 * search.limit, 50), MOST_HITS), MOST_HITS]):
            answers = list(self.client.search(leads, hints, search.text, asked, search.options)) if leads else []
            answers = [[_credited(hit, search.text) for hit in hits] for hits in answers]
            good = (hit for hits in answers for hit in hits if hit.score >= search.threshold)
            hits = list({h.memory.key: h for h in good if matches(where, h.memory)}.values())
            if not reranked:  # A reranker's order need not be that of the scores.
                hits.sort(key=rank_order)
            unseen = [hit for hit in hits if rank_order(hit) > (-last_score, last_tiebreak)]
            full = any(len(some) >= asked and min(h.score for h in some) >= search.threshold for some in answers)
            if not full or len(unseen) >= search.limit:
                break
        else:
            if len(unseen) < search.limit:
                self._fall_short()
        best = unseen[: search.limit]
        if self._brief:
            memories = self._add_states([hit.memory for hit in best])
            best = [replace(hit, memory=memory) for hit, memory in zip(best, memories, strict=True)]
        return Ranking(best, Count(len(hits), exact=not full))

    def groups(self, where: Filter, field: Field) -> list[Group]:
        groups: dict[tuple[str | None, str], Group] = {}
        for memory in (memory for _, matching in self._read(where, self._calls) for memory in matching):
            if value := getattr(memory, field):
                empty = Group(memory.project_id, memory.app_id, value, 0, memory.created_at, memory.updated_at)
                was = groups.get((memory.app_id, value), empty)
                first, last = min(was.first, memory.created_at), max(was.last, memory.updated_at)
                groups[memory.app_id, value] = Group(
                    memory.project_id, memory.app_id, value, was.count + 1, first, last
                )
        return list(groups.values())

    def scan(self, attributes: Sequence[str], matcher: TextMatcher) -> Iterator[Memory]:
        for memories in self.walk(EVERYTHING, with_states=False):
            yield from memories

    def vectors(self, memories: Sequence[Memory]) -> dict[str, bytes]:
        return {}  # Mem0 does not give them out.

    def history(self, memory: Memory) -> list[HistoryEntry]:
        return self.client.history(memory.key) if self._holds(memory) else []

    def stage(self, changes: Sequence[Change]) -> Callable[[], Iterator[Outcome]]:
        check_changes(self.scopes, changes)
        self._listings.clear()
        self._states.clear()
        return writing.stage(self.client, changes)

    def _add_states(self, memories: list[Memory]) -> list[Memory]:
        """Return listed memories with their states, which Mem0 gives only when it is asked again."""
        unknown = [m for m in memories if not m.namespace and m.key not in self._states]
        outdated = self.client.find_outdated(unknown)
        self._states |= {memory.key: (None, None) for memory in unknown}
        self._states |= {memory.key: (memory.lifecycle_state, memory.replaced_by) for memory in outdated}
        completed = []
        for memory in memories:
            state, link = self._states.get(memory.key, (None, None))
            completed.append(replace(memory, lifecycle_state=state, replaced_by=link) if state else memory)
        return completed

    def _read(self, where: Filter, calls: int | None) -> Iterator[tuple[Fetched, list[Memory]]]:
        """Each call's answer, and the matches in it that are new."""
        where = add_spellings(all_of(self._apps, where))
        seen: set[str] = set()
        for fetched in self._candidates(where, calls):
            matching = {m.key: m for m in fetched.memories if m.key not in seen and matches(where, m)}
            seen.update(matching)
            yield fetched, list(matching.values())
            if fetched.last:
                return
        self._fall_short(always=calls is None)

    def _candidates(self, where: Filter, calls: int | None) -> Iterator[Fetched]:
        leads = find_leads(where, self._scope.project_id)
        keys = dict.fromkeys(lead[KEY] for lead in leads if KEY in lead)
        leads, hints = [lead for lead in leads if KEY not in lead], list(conjuncts(where))
        if keys or not leads:
            yield Fetched(self.get(list(keys)), last=not leads)
        if calls is None:
            yield from self.client.listing(leads, hints, hidden=True)
            return
        question = repr((leads, hints))
        answered, listing = self._listings.setdefault(question, ([], self.client.listing(leads, hints)))
        yield from list(answered)
        try:
            for fetched in islice(listing, calls):
                answered.append(fetched)
                yield fetched
        except Problem:
            self._listings.pop(question, None)  # Kept, the broken listing would look like one that hit a cap.
            raise

    def _fall_short(self, *, always: bool = False) -> None:
        """A page shows what there is, and says that it is incomplete. Anything else must not pass for the whole."""
        self.cut_short = True
        if always or not self._brief:
            raise Unavailable(
                f"{self.capabilities.title} cannot list all of these memories, so the result would be incomplete. "
                "Narrow it by person, agent and run.",
                code="incomplete",
            )

    def _holds(self, memory: Memory) -> bool:
        return self._scope.holds(memory.project_id, memory.app_id)


class _Order:
    """Watches whether a listing comes newest first."""

    ENOUGH = 50  # Different times in falling order, past which that is no accident.

    def __init__(self) -> None:
        self.times: list[datetime] = []

    def holds_for(self, fetched: Fetched) -> bool:
        self.times += [memory.created_at for memory in fetched.memories]
        return (
            bool(fetched.total) and len(set(self.times)) >= self.ENOUGH and all(a >= b for a, b in pairwise(self.times))
        )

    def has_passed(self, beyond: list[Memory]) -> bool:
        """Whether the listing has moved on from the time of the first memory beyond the page."""
        return bool(beyond) and self.times[-1] < beyond[0].created_at


def _place(memory: Memory) -> Place:
    return memory.created_at, memory.key


def _credited(hit: Hit, text: str) -> Hit:
    """A memory that holds every word of the query is relevant, however little Mem0 scores it."""
    asked, held = (set(re.findall(r"\w+", each.casefold())) for each in (text, hit.memory.wording))
    return Hit(hit.memory, max(hit.score, RELEVANT)) if asked and asked <= held else hit


def _parse_cursor(cursor: str) -> Place:
    try:
        microseconds, key = cursor.split(".")
        return EPOCH + int(microseconds) * _MICROSECOND, key
    except (ValueError, OverflowError):
        raise damaged_cursor() from None
