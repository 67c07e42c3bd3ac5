"""Scores a scope's memories against a query, by meaning and by words. `docs/search.md` has the method."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from memadmin.backends.contract import RELEVANT, Search
from memadmin.backends.local import words
from memadmin.backends.local.embedder import Embedder, cosines
from memadmin.core.chunks import chunks

MEANING_WEIGHT = 0.7
BM25_K1, BM25_B = 1.2, 0.4
# A memory is relevant when it is this close in meaning, or has this share of the query's words, weighted by rarity.
RELEVANT_COSINE = 0.22
RELEVANT_COVERAGE = 0.6
# One word in common lifts the cosine of unrelated texts ("max pod count", "a dog called Max"), so the bar rises.
RELEVANT_COSINE_SHARING_A_WORD = 0.3


@dataclass(frozen=True)
class Scores:
    row_ids: np.ndarray
    values: np.ndarray


def score(rows: Iterable[tuple[int, str, bytes | None]], search: Search, embedder: Embedder | None) -> Scores:
    """Take each row's id, terms and vector. Only a few numbers a row are kept in memory."""
    terms = words.query_terms(search.text, typing=search.typing)
    query = embedder.embed(search.text) if embedder else None
    parts = []
    for chunk in chunks(rows, 4096):
        row_ids, indexes, vectors = zip(*chunk, strict=True)
        counts = np.array([term.count(indexes) for term in terms], np.float32)
        parts.append(
            (
                np.array(row_ids),
                counts.reshape(len(terms), len(chunk)).T,
                np.array([index.count(" ") for index in indexes]),
                np.zeros(len(chunk)) if query is None else cosines(query, vectors),
            )
        )
    if not parts:
        return Scores(np.array([], int), np.array([]))
    ids, frequencies, lengths, closeness = map(np.concatenate, zip(*parts, strict=True))
    by_words, coverage = _bm25(frequencies, lengths)
    mix = by_words if query is None else MEANING_WEIGHT * closeness + (1 - MEANING_WEIGHT) * by_words
    bar = np.where(coverage > 0, RELEVANT_COSINE_SHARING_A_WORD, RELEVANT_COSINE)
    return Scores(ids, _calibrate(mix, relevant=(closeness >= bar) | (coverage >= RELEVANT_COVERAGE)))


def _bm25(frequencies: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's BM25 as a share of the best, and how much of the query it covers."""
    found = frequencies > 0
    holders = found.sum(axis=0)
    rarity = np.log1p((len(lengths) - holders + 0.5) / (holders + 0.5))
    damping = BM25_K1 * (1 - BM25_B + BM25_B * lengths / lengths.mean())
    bm25 = (frequencies / (frequencies + damping[:, None])) @ rarity
    return bm25 / (bm25.max() or 1), found @ rarity / (rarity.sum() or 1)


def _calibrate(mix: np.ndarray, *, relevant: np.ndarray) -> np.ndarray:
    """The mix orders well but has no fixed meaning, so it is spread above or below `RELEVANT`, keeping its order."""
    mix = np.clip(mix, -0.1, 1)
    above = np.interp(mix, [-0.1, 0.15, 1], [RELEVANT, RELEVANT + 0.02, 1])
    below = np.interp(mix, [-0.1, 0.15, 1], [0, RELEVANT / 2, RELEVANT - 0.01])
    return np.where(relevant, above, below).round(6)
