"""Runs a search: scores all of a small scope, or a shortlist from a large one, and picks one page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import BinaryField, QuerySet, TextField
from django.db.models.expressions import RawSQL

from memadmin.backends.contract import Count, Hit, Ranking, Scope, Search, make_tiebreak, rank_order
from memadmin.backends.embedder import get_embedder
from memadmin.backends.filters import Filter
from memadmin.backends.local import long_queries
from memadmin.backends.local.approximate_index import shortlists
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import StoredMemory
from memadmin.backends.local.scores import Candidate, Scorer, Scores, SearchQuery, demote_scores, merge_scores
from memadmin.backends.local.sql import compile_filter
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.db.sql import placeholders

SMALL_SCOPE = 2000
SHORTLIST_SIZE = 600
_DAY = RawSQL("substr(CAST(local_row.created_at AS text), 1, 10) || local_row.subject", [], TextField())


def run_search(scopes: Sequence[Scope], where: Filter, wanted: Search) -> Ranking:
    embedder = get_embedder()
    query, model = SearchQuery(wanted, embedder), embedder.name if embedder else ""
    ending = SearchQuery(wanted, embedder, by_end=True) if len(wanted.text) >= limits.QUERY_END else None
    sample = list(_select_candidates(scopes, where, model)[: SMALL_SCOPE + 1])
    if not sample:
        return Ranking([], Count(0))

    def score(query: SearchQuery) -> Scores:
        scorer = Scorer(query, sample)
        if len(sample) <= SMALL_SCOPE:
            return scorer.score_sample()
        if wanted.exact:
            return scorer.score(_select_candidates(scopes, where, model).iterator())
        draw = shortlists.find_in_sqlite if connection.vendor == "sqlite" else shortlists.find_in_postgresql
        request = shortlists.ShortlistRequest(
            scopes, where, scorer, max(SHORTLIST_SIZE, 2 * wanted.limit), _build_columns(model)
        )
        return scorer.score(*draw(request))

    scores = score(query)
    if ending:  # The model reads only the start of a long text, and the subject may be at either end.
        by_end = score(ending)
        if long_queries.is_chat(wanted.text):
            scores = demote_scores(scores, by_end)
        scores = merge_scores(by_end, scores)
    return _pick_page(scores, wanted, exact=wanted.exact or len(sample) <= SMALL_SCOPE)


def _build_columns(model: str) -> tuple[Any, ...]:
    """Those of a `Candidate`. Another model's vector counts as none."""
    vector = RawSQL("CASE WHEN local_row.vector_model = %s THEN local_row.vector END", [model], BinaryField())
    return "pk", "terms", vector, _DAY


def _select_candidates(scopes: Sequence[Scope], where: Filter, model: str) -> QuerySet[StoredMemory, Candidate]:
    return StoredMemory.objects.filter(in_scopes(scopes), compile_filter(where)).values_list(*_build_columns(model))


def _pick_page(scores: Scores, wanted: Search, *, exact: bool) -> Ranking:
    reached = scores.values >= wanted.threshold
    last_score, last_tiebreak = wanted.after or (np.inf, "")
    # The page's edges can fall among equal scores, so those are looked up too, and settled by age.
    unseen = np.sort(scores.values[reached & (scores.values < last_score)])[-wanted.limit :]
    lowest = unseen[0] if len(unseen) else last_score
    places = np.flatnonzero(reached & (scores.values >= lowest) & (scores.values <= last_score))
    place_of = dict(zip(scores.row_ids[places].tolist(), places.tolist(), strict=True))
    score_of = {pk: float(scores.values[place]) for pk, place in place_of.items()}
    chosen = list(place_of)
    if wanted.after or len(chosen) > wanted.limit:
        columns = ("pk", "project_id", "key", "created_at")
        named = (row for chunk in chunks(chosen) for row in _by_id(chunk).values_list(*columns))
        ordered = sorted(
            (-score_of[pk], make_tiebreak(at, f"{project_id}.{key}"), pk) for pk, project_id, key, at in named
        )
        chosen = [pk for *rank, pk in ordered if rank > [-last_score, last_tiebreak]][: wanted.limit]
    rows = (row for chunk in chunks(chosen) for row in _load_rows(chunk))
    hits = [Hit(to_memory(row), score_of[row.pk], scores.parts_of(place_of[row.pk])) for row in rows]
    return Ranking(sorted(hits, key=rank_order), Count(int(reached.sum()), exact))


def _load_rows(row_ids: Sequence[int]) -> list[StoredMemory]:
    return list(StoredMemory.objects.raw(f"SELECT * FROM local_row WHERE id IN ({placeholders(row_ids)})", row_ids))


def _by_id(row_ids: Sequence[int]) -> QuerySet[StoredMemory]:
    return StoredMemory.objects.filter(pk__in=row_ids)
