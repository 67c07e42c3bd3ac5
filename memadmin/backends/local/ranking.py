"""Scores a scope's memories against a query, by meaning and by words. `docs/search.md` has the method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from memadmin.backends.contract import RELEVANT, Parts, Search
from memadmin.backends.local import words
from memadmin.backends.local.embedder import Embedder, unpack
from memadmin.core.chunks import chunks

MEANING_WEIGHT = 0.65
BM25_K1, BM25_B = 1.2, 0.4
CONTEXT_WEIGHT = 0.3
_CENTRE_DAMPING = 10  # A few memories say little about what is usual in their scope.
# A memory is relevant when it is this close in meaning, or has this share of the query's words, weighted by rarity.
RELEVANT_COSINE = 0.22
RELEVANT_COVERAGE = 0.6
# One word in common lifts the cosine of unrelated texts ("max pod count", "a dog called Max"), so the bar rises.
RELEVANT_COSINE_SHARING_A_WORD = 0.3

Candidate = tuple[int, str, bytes | None, str]  # A row's id, terms and vector, and whose day it is from.


@dataclass(frozen=True)
class Scores:
    row_ids: np.ndarray
    values: np.ndarray
    parts: np.ndarray  # A row for each score, and a column for each field of `Parts`.

    def parts_of(self, place: int) -> Parts:
        return Parts(*self.parts[place].round(3).tolist())


def rarity(holders: np.ndarray, population: int) -> np.ndarray:
    return np.log1p((np.maximum(population - holders, 0) + 0.5) / (holders + 0.5))


class Scorer:
    def __init__(self, search: Search, embedder: Embedder | None, sample: Sequence[Candidate]) -> None:
        """`sample` is the whole of a small scope, or the first rows of a large one."""
        self.terms = words.query_terms(search.text, typing=search.typing)
        self.query = embedder.embed(search.text) if embedder else None
        self._sample = sample
        if self.query is not None:
            self._sample_vectors = unpack([row[2] for row in sample], len(self.query))
            # What all of a scope's memories have in common, such as the person's name, tells none of them apart.
            self.centre = self._sample_vectors.sum(axis=0) / (len(sample) + _CENTRE_DAMPING)

    def shares(self) -> np.ndarray:
        """For each term, the share of the sample that has it."""
        return (self._frequencies([row[1] for row in self._sample]) > 0).mean(axis=0)

    def score(self, rows: Iterable[Candidate], rarities: np.ndarray | None = None) -> Scores:
        """Only a few numbers a row are kept in memory. Without `rarities`, the rows are the whole scope."""
        measured = [self._measure(chunk) for chunk in ([self._sample] if rows is self._sample else chunks(rows, 4096))]
        if not measured:
            return Scores(np.array([], int), np.array([]), np.zeros((0, 3)))
        ids, days, frequencies, lengths, closeness, meaning = map(np.concatenate, zip(*measured, strict=True))
        found = frequencies > 0
        rarities = rarity(found.sum(axis=0), len(ids)) if rarities is None else rarities
        usual = lengths.mean() if rows is self._sample else np.mean([row[1].count(" ") for row in self._sample])
        bm25 = (frequencies / (frequencies + BM25_K1 * (1 - BM25_B + BM25_B * lengths / usual)[:, None])) @ rarities
        coverage = found @ rarities / (rarities.sum() or 1)
        by_words = (bm25 / (bm25.max() or 1) + coverage) / 2
        weight = 0 if self.query is None else MEANING_WEIGHT
        own, plain = (weight * cosine + (1 - weight) * by_words for cosine in (meaning, closeness))
        context = _best_of_each(days, own)
        mix = (own + CONTEXT_WEIGHT * context) / (1 + CONTEXT_WEIGHT)
        bar = np.where(coverage > 0, RELEVANT_COSINE_SHARING_A_WORD, RELEVANT_COSINE)
        # The mix orders well, but depends on the scope. Plain measures decide on which side of `RELEVANT` it falls.
        above = np.interp(mix, [-0.5, 0.1, 1], [RELEVANT, RELEVANT + 0.02, 1])
        below = np.interp(plain, [-0.1, 0.15, 1], [0, RELEVANT / 2, RELEVANT - 0.01])
        values = np.where((closeness >= bar) | (coverage >= RELEVANT_COVERAGE), above, below).round(6)
        return Scores(ids, values, np.column_stack([meaning, by_words, context]))

    def _measure(self, chunk: Sequence[Candidate]) -> tuple[np.ndarray, ...]:
        row_ids, indexes, packed, days = zip(*chunk, strict=True)
        closeness = meaning = np.zeros(len(chunk))
        if self.query is not None:
            vectors = self._sample_vectors if chunk is self._sample else unpack(packed, len(self.query))
            apart = self.query - self.centre
            closeness, usualness = vectors @ self.query, vectors @ self.centre
            # The cosine of (vector - centre) with (query - centre), multiplied out to spare a copy of the vectors.
            spans = np.sqrt(1 - 2 * usualness + self.centre @ self.centre) * np.linalg.norm(apart)
            meaning = np.where([*map(bool, packed)], (closeness - usualness - self.centre @ apart) / spans, 0)
        lengths = np.array([index.count(" ") for index in indexes])
        return np.array(row_ids), np.array([*map(hash, days)]), self._frequencies(indexes), lengths, closeness, meaning

    def _frequencies(self, indexes: Sequence[str]) -> np.ndarray:
        counts = np.array([term.count(indexes) for term in self.terms], np.float32)
        return counts.reshape(len(self.terms), len(indexes)).T


def _best_of_each(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the best in its group: an answer often stands beside the memory that matches the question."""
    _, members = np.unique(groups, return_inverse=True)
    best = np.full(members.max() + 1, -np.inf)
    np.maximum.at(best, members, values)
    return best[members]
