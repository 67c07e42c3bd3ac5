"""Finds the rows of a large scope that are worth scoring, and how rare each of the query's words is there."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from django.db import connection
from django.db.models import BooleanField, ExpressionWrapper, F, FloatField, Func, QuerySet, Value

from memadmin.backends.contract import Scope
from memadmin.backends.filters import Filter
from memadmin.backends.local import sketch_cache, sketches
from memadmin.backends.local.models import Row
from memadmin.backends.local.ranking import MEANING_WEIGHT, Scorer, rarity
from memadmin.backends.local.sql import compile_filter, in_scopes
from memadmin.core.chunks import chunks

# A word with more holders than this is too common to choose by, and only some of them are read.
_HOLDERS_IN_SQLITE = 40_000
_HOLDERS_IN_POSTGRESQL = 500
_MOST_NEIGHBOURS = 1000  # pgvector's limit for `ef_search`.

Shortlist = tuple[list[int], np.ndarray]  # Row ids, and each term's rarity.


@dataclass(frozen=True)
class Request:
    scopes: Sequence[Scope]
    where: Filter
    scorer: Scorer
    size: int

    @property
    def signs(self) -> bytes | None:
        return None if self.scorer.query is None else sketches.signs(self.scorer.query - self.scorer.centre)

    @property
    def lookups(self) -> list[list[str]]:
        """For each term and then for each unfinished one's start, its token in every project."""
        terms = self.scorer.terms
        words = [term.text for term in terms] + sketches.starts(term.text for term in terms if term.prefix)
        return [[sketches.token(scope.project_id, word) for scope in self.scopes] for word in words]

    def rarities(self, holders: Sequence[int], population: int) -> np.ndarray:
        """For each lookup. The sample shows how common a word is whose holders were not all read."""
        shares = self.scorer.shares()
        return rarity(np.maximum(holders, np.pad(shares, (0, len(holders) - len(shares))) * population), population)


def in_memory(request: Request) -> Shortlist:
    """On SQLite: estimates every row's score from the cached sketches and the text index, and takes the best."""
    ids, differing = sketch_cache.compare(request.scopes, request.where, request.signs)
    estimates = np.cos(np.linspace(0, np.pi, sketches.SIGN_BITS + 1, dtype=np.float32))[differing] * MEANING_WEIGHT
    holders = []
    for found in _read_text_index(request.lookups):
        places = np.searchsorted(ids, found).clip(max=len(ids) - 1)
        holders.append(places[ids[places] == found] if len(ids) else places[:0])
    rarities = request.rarities([len(places) for places in holders], len(ids))
    in_use = sum(weight for places, weight in zip(holders, rarities, strict=True) if len(places))
    for places, weight in zip(holders, rarities, strict=True):
        estimates[places] += (1 - MEANING_WEIGHT) * weight / (in_use or 1)
    # The cache knows only owners, and nothing of recent deletes. SQL decides, and more are tried if too few pass.
    passed: list[int] = []
    tried, reach = 0, request.size
    while len(passed) < request.size * 0.8 and tried < len(ids):
        reach = min(reach, len(ids))
        best = np.argpartition(-estimates, reach - 1)[:reach] if not tried else np.argsort(-estimates)[tried:reach]
        for chunk in chunks(ids[best].tolist(), 5000):
            passed += _passing(request, chunk)
        tried, reach = reach, reach * 4
    return list(dict.fromkeys(passed)), rarities[: len(request.scorer.terms)]


def _read_text_index(lookups: list[list[str]]) -> list[np.ndarray]:
    if not lookups:
        return []
    newest = f"SELECT rowid FROM local_tokens(%s) ORDER BY rowid DESC LIMIT {_HOLDERS_IN_SQLITE}"
    with connection.cursor() as cursor:
        columns = ", ".join([f"(SELECT group_concat(rowid) FROM ({newest}))"] * len(lookups))
        lists = cursor.execute(f"SELECT {columns}", [" OR ".join(tokens) for tokens in lookups]).fetchone()
    return [np.fromstring(found or "", np.int64, sep=",")[::-1] for found in lists]


def _passing(request: Request, sketch_ids: list[int]) -> list[int]:
    # The conditions are selected and not filtered by, which would tempt SQLite to start from their indexes.
    passes = ExpressionWrapper(in_scopes(request.scopes) & compile_filter(request.where), BooleanField())
    return [pk for pk, passed in Row.objects.filter(sketch__in=sketch_ids).values_list("pk", passes) if passed]


class _HasTokens(Func):
    """Spelled as in the index `sketch_by_tokens`."""

    template = "(array_to_tsvector(string_to_array(%(expressions)s::tsquery)"
    arg_joiner = ", ' ')) @@ "
    output_field = BooleanField()


class _Distance(Func):
    """Spelled as in the index `sketch_by_signs`."""

    template = f"(('x' || encode(%(expressions)s::bit({sketches.SIGN_BITS}))"
    arg_joiner = f", 'hex'))::bit({sketches.SIGN_BITS}) <~> "
    output_field = FloatField()


def in_postgresql(request: Request) -> Shortlist:
    """On PostgreSQL: the nearest rows by pgvector, and those with the rarest words by full-text search."""
    rows = Row.objects.filter(in_scopes(request.scopes), compile_filter(request.where))
    queries = [f"({' | '.join(tokens)})" for tokens in request.lookups]
    holders = [_holding(rows, query) for query in queries]
    [plan] = json.loads(rows.explain(format="json"))
    population = max(plan["Plan"]["Plan Rows"], 4 * _HOLDERS_IN_POSTGRESQL)
    rarities = request.rarities([len(found) for found in holders], population)
    weights: Counter[int] = Counter()
    for found, weight in zip(holders, rarities, strict=True):
        weights.update(dict.fromkeys(found, weight))
    if len(whole := queries[: len(request.scorer.terms)]) > 1:
        weights.update(dict.fromkeys(_holding(rows, " & ".join(whole)), rarities.sum()))
    by_meaning = _nearest(rows, request.signs, request.size) if request.signs else []
    by_words = [pk for pk, _ in weights.most_common(request.size // 2 if by_meaning else request.size)]
    return list({*by_meaning, *by_words} or rows.values_list("pk", flat=True)[: request.size]), rarities[: len(whole)]


def _holding(rows: QuerySet[Row], query: str) -> list[int]:
    found = rows.filter(_HasTokens(F("sketch__tokens"), Value(query)), sketch__isnull=False)
    return list(found.values_list("pk", flat=True)[:_HOLDERS_IN_POSTGRESQL])


def _nearest(rows: QuerySet[Row], signs: bytes, size: int) -> list[int]:
    distance = _Distance(F("sketch__signs"), Value(f"x{signs.hex()}"))
    ids = rows.filter(sketch__isnull=False).values_list("pk", flat=True)
    with connection.cursor() as cursor:
        cursor.execute(f"SET hnsw.ef_search = {min(size, _MOST_NEIGHBOURS)}; SET hnsw.iterative_scan = relaxed_order")
    near = list(ids.order_by(distance)[:size])
    # The index gives up on a scope that is a small part of the table. Adding 0 makes it an exact scan of that scope.
    return near if len(near) == size else list(ids.order_by(distance + 0.0)[:size])
