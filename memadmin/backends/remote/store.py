"""Implements `Backend` for a project at Mem0. Mem0 gives candidates, and the tenant and filter are applied here."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice

from memadmin.backends import contract, recency
from memadmin.backends.contract import Change, Count, Group, Hit, Outcome, Page, Ranking, Scope, Search, get_rank_key
from memadmin.backends.cues import asks_about_now
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import EVERYTHING, Condition, Field, Filter, Op, add_spellings, all_of, iter_conjuncts
from memadmin.backends.inference import registry
from memadmin.backends.inference.embedders import LocalEmbedder
from memadmin.backends.memory import Memory
from memadmin.backends.remote import wire, writes
from memadmin.backends.remote.client import MOST_HITS, ListedBatch, Mem0Client
from memadmin.backends.remote.pushdown import KEY, find_lookups
from memadmin.core.errors import Problem, Unavailable
from memadmin.core.limits import QUERY_END
from memadmin.core.times import EPOCH, MICROSECOND
from memadmin.core.web.pagination import make_cursor_error

BRIEF_CALLS = 10  # How many calls a listing may take for a page that someone is waiting for.
COUNTING_CALLS = 3  # The same, for a count on such a page.
MOST_CALLS = 250  # The same, for anything else but a walk.
_ORDER_PROOF = 50  # This many different times in falling order are no accident.
_get_position = operator.attrgetter("created_at", "key")


class RemoteStore:
    key_for = staticmethod(wire.derive_key)

    def __init__(
        self, scope: Scope, client: Mem0Client, *, brief: bool = False, hidden: contract.Hidden | None = None
    ) -> None:
        self.scopes: Sequence[Scope] = [scope]
        self.capabilities = client.capabilities
        self.client = client
        self.cut_short = False
        self._scope = scope
        self._brief = brief
        self._hidden = hidden
        # One request asks several questions about the same memories. A write clears the answers.
        self._listings: dict[str, tuple[list[ListedBatch], Iterator[ListedBatch]]] = {}
        self._states: dict[str, tuple[str | None, str | None]] = {}  # By key: the state, and the replacement.
        self._calls = BRIEF_CALLS if brief else MOST_CALLS

    def get(self, keys: Sequence[str]) -> list[Memory]:
        found = [memory for memory in map(self.client.get, keys) if memory and self._is_in_scope(memory)]
        found = [memory for memory in found if not self._is_hidden(memory)]
        self._states |= {memory.key: (memory.lifecycle_state, memory.replaced_by) for memory in found}
        return found

    def page(self, where: Filter, *, limit: int, cursor: str = "", offset: int = 0, oldest_first: bool = False) -> Page:
        edge = _parse_cursor(cursor) if cursor else None
        if edge:
            where = all_of(where, Condition(Field.CREATED_AT, Op.GTE if oldest_first else Op.LTE, edge[0]))
        is_past = operator.gt if oldest_first else operator.lt
        end = offset + limit
        found: list[Memory] = []
        times: list[datetime] = []
        for batch, matching in self._read_matches(where, self._calls):
            found += [memory for memory in matching if not edge or is_past(_get_position(memory), edge)]
            times += [memory.created_at for memory in batch.memories]
            # Mem0 promises no order. If it is seen to list the newest first, what lies past the page need not be read.
            is_past_page = len(found) > end and times[-1] < found[end].created_at
            is_newest_first = len(set(times)) >= _ORDER_PROOF and times == sorted(times, reverse=True)
            if is_past_page and is_newest_first and batch.total and not oldest_first:
                break
        found.sort(key=_get_position, reverse=not oldest_first)
        cursors = [f"{(memory.created_at - EPOCH) // MICROSECOND}.{memory.key}" for memory in found[offset:end]]
        memories = self._add_states(found[offset:end]) if self._brief else found[offset:end]
        return Page(memories, cursors, more=len(found) > end)

    def walk(self, where: Filter, *, with_states: bool = True) -> Iterator[list[Memory]]:
        for _, matching in self._read_matches(where, None):
            if matching:
                yield self._add_states(matching) if with_states else matching
                self._states.clear()  # A walk runs in constant memory.

    def timeline(self, where: Filter, *, oldest_first: bool = False) -> Iterator[Memory]:
        records = [memory for memory in self._list_matches(where) if memory.observed_at]
        return iter(sorted(records, key=lambda record: (record.observed_at, record.id), reverse=not oldest_first))

    def keys(self, where: Filter) -> Iterator[tuple[int, str]]:
        return ((memory.project_id, memory.key) for chunk in self.walk(where, with_states=False) for memory in chunk)

    def count(self, where: Filter) -> Count:
        value = 0
        was_cut = self.cut_short
        for batch, matching in self._read_matches(where, COUNTING_CALLS if self._brief else MOST_CALLS):
            if batch.total and where == EVERYTHING == self._scope.app_filter and not self._hidden:
                return Count(batch.total)
            value += len(matching)
        self.cut_short = was_cut  # A count says for itself when it is only a floor.
        return Count(value, exact=batch.last)

    def search(self, where: Filter, search: Search) -> Ranking:
        where = add_spellings(all_of(self._scope.app_filter, where))
        lookups = find_lookups(where, self._scope.project_id)
        for lookup in lookups:
            lookup.pop(KEY, None)
        hints = list(iter_conjuncts(where))
        reranked = search.options.get("rerank") and "rerank" in self.capabilities.search_options
        last_score, last_tiebreak = search.after or (2.0, "")
        # What is filtered out here takes up places there, so ask for more, and then for the most that Mem0 gives.
        for top_k in dict.fromkeys([min(max(2 * search.limit, 50), MOST_HITS), MOST_HITS]):
            answers = list(self.client.search(lookups, hints, replace(search, limit=top_k))) if lookups else []
            answers = [[_boost_word_match(hit, search.text) for hit in hits] for hits in answers]
            above_threshold = (hit for hits in answers for hit in hits if hit.score >= search.threshold)
            hits = list({hit.memory.key: hit for hit in above_threshold if self._matches(where, hit.memory)}.values())
            if not reranked:  # A reranker's order need not be that of the scores.
                hits = _put_current_first(hits + self._find_replacements(hits, where, search), search)
            unseen = [hit for hit in hits if get_rank_key(hit) > (-last_score, last_tiebreak)]
            full_answers = (answer for answer in answers if len(answer) >= top_k)
            may_have_more = any(min(hit.score for hit in answer) >= search.threshold for answer in full_answers)
            if not may_have_more or len(unseen) >= search.limit:
                break
        else:
            if len(unseen) < search.limit:
                self._report_incomplete()
        best = unseen[: search.limit]
        if self._brief:
            memories = self._add_states([hit.memory for hit in best])
            best = [replace(hit, memory=memory) for hit, memory in zip(best, memories, strict=True)]
        return Ranking(best, Count(len(hits), exact=not may_have_more))

    def _find_replacements(self, hits: list[Hit], where: Filter, search: Search) -> list[Hit]:
        """Return what replaced the best hits, if Mem0 did not, as far as the search's filter lets it in."""
        best = [] if search.typing else sorted(hits, key=get_rank_key)[: min(search.limit, recency.COMPARED_HITS)]
        keys = {hit.memory.replaced_by or "" for hit in best} - {"", *(hit.memory.id for hit in hits)}
        return [Hit(memory, 0) for memory in (self.get(sorted(keys)) if keys else []) if self._matches(where, memory)]

    def groups(self, where: Filter, field: Field) -> list[Group]:
        members: dict[tuple[str | None, str], list[Memory]] = defaultdict(list)
        for memory in self._list_matches(where):
            if getattr(memory, field):
                members[memory.app_id, getattr(memory, field)].append(memory)
        groups = []
        for (app_id, value), memories in members.items():
            first = min(memory.created_at for memory in memories)
            last = max(memory.updated_at for memory in memories)
            groups.append(Group(self._scope.project_id, app_id, value, len(memories), first, last))
        return groups

    def scan(self, attributes: Sequence[str], matcher: contract.TextMatcher) -> Iterator[Memory]:
        return chain.from_iterable(self.walk(EVERYTHING, with_states=False))

    def vectors(self, memories: Sequence[Memory]) -> dict[str, bytes]:
        return {}  # Mem0 does not give them out.

    def history(self, memory: Memory) -> list[contract.HistoryEntry]:
        return self.client.history(memory.key) if self._is_in_scope(memory) else []

    def stage(self, changes: Sequence[Change]) -> Callable[[], Iterator[Outcome]]:
        contract.check_changes(self.scopes, changes)
        self._listings.clear()
        self._states.clear()
        return writes.stage_changes(self.client, changes)

    def _add_states(self, memories: list[Memory]) -> list[Memory]:
        """Return listed memories with their states, which Mem0 gives only when it is asked again."""
        unknown = [memory for memory in memories if not memory.namespace and memory.key not in self._states]
        outdated = self.client.find_outdated(unknown)
        self._states |= {memory.key: (None, None) for memory in unknown}
        self._states |= {memory.key: (memory.lifecycle_state, memory.replaced_by) for memory in outdated}
        completed = []
        for memory in memories:
            state, link = self._states.get(memory.key, (None, None))
            completed.append(replace(memory, lifecycle_state=state, replaced_by=link) if state else memory)
        return completed

    def _list_matches(self, where: Filter) -> list[Memory]:
        return [memory for _, matching in self._read_matches(where, self._calls) for memory in matching]

    def _read_matches(self, where: Filter, calls: int | None) -> Iterator[tuple[ListedBatch, list[Memory]]]:
        """Yield each call's answer, with the matches in it that are new."""
        where = add_spellings(all_of(self._scope.app_filter, where))
        seen: set[str] = set()
        for batch in self._fetch_candidates(where, calls):
            unseen = (memory for memory in batch.memories if memory.key not in seen)
            matching = {memory.key: memory for memory in unseen if self._matches(where, memory)}
            seen.update(matching)
            yield batch, list(matching.values())
            if batch.last:
                return
        self._report_incomplete(always=calls is None)

    def _fetch_candidates(self, where: Filter, calls: int | None) -> Iterator[ListedBatch]:
        lookups = find_lookups(where, self._scope.project_id)
        keys = dict.fromkeys(lookup[KEY] for lookup in lookups if KEY in lookup)
        lookups = [lookup for lookup in lookups if KEY not in lookup]
        hints = list(iter_conjuncts(where))
        if keys or not lookups:
            yield ListedBatch(self.get(list(keys)), last=not lookups)
        if calls is None:
            yield from self.client.list_memories(lookups, hints, hidden=True)
            return
        cache_key = repr((lookups, hints))
        cached, listing = self._listings.setdefault(cache_key, ([], self.client.list_memories(lookups, hints)))
        yield from list(cached)
        try:
            for batch in islice(listing, calls):
                cached.append(batch)
                yield batch
        except Problem:
            self._listings.pop(cache_key, None)  # Kept, the broken listing would look like one that hit a cap.
            raise

    def _report_incomplete(self, *, always: bool = False) -> None:
        """Mark the result as incomplete, and raise unless it is for a page, which can show a part and say so."""
        self.cut_short = True
        if always or not self._brief:
            problem = f"{self.capabilities.title} cannot list all of these memories, so the result would be incomplete."
            raise Unavailable(f"{problem} Narrow it by person, agent and run.", code="incomplete")

    def _matches(self, where: Filter, memory: Memory) -> bool:
        return matches(where, memory) and not self._is_hidden(memory)

    def _is_hidden(self, memory: Memory) -> bool:
        return self._hidden is not None and self._hidden.includes(memory)

    def _is_in_scope(self, memory: Memory) -> bool:
        return self._scope.contains(memory.project_id, memory.app_id)


