"""Runs a search: scores all of a small scope, or a shortlist from a large one, and picks one page."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import BinaryField, QuerySet, TextField
from django.db.models.expressions import RawSQL
from django.utils import timezone

from memadmin.backends import periods, recency
from memadmin.backends.contract import Count, Hit, Parts, Ranking, Scope, Search, get_rank_key, make_tiebreak
from memadmin.backends.cues import asks_about_now
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of
from memadmin.backends.inference import registry
from memadmin.backends.inference.embedders import Embedder
from memadmin.backends.inference.reranker import RERANKED_HITS, rerank_hits
from memadmin.backends.inference.vectors import unpack_vectors
from memadmin.backends.local import queries
from memadmin.backends.local.approximate_index import shortlists
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import StoredMemory
from memadmin.backends.local.queries import EncodedQuery, PartRole
from memadmin.backends.local.scores import Candidate, Scorer, Scores, demote_scores, merge_scores
from memadmin.backends.local.sql import compile_filter, compile_to_sql, is_plain
from memadmin.backends.memory import derive_key
from memadmin.backends.querysets import hide_from_planner, in_scopes
from memadmin.core.db.chunks import chunks
from memadmin.core.db.sql import fetch_rows, list_columns, make_placeholders, to_model
from memadmin.core.times import clean_local_time

SMALL_SCOPE = 2000
SHORTLIST_SIZE = 600
_VECTOR_SQL = "CASE WHEN local_row.vector_model = %s THEN local_row.vector END"
_PASSAGES_SQL = "CASE WHEN local_row.vector_model = %s THEN local_row.passages END"
_MINUTE_SQL = "substr(CAST(local_row.created_at AS text), 1, 16)"


def run_search(scopes: Sequence[Scope], where: Filter, search: Search) -> Ranking:
    reference_date = search.options.get("reference_date")
    now = clean_local_time(reference_date, "reference_date") if reference_date else timezone.now()
    parts = queries.split_query(search, now)
    passes = []
    for embedder in registry.iter_embedders():  # During a switch, each memory has a vector from one of two.
        with registry.surviving_outage(embedder.label):
            passes.append(_ScoringPass(scopes, where, search, embedder, queries.encode_parts(parts, embedder)))
    passes = passes or [_ScoringPass(scopes, where, search, None, queries.encode_parts(parts, None))]
    if not passes[0].sample:
        return Ranking([], Count(0))
    page = _PagePicker(merge_scores([scoring.score() for scoring in passes]), search)
    hits = page.load_best()
    reranker = registry.get_reranker() if search.options.get("rerank") else None
    if reranker:
        passing = [hit for hit in hits if hit.score >= search.threshold]
        hits = [*rerank_hits(reranker, parts[-1].texts[0], passing), *hits[len(passing) :]]
    if search.typing:  # Staff may select all that match, and delete it.
        hits = [hit for hit in hits if hit.score >= search.threshold]
    if not parts[-1].period and asks_about_now(parts[-1].texts[0]):
        hits = recency.lift_newer(hits, search.text, passes[0].measure_hits(hits, page.rows))
    if not search.typing:
        hits += page.load_replacements(hits, scopes, where)
    page.update(recency.lift_replacements(hits))
    return page.pick(exact=search.exact or len(passes[0].sample) <= SMALL_SCOPE)


class _ScoringPass:
    """Scores a scope with one model. Another model's vector counts as none."""

    def __init__(
        self,
        scopes: Sequence[Scope],
        where: Filter,
        search: Search,
        embedder: Embedder | None,
        parts: list[EncodedQuery],
    ) -> None:
        self._scopes = scopes
        self._where = where
        self._search = search
        self._label = embedder.label if embedder else ""
        self._parts = parts
        self.sample = self._read_sample()

    def score(self) -> Scores:
        by_part = [(query.part.role, self._score_part(query)) for query in self._parts]
        asides, mains, ends = (
            merge_scores([scores for role, scores in by_part if role is wanted])
            for wanted in (PartRole.ASIDE, PartRole.MAIN, PartRole.END)
        )
        if len(by_part) == 1:
            return mains
        others = merge_scores([mains, demote_scores(asides, mains)])
        return merge_scores([ends, demote_scores(others, ends) if queries.is_chat(self._search.text) else others])

    def measure_hits(self, hits: list[Hit], rows: dict[str, StoredMemory]) -> recency.Meanings | None:
        query = self._parts[-1]
        if not query.calibration:
            return None
        own = (rows[hit.memory.key] for hit in hits[: recency.COMPARED_HITS])
        packed = [row.vector if row.vector_model == self._label else None for row in own]
        vectors = query.calibration.standardize(unpack_vectors(packed, query.dimensions))
        return recency.Meanings(query.calibration, query.vector, vectors)

    def _score_part(self, query: EncodedQuery) -> Scores:
        scorer = Scorer(query, self.sample)
        if len(self.sample) <= SMALL_SCOPE:
            return scorer.score_sample()
        if self._search.exact:
            return scorer.score(self._select_candidates(self._where).iterator())
        find_shortlist = shortlists.find_in_sqlite if connection.vendor == "sqlite" else shortlists.find_in_postgresql
        size = max(SHORTLIST_SIZE, 2 * self._search.limit)
        request = shortlists.ShortlistRequest(self._scopes, self._where, scorer, size, self._list_columns())
        rows, rarities = find_shortlist(request)
        if query.part.period:  # The approximate index knows no times.
            rows = list({row[0]: row for row in (*rows, *self._select_timely(query.part.period))}.values())
        return scorer.score(rows, rarities)

    def _select_timely(self, period: periods.Period) -> Iterable[Candidate]:
        bounds = Condition(Field.CREATED_AT, Op.GTE, period.start), Condition(Field.CREATED_AT, Op.LT, period.end)
        return self._select_candidates(all_of(self._where, *bounds)).order_by("-created_at")[:SMALL_SCOPE]

    def _list_columns(self) -> tuple[Any, ...]:
        vectors = (RawSQL(sql, [self._label], BinaryField()) for sql in (_VECTOR_SQL, _PASSAGES_SQL))
        return "pk", "terms", *vectors, RawSQL(_MINUTE_SQL, [], TextField()), "subject"

    def _select_candidates(self, where: Filter) -> QuerySet[StoredMemory, Candidate]:
        rows = StoredMemory.objects.filter(in_scopes(self._scopes), compile_filter(where))
        return rows.values_list(*self._list_columns())

    def _read_sample(self) -> list[Candidate]:
        """Return all the candidates of a small scope, or one more than that of a large one."""
        if len(self._scopes) != 1 or not is_plain(self._where):
            return list(self._select_candidates(self._where)[: SMALL_SCOPE + 1])
        params = [self._label, self._label, self._scopes[0].project_id]
        condition = compile_to_sql(all_of(self._scopes[0].app_filter, self._where), params)
        columns = f"id, terms, {_VECTOR_SQL}, {_PASSAGES_SQL}, {_MINUTE_SQL}, subject"
        sql = f"SELECT {columns} FROM local_row WHERE project_id = %s AND {condition} LIMIT %s"
        return fetch_rows(sql, [*params, SMALL_SCOPE + 1])


