"""Finds the rows of a large scope that are worth scoring, and how rare each of the query's words is there."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import QuerySet

from memadmin.backends.contract import Scope
from memadmin.backends.filters import Field, Filter, all_of, any_of, iter_required_conditions
from memadmin.backends.local.approximate_index import postgresql, quantization, sqlite
from memadmin.backends.local.approximate_index.postgresql import SketchRow
from memadmin.backends.local.models import StoredMemory
from memadmin.backends.local.scores import MEANING_WEIGHT, Candidate, Scorer, compute_rarity
from memadmin.backends.local.sql import compile_filter
from memadmin.backends.querysets import hide_from_planner, in_scopes

# A posting is one sketch that has a word. A word with more than this is too common to choose by, and is read in part.
_POSTINGS_IN_SQLITE = 40_000
_POSTINGS_IN_POSTGRESQL = 16_000  # For all of a query's words together.
_RARE = 2000  # PostgreSQL reads each posting from its table, so only words with about this many are looked up.
_ROWS_PER_QUERY = 5000
_OWNER_IDS = (Field.USER_ID, Field.SUBJECT, Field.AGENT_ID, Field.RUN_ID)

Shortlist = tuple[list[Candidate], np.ndarray]  # The rows, and each term's rarity.


@dataclass(frozen=True)
class ShortlistRequest:
    scopes: Sequence[Scope]
    where: Filter
    scorer: Scorer
    size: int
    columns: tuple[Any, ...]  # Those of a `Candidate`.

    @cached_property
    def signs(self) -> bytes | None:
        query = self.scorer.query
        return quantization.quantize_vector(query.vector - self.scorer.centre) if query.dimensions else None

    @cached_property
    def lookups(self) -> list[list[str]]:
        """The tokens to look up, one for each project: first for each term, then for each unfinished term's prefix."""
        terms = self.scorer.query.terms
        words = [term.text for term in terms] + quantization.list_prefixes(term.text for term in terms if term.prefix)
        return [[quantization.hash_word(scope.project_id, word) for scope in self.scopes] for word in words]

    @cached_property
    def shares(self) -> np.ndarray:
        """For each lookup, the share of the sample that has it, or 0 for a prefix."""
        return np.pad(self.scorer.measure_term_shares(), (0, len(self.lookups) - len(self.scorer.query.terms)))


def find_in_sqlite(request: ShortlistRequest) -> Shortlist:
    """Choose among all the scope's rows, by the cached sketches and the text index."""
    ids, differing = sqlite.compare_signs(request.scopes, request.where, request.signs)
    postings = []
    for sketch_ids in _read_text_index(request.lookups):
        positions = np.searchsorted(ids, sketch_ids).clip(max=len(ids) - 1)
        postings.append(positions[ids[positions] == sketch_ids] if len(ids) else positions[:0])
    return _pick_shortlist(request, ids, differing, postings, len(ids))