def _put_current_first(hits: list[Hit], search: Search) -> list[Hit]:
    """Sort hits as the local store does. Mem0 gives no vectors, so the best are embedded here, if a model is."""
    hits = sorted(hits, key=get_rank_key)
    if len(hits) > 1 and not search.typing and len(search.text) < QUERY_END and asks_about_now(search.text):
        embedder = registry.get_embedder()
        meanings = None
        if isinstance(embedder, LocalEmbedder) and embedder.can_read(search.text):
            texts = [search.text, *(hit.memory.wording for hit in hits[: recency.COMPARED_HITS])]
            vectors = embedder.calibration.standardize(embedder.embed([text[:QUERY_END] for text in texts]))
            query = embedder.calibration.refine_query(vectors[0])
            meanings = recency.Meanings(embedder.calibration, query, vectors[1:])
        hits = recency.lift_newer(hits, search.text, meanings)
    return sorted(recency.lift_replacements(hits), key=get_rank_key)


def _boost_word_match(hit: Hit, text: str) -> Hit:
    """Score a memory that has every word of the query as relevant, however little Mem0 scores it."""
    query_words = set(re.findall(r"\w+", text.casefold()))
    memory_words = set(re.findall(r"\w+", hit.memory.wording.casefold()))
    has_every_word = query_words and query_words <= memory_words
    return Hit(hit.memory, max(hit.score, contract.RELEVANT_SCORE)) if has_every_word else hit


def _parse_cursor(cursor: str) -> tuple[datetime, str]:
    try:
        microseconds, key = cursor.split(".")
        return EPOCH + int(microseconds) * MICROSECOND, key
    except (ValueError, OverflowError):
        raise make_cursor_error() from None
