"""Finds the rows of a large scope that are worth scoring, and how rare each of the query's words is there."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from django.db import connection
from django.db.models import BooleanField, ExpressionWrapper

from memadmin.backends.contract import Scope
from memadmin.backends.filters import Field, Filter, all_of, any_of, equals
from memadmin.backends.local import sketch_cache, sketch_index, sketches
from memadmin.backends.local.models import Row
from memadmin.backends.local.ranking import MEANING_WEIGHT, Scorer, rarity
from memadmin.backends.local.sql import compile_filter, in_scopes
from memadmin.core.chunks import chunks

# A word with more holders than this is too common to choose by, and only some of them are read.
_HOLDERS_IN_SQLITE = 40_000
_HOLDERS_IN_POSTGRESQL = 16_000  # For all of a query's words together.
_RARE = 2000  # PostgreSQL reads each holder from its table, so only words with about this many are looked up.

Shortlist = tuple[list[int], np.ndarray]  # Row ids, and each term's rarity.


@dataclass(frozen=True)
class Request:
    scopes: Sequence[Scope]
    where: Filter
    scorer: Scorer
    size: int

    @property
    def signs(self) -> bytes | None:
        query = self.scorer.query
        return sketches.signs(query.vector - self.scorer.centre) if query.dimensions else None

    @cached_property
    def lookups(self) -> list[list[str]]:
        """For each term and then for each unfinished one's start, its token in every project."""
        terms = self.scorer.query.terms
        words = [term.text for term in terms] + sketches.starts(term.text for term in terms if term.prefix)
        return [[sketches.token(scope.project_id, word) for scope in self.scopes] for word in words]

    @cached_property
    def shares(self) -> np.ndarray:
        """For each lookup, the share of the sample that holds it, or 0 for a word's start."""
        return np.pad(self.scorer.shares(), (0, len(self.lookups) - len(self.scorer.query.terms)))


def in_memory(request: Request) -> Shortlist:
    """On SQLite: chooses among all the scope's rows, by the cached sketches and the text index."""
    ids, differing = sketch_cache.compare(request.scopes, request.where, request.signs)
    holders = []
    for found in _read_text_index(request.lookups):
        places = np.searchsorted(ids, found).clip(max=len(ids) - 1)
        holders.append(places[ids[places] == found] if len(ids) else places[:0])
    return _best(request, ids, differing, holders, len(ids))


def in_postgresql(request: Request) -> Shortlist:
    """On PostgreSQL: chooses among the nearest rows by pgvector, and those that full-text search finds."""
    rows = Row.objects.filter(in_scopes(request.scopes), compile_filter(request.where))
    [plan] = json.loads(rows.explain(format="json"))
    population = max(plan["Plan"]["Plan Rows"], _RARE)
    lookups, signs = request.lookups, request.signs
    found = _holding(request, population)
    found.update(sketch_index.nearest(rows, signs, request.size // 2) if signs else ())
    ids, their_signs, texts = zip(*sorted(found), strict=True) if found else ((), (), ())
    sought = {token for tokens in lookups for token in tokens}
    held = [sought.intersection(text.split()) for text in texts]
    holders = [np.flatnonzero([not each.isdisjoint(tokens) for each in held]) for tokens in lookups]
    differing = sketches.differing(sketches.columns(their_signs), signs)
    best, rarities = _best(request, np.array(ids, np.int64), differing, holders, population)
    return best or list(rows.values_list("pk", flat=True)[: request.size]), rarities


def _holding(request: Request, population: int) -> set[sketch_index.Found]:
    """Sketches that have one of the query's rare words, or all its words, or the start of an unfinished one."""
    apps = (all_of() if scope.apps is None else equals(Field.APP_ID, *scope.apps) for scope in request.scopes)
    where, count = all_of(request.where, any_of(*apps)), len(request.scorer.query.terms)
    words, starts = request.lookups[:count], request.lookups[count:]
    rare = [[tokens] for tokens, share in zip(words, request.shares, strict=False) if share * population <= _RARE]
    alone = [[tokens] for tokens in starts] + ([words] if words and words not in rare else [])
    most = _HOLDERS_IN_POSTGRESQL // max(len(rare) + len(alone), 4)
    # One query for all the rare words reads the owners' long lists once.
    found = sketch_index.holding(rare, where, most * len(rare)) if rare else []
    if len(rare) > 1 and len(found) == most * len(rare):  # One is commoner than the sample said, and hides the others.
        found, alone = [], alone + rare
    return {*found, *(sketch for lookups in alone for sketch in sketch_index.holding([lookups], where, most))}


def _best(
    request: Request, ids: np.ndarray, differing: np.ndarray, holders: list[np.ndarray], population: int
) -> Shortlist:
    """Estimates each sketch's score, from how many of its signs differ and from each lookup's places among `ids`."""
    estimates = np.cos(np.linspace(0, np.pi, sketches.SIGN_BITS + 1, dtype=np.float32))[differing] * MEANING_WEIGHT
    # The sample shows how common a word is whose holders were not all read.
    rarities = rarity(np.maximum([*map(len, holders)], request.shares * population), population)
    in_use = sum(weight for places, weight in zip(holders, rarities, strict=True) if len(places))
    for places, weight in zip(holders, rarities, strict=True):
        estimates[places] += (1 - MEANING_WEIGHT) * weight / (in_use or 1)
    # Sketches know only owners, and cached ones nothing of deletes. SQL decides, and more are tried if too few pass.
    passed: list[int] = []
    tried, reach = 0, request.size
    while len(passed) < request.size * 0.8 and tried < len(ids):
        reach = min(reach, len(ids))
        best = np.argpartition(-estimates, reach - 1)[:reach] if not tried else np.argsort(-estimates)[tried:reach]
        for chunk in chunks(ids[best].tolist(), 5000):
            passed += _passing(request, chunk)
        tried, reach = reach, reach * 4
    return list(dict.fromkeys(passed)), rarities[: len(request.scorer.query.terms)]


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
