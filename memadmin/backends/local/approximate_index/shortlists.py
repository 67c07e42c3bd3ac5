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
from memadmin.backends.filters import Field, Filter, all_of, any_of, required
from memadmin.backends.local.approximate_index import postgresql, quantization, sqlite
from memadmin.backends.local.models import StoredMemory
from memadmin.backends.local.scores import MEANING_WEIGHT, Candidate, Scorer, compute_rarity
from memadmin.backends.local.sql import compile_filter
from memadmin.backends.querysets import in_scopes, unindexed

# A word with more holders than this is too common to choose by, and only some of them are read.
_POSTINGS_IN_SQLITE = 40_000
_POSTINGS_IN_POSTGRESQL = 16_000  # For all of a query's words together.
_RARE = 2000  # PostgreSQL reads each holder from its table, so only words with about this many are looked up.
_ROWS_PER_QUERY = 5000  # Rows asked for in one query.
_OWNER_IDS = (Field.USER_ID, Field.SUBJECT, Field.AGENT_ID, Field.RUN_ID)

Shortlist = tuple[list[Candidate], np.ndarray]  # And each term's rarity.


@dataclass(frozen=True)
class ShortlistRequest:
    scopes: Sequence[Scope]
    where: Filter
    scorer: Scorer
    size: int
    columns: tuple[Any, ...]  # Those of a `Candidate`.

    @property
    def signs(self) -> bytes | None:
        query = self.scorer.query
        return quantization.quantize_vector(query.vector - self.scorer.centre) if query.dimensions else None

    @cached_property
    def lookups(self) -> list[list[str]]:
        """For each term and then for each unfinished one's start, its token in every project."""
        terms = self.scorer.query.terms
        words = [term.text for term in terms] + quantization.list_prefixes(term.text for term in terms if term.prefix)
        return [[quantization.hash_word(scope.project_id, word) for scope in self.scopes] for word in words]

    @cached_property
    def shares(self) -> np.ndarray:
        """For each lookup, the share of the sample that holds it, or 0 for a word's start."""
        return np.pad(self.scorer.shares(), (0, len(self.lookups) - len(self.scorer.query.terms)))


def find_in_sqlite(request: ShortlistRequest) -> Shortlist:
    """On SQLite: chooses among all the scope's rows, by the cached sketches and the text index."""
    ids, differing = sqlite.compare_signs(request.scopes, request.where, request.signs)
    holders = []
    for found in _read_text_index(request.lookups):
        places = np.searchsorted(ids, found).clip(max=len(ids) - 1)
        holders.append(places[ids[places] == found] if len(ids) else places[:0])
    return _pick_shortlist(request, ids, differing, holders, len(ids))


def find_in_postgresql(request: ShortlistRequest) -> Shortlist:
    """On PostgreSQL: chooses among the nearest rows by pgvector, and those that full-text search finds."""
    rows = StoredMemory.objects.filter(in_scopes(request.scopes), compile_filter(request.where))
    apps = (scope.app_filter for scope in request.scopes)
    where, signs, estimate = all_of(request.where, any_of(*apps)), request.signs, _estimate_rows(rows)
    population = max(estimate, _RARE)
    found = _find_by_words(request, where, _choose_index_filter(request, where, estimate), population)
    found += postgresql.find_nearest(rows, where, signs, request.size // 2) if signs else ()
    distinct = {sketch[0]: sketch for sketch in found}.values()
    ids, projects, their_signs, texts = zip(*sorted(distinct), strict=True) if found else ((), (), (), ())
    held, holders = [(project, f" {text} ") for project, text in zip(projects, texts, strict=True)], []
    for tokens in request.lookups:
        needles = {scope.project_id: f" {token} " for scope, token in zip(request.scopes, tokens, strict=True)}
        holders.append(np.flatnonzero([needles.get(project, "?") in text for project, text in held]))
    differing = quantization.count_differing_signs(quantization.stack_signs(their_signs), signs)
    best, rarities = _pick_shortlist(request, np.array(ids, np.int64), differing, holders, population)
    return best or list(rows.values_list(*request.columns)[: request.size]), rarities


def _estimate_rows(rows: QuerySet[StoredMemory]) -> int:
    [plan] = json.loads(rows.explain(format="json"))
    return plan["Plan"]["Plan Rows"]


def _choose_index_filter(request: ShortlistRequest, where: Filter, estimate: int) -> Filter:
    """Only the people, agents and runs that it names, if they say most of it. An app's long list is slow to read."""
    named = all_of(*(each for each in required(where) if each.field in _OWNER_IDS))
    rows = StoredMemory.objects.filter(
        compile_filter(named), project_id__in=[scope.project_id for scope in request.scopes]
    )
    return named if estimate > _RARE and _estimate_rows(rows) < 2 * estimate else where


def _find_by_words(
    request: ShortlistRequest, where: Filter, lead: Filter, population: int
) -> list[postgresql.SketchRow]:
    """Sketches that have one of the query's rare words, or all its words, or the start of an unfinished one."""
    count = len(request.scorer.query.terms)
    words, starts = request.lookups[:count], request.lookups[count:]
    rare = [[tokens] for tokens, share in zip(words, request.shares, strict=False) if share * population <= _RARE]
    alone = [[tokens] for tokens in starts] + ([words] if words and words not in rare else [])
    most = _POSTINGS_IN_POSTGRESQL // max(len(rare) + len(alone), 4)
    # One query for all the rare words reads the owners' long lists once.
    found = postgresql.find_by_tokens(rare, where, lead, most * len(rare)) if rare else []
    if len(rare) > 1 and len(found) == most * len(rare):  # One is commoner than the sample said, and hides the others.
        found, alone = [], alone + rare
    return [
        *found,
        *(sketch for lookups in alone for sketch in postgresql.find_by_tokens([lookups], where, lead, most)),
    ]


def _pick_shortlist(
    request: ShortlistRequest, ids: np.ndarray, differing: np.ndarray, holders: list[np.ndarray], population: int
) -> Shortlist:
    """Estimates each sketch's score, from how many of its signs differ and from each lookup's places among `ids`."""
    estimates = np.cos(np.linspace(0, np.pi, quantization.SIGN_BITS + 1, dtype=np.float32))[differing] * MEANING_WEIGHT
    # The sample shows how common a word is whose holders were not all read.
    rarities = compute_rarity(np.maximum([*map(len, holders)], request.shares * population), population)
    in_use = sum(weight for places, weight in zip(holders, rarities, strict=True) if len(places))
    for places, weight in zip(holders, rarities, strict=True):
        estimates[places] += (1 - MEANING_WEIGHT) * weight / (in_use or 1)
    # Sketches know only owners, and cached ones nothing of deletes. SQL decides, and more are tried if too few pass.
    rows = StoredMemory.objects.filter(unindexed(in_scopes(request.scopes) & compile_filter(request.where)))
    passed: dict[int, Candidate] = {}
    for some in _iter_best_first(estimates, request.size):
        passed |= {row[0]: row for row in rows.filter(sketch__in=ids[some].tolist()).values_list(*request.columns)}
        if len(passed) >= request.size * 0.8:
            break
    return list(passed.values()), rarities[: len(request.scorer.query.terms)]


def _iter_best_first(estimates: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Places, in groups that grow. The first is usually enough, so it is found without sorting them all."""
    first = (
        np.argpartition(-estimates, size)[:size] if size < min(len(estimates), _ROWS_PER_QUERY) else np.zeros(0, int)
    )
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
    return [np.fromstring(found or "", np.int64, sep=",")[::-1] for found in lists]