def find_in_postgresql(request: ShortlistRequest) -> Shortlist:
    """Choose among the nearest rows by pgvector, and those that full-text search finds."""
    rows = StoredMemory.objects.filter(in_scopes(request.scopes), compile_filter(request.where))
    where = all_of(request.where, any_of(*(scope.app_filter for scope in request.scopes)))
    estimate = _estimate_rows(rows)
    population = max(estimate, _RARE)
    found = _find_by_words(request, where, _choose_hint(request, where, estimate), population)
    if request.signs:
        found += postgresql.find_nearest(rows, where, request.signs, request.size // 2)
    distinct = {sketch[0]: sketch for sketch in found}.values()
    ids, projects, signs, texts = zip(*sorted(distinct), strict=True) if found else ((), (), (), ())
    padded = [(project, f" {text} ") for project, text in zip(projects, texts, strict=True)]
    postings = []
    for tokens in request.lookups:
        needles = {scope.project_id: f" {token} " for scope, token in zip(request.scopes, tokens, strict=True)}
        postings.append(np.flatnonzero([needles.get(project, "?") in text for project, text in padded]))
    differing = quantization.count_differing_signs(quantization.stack_signs(signs), request.signs)
    best, rarities = _pick_shortlist(request, np.array(ids, np.int64), differing, postings, population)
    return best or list(rows.values_list(*request.columns)[: request.size]), rarities


def _estimate_rows(rows: QuerySet[StoredMemory]) -> int:
    [plan] = json.loads(rows.explain(format="json"))
    return plan["Plan"]["Plan Rows"]


def _choose_hint(request: ShortlistRequest, where: Filter, estimate: int) -> Filter:
    """Return only the filter's people, agents and runs, if they do most of the narrowing. An app is slow to look up."""
    owners = all_of(*(condition for condition in iter_required_conditions(where) if condition.field in _OWNER_IDS))
    project_ids = [scope.project_id for scope in request.scopes]
    rows = StoredMemory.objects.filter(compile_filter(owners), project_id__in=project_ids)
    return owners if estimate > _RARE and _estimate_rows(rows) < 2 * estimate else where


def _find_by_words(request: ShortlistRequest, where: Filter, hint: Filter, population: int) -> list[SketchRow]:
    """Return the sketches that have one of the query's rare words, all its words, or an unfinished word's prefix."""
    count = len(request.scorer.query.terms)
    words = request.lookups[:count]
    rare = [[tokens] for tokens, share in zip(words, request.shares, strict=False) if share * population <= _RARE]
    separate = [[tokens] for tokens in request.lookups[count:]]
    if words and words not in rare:
        separate.append(words)
    limit = _POSTINGS_IN_POSTGRESQL // max(len(rare) + len(separate), 4)
    # One query for all the rare words reads the owners' long lists only once.
    found = postgresql.find_by_tokens(rare, where, hint, limit * len(rare)) if rare else []
    if len(rare) > 1 and len(found) == limit * len(rare):  # One is commoner than the sample said, and hides the others.
        found = []
        separate += rare
    for lookups in separate:
        found += postgresql.find_by_tokens([lookups], where, hint, limit)
    return found


def _pick_shortlist(
    request: ShortlistRequest, ids: np.ndarray, differing: np.ndarray, postings: list[np.ndarray], population: int
) -> Shortlist:
    """Pick the best rows by estimate. `postings` has, for each lookup, the positions in `ids` that it found."""
    estimates = np.cos(np.linspace(0, np.pi, quantization.SIGN_BITS + 1, dtype=np.float32))[differing] * MEANING_WEIGHT
    # The sample shows how common a word is whose postings were not all read.
    rarities = compute_rarity(np.maximum([*map(len, postings)], request.shares * population), population)
    total_weight = sum(weight for positions, weight in zip(postings, rarities, strict=True) if len(positions))
    for positions, weight in zip(postings, rarities, strict=True):
        estimates[positions] += (1 - MEANING_WEIGHT) * weight / (total_weight or 1)
    # A sketch records only owners, and a cached one may be deleted. So SQL decides, and more are tried if few pass.
    rows = StoredMemory.objects.filter(hide_from_planner(in_scopes(request.scopes) & compile_filter(request.where)))
    matches: dict[int, Candidate] = {}
    for group in _iter_best_first(estimates, request.size):
        matches |= {row[0]: row for row in rows.filter(sketch__in=ids[group].tolist()).values_list(*request.columns)}
        if len(matches) >= request.size * 0.8:
            break
    return list(matches.values()), rarities[: len(request.scorer.query.terms)]


def _iter_best_first(estimates: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield positions in groups that grow. The first is usually enough, so it is found without a full sort."""
    is_small_part = size < min(len(estimates), _ROWS_PER_QUERY)
    first = np.argpartition(-estimates, size)[:size] if is_small_part else np.zeros(0, int)
    yield first
    ranked = np.argsort(-estimates)
    rest = ranked[~np.isin(ranked, first)]
    while len(rest):
        size = min(3 * size, _ROWS_PER_QUERY)
        yield rest[:size]
        rest = rest[size:]


def _read_text_index(lookups: list[list[str]]) -> list[np.ndarray]:
    if not lookups:
        return []
    newest = f"SELECT rowid FROM local_tokens(%s) ORDER BY rowid DESC LIMIT {_POSTINGS_IN_SQLITE}"
    with connection.cursor() as cursor:
        columns = ", ".join([f"(SELECT group_concat(rowid) FROM ({newest}))"] * len(lookups))
        lists = cursor.execute(f"SELECT {columns}", [" OR ".join(tokens) for tokens in lookups]).fetchone()
    return [np.fromstring(ids or "", np.int64, sep=",")[::-1] for ids in lists]
