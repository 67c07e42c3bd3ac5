"""Runs a search: scores all of a small scope, or a shortlist from a large one, and picks one page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import BinaryField, QuerySet, TextField
from django.db.models.expressions import RawSQL

from memadmin.backends.contract import Count, Hit, Parts, Ranking, Scope, Search, get_rank_key, make_tiebreak
from memadmin.backends.embedder import get_embedder
from memadmin.backends.filters import Filter, all_of
from memadmin.backends.local.approximate_index import shortlists
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import StoredMemory
from memadmin.backends.local.scores import Candidate, EncodedQuery, Scorer, Scores, demote_scores, is_chat, merge_scores
from memadmin.backends.local.sql import compile_filter, compile_to_sql, is_plain
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.db.sql import fetch_rows, list_columns, make_placeholders, to_model

SMALL_SCOPE = 2000
SHORTLIST_SIZE = 600
_VECTOR_SQL = "CASE WHEN local_row.vector_model = %s THEN local_row.vector END"
_DAY_SQL = "substr(CAST(local_row.created_at AS text), 1, 10) || local_row.subject"


def run_search(scopes: Sequence[Scope], where: Filter, search: Search) -> Ranking:
    embedder = get_embedder()
    query = EncodedQuery(search, embedder)
    ending = EncodedQuery(search, embedder, by_end=True) if len(search.text) >= limits.QUERY_END else None
    model = embedder.name if embedder else ""
    sample = _read_sample(scopes, where, model)
    if not sample:
        return Ranking([], Count(0))

    def score(query: EncodedQuery) -> Scores:
        scorer = Scorer(query, sample)
        if len(sample) <= SMALL_SCOPE:
            return scorer.score_sample()
        if search.exact:
            return scorer.score(_select_candidates(scopes, where, model).iterator())
        find_shortlist = shortlists.find_in_sqlite if connection.vendor == "sqlite" else shortlists.find_in_postgresql
        size = max(SHORTLIST_SIZE, 2 * search.limit)
        request = shortlists.ShortlistRequest(scopes, where, scorer, size, _list_candidate_columns(model))
        return scorer.score(*find_shortlist(request))

    scores = score(query)
    if ending:  # The model reads only the start of a long text, and the subject may be at either end.
        by_end = score(ending)
        if is_chat(search.text):
            scores = demote_scores(scores, by_end)
        scores = merge_scores(by_end, scores)
    return _pick_page(scores, search, exact=search.exact or len(sample) <= SMALL_SCOPE)


def _list_candidate_columns(model: str) -> tuple[Any, ...]:
    """Return the columns of a `Candidate`. Another model's vector counts as none."""
    return "pk", "terms", RawSQL(_VECTOR_SQL, [model], BinaryField()), RawSQL(_DAY_SQL, [], TextField())


def _select_candidates(scopes: Sequence[Scope], where: Filter, model: str) -> QuerySet[StoredMemory, Candidate]:
    return StoredMemory.objects.filter(in_scopes(scopes), compile_filter(where)).values_list(
        *_list_candidate_columns(model)
    )


def _read_sample(scopes: Sequence[Scope], where: Filter, model: str) -> list[Candidate]:
    """Return all the candidates of a small scope, or one more than that of a large one."""
    if len(scopes) != 1 or not is_plain(where):
        return list(_select_candidates(scopes, where, model)[: SMALL_SCOPE + 1])
    params = [model, scopes[0].project_id]
    condition = compile_to_sql(all_of(scopes[0].app_filter, where), params)
    sql = f"SELECT id, terms, {_VECTOR_SQL}, {_DAY_SQL} FROM local_row WHERE project_id = %s AND {condition} LIMIT %s"
    return fetch_rows(sql, [*params, SMALL_SCOPE + 1])


def _pick_page(scores: Scores, search: Search, *, exact: bool) -> Ranking:
    passing = scores.values >= search.threshold
    last_score, last_tiebreak = search.after or (np.inf, "")
    # The page's edges can fall among equal scores, so those are looked up too, and ordered by age.
    unseen = np.sort(scores.values[passing & (scores.values < last_score)])[-search.limit :]
    lowest = unseen[0] if len(unseen) else last_score
    positions = np.flatnonzero(passing & (scores.values >= lowest) & (scores.values <= last_score))
    position_of = dict(zip(scores.row_ids[positions].tolist(), positions.tolist(), strict=True))
    score_of = {pk: float(scores.values[position]) for pk, position in position_of.items()}
    chosen = list(position_of)
    if search.after or len(chosen) > search.limit:
        names = StoredMemory.objects.values_list("pk", "project_id", "key", "created_at")
        rows = (row for chunk in chunks(chosen) for row in names.filter(pk__in=chunk))
        ranks = [(-score_of[pk], make_tiebreak(at, f"{project_id}.{key}"), pk) for pk, project_id, key, at in rows]
        chosen = [pk for *rank, pk in sorted(ranks) if rank > [-last_score, last_tiebreak]][: search.limit]
    hits = []
    for chunk in chunks(chosen):
        sql = f"SELECT {list_columns(StoredMemory)} FROM local_row WHERE id IN ({make_placeholders(chunk)})"
        for values in fetch_rows(sql, chunk):
            row = to_model(StoredMemory, values)
            parts = Parts(*scores.parts[position_of[row.pk]].round(3).tolist())
            hits.append(Hit(to_memory(row), score_of[row.pk], parts))
    return Ranking(sorted(hits, key=get_rank_key), Count(int(passing.sum()), exact))