class _PagePicker:
    """Turns scores into a page of hits. The best are loaded first, so that their scores can be revised."""

    def __init__(self, scores: Scores, search: Search) -> None:
        self._scores = replace(scores, values=scores.values.copy())
        self._search = search
        self._hits: dict[int, Hit] = {}  # Those that are loaded, by their rows' ids.
        self.rows: dict[str, StoredMemory] = {}  # By key.

    def load_best(self) -> list[Hit]:
        count = max(self._search.limit, RERANKED_HITS if self._search.options.get("rerank") else recency.COMPARED_HITS)
        return self._load_hits(self._choose_ids(count, self._search.threshold if self._search.typing else 0, None))

    def load_replacements(self, hits: list[Hit], scopes: Sequence[Scope], where: Filter) -> list[Hit]:
        """Return what replaced these hits, and so on down each chain, as far as the search's filter lets it in."""
        found: list[Hit] = []
        while keys := {*_list_replacement_keys(hits)} - self.rows.keys():
            allowed = StoredMemory.objects.filter(hide_from_planner(in_scopes(scopes) & compile_filter(where)))
            row_ids = [
                pk for chunk in chunks(keys) for pk in allowed.filter(key__in=chunk).values_list("pk", flat=True)
            ]
            unscored = np.setdiff1d(row_ids, self._scores.row_ids).astype(int)  # They missed the shortlist.
            blank = Scores(unscored, np.zeros(len(unscored)), np.zeros((len(unscored), self._scores.parts.shape[1])))
            self._scores = merge_scores([self._scores, blank])
            hits = self._load_hits(row_ids)
            found += hits
        return found

    def update(self, hits: list[Hit]) -> None:
        """Take these hits' scores in place of their first ones."""
        self._hits |= {self.rows[hit.memory.key].pk: hit for hit in hits}
        for pk, position in self._find_positions(list(self._hits)).items():
            self._scores.values[position] = self._hits[pk].score

    def pick(self, *, exact: bool) -> Ranking:
        search = self._search
        hits = self._load_hits(self._choose_ids(search.limit, search.threshold, search.after))
        return Ranking(hits, Count(int((self._scores.values >= search.threshold).sum()), exact))

    def _choose_ids(self, count: int, threshold: float, after: tuple[float, str] | None) -> list[int]:
        row_ids, values = self._scores.row_ids, self._scores.values
        passing = values >= threshold
        last_score, last_tiebreak = after or (np.inf, "")
        # The page's edges can fall among equal scores, so those are looked up too, and ordered by age.
        unseen = np.sort(values[passing & (values < last_score)])[-count:]
        lowest = unseen[0] if len(unseen) else last_score
        chosen = passing & (values >= lowest) & (values <= last_score)
        score_of = dict(zip(row_ids[chosen].tolist(), values[chosen].tolist(), strict=True))
        if not after and len(score_of) <= count:
            return list(score_of)
        ranks = ((-score_of[pk], tiebreak, pk) for pk, tiebreak in self._read_tiebreaks(score_of))
        return [pk for *rank, pk in sorted(ranks) if rank > [-last_score, last_tiebreak]][:count]

    def _read_tiebreaks(self, row_ids: Iterable[int]) -> Iterator[tuple[int, str]]:
        yield from ((pk, self._hits[pk].tiebreak) for pk in row_ids if pk in self._hits)
        names = StoredMemory.objects.values_list("pk", "project_id", "key", "created_at")
        for chunk in chunks(pk for pk in row_ids if pk not in self._hits):
            for pk, project_id, key, created_at in names.filter(pk__in=chunk):
                yield pk, make_tiebreak(created_at, f"{project_id}.{key}")

    def _load_hits(self, row_ids: list[int]) -> list[Hit]:
        positions = self._find_positions([pk for pk in row_ids if pk not in self._hits])
        for chunk in chunks(positions):
            sql = f"SELECT {list_columns(StoredMemory)} FROM local_row WHERE id IN ({make_placeholders(chunk)})"
            for values in fetch_rows(sql, chunk):
                row = to_model(StoredMemory, values)
                parts = Parts(*self._scores.parts[positions[row.pk]].round(3).tolist())
                self._hits[row.pk] = Hit(to_memory(row), float(self._scores.values[positions[row.pk]]), parts)
                self.rows[row.key] = row
        return sorted((self._hits[pk] for pk in row_ids if pk in self._hits), key=get_rank_key)

    def _find_positions(self, row_ids: list[int]) -> dict[int, int]:
        positions = np.flatnonzero(np.isin(self._scores.row_ids, row_ids))
        return dict(zip(self._scores.row_ids[positions].tolist(), positions.tolist(), strict=True))


def _list_replacement_keys(hits: list[Hit]) -> Iterator[str]:
    for memory in (hit.memory for hit in hits):
        if memory.replaced_by:
            yield derive_key(memory.project_id, memory.app_id, memory.namespace, memory.replaced_by)
