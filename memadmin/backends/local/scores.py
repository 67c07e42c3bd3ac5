"""Scores a scope's memories against a query, by meaning and by words. `docs/search.md` has the method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex

from memadmin.backends import words
from memadmin.backends.contract import RELEVANT_SCORE, Search
from memadmin.backends.embedder import Embedder, unpack_vectors
from memadmin.core import limits
from memadmin.core.db.chunks import chunks

MEANING_WEIGHT = 0.65
BM25_K1 = 1.2
BM25_B = 0.4
CONTEXT_WEIGHT = 0.3
# A long query's end is its last sentences. What leads up to them counts for less, and only by its meaning.
_BACKGROUND_LENGTH = 1000
_BACKGROUND_WEIGHT = 0.5
_RUNNER_UP = 0.9  # How far above `RELEVANT_SCORE` the start of a chat may score, as a share of how far its end does.
_CENTRE_DAMPING = 10  # A few memories say little about what is usual in their scope.
# A memory is relevant when it is this close in meaning, or has this share of the query's words, weighted by rarity.
RELEVANT_COSINE = 0.22
RELEVANT_COVERAGE = 0.6
# One word in common lifts the cosine of unrelated texts ("max pod count", "a dog called Max"), so the bar rises.
RELEVANT_COSINE_SHARING_A_WORD = 0.3

Candidate = tuple[int, str, bytes | None, str]  # A row's id, terms and vector, and its day joined to its person.
ArrayPair = tuple[np.ndarray, np.ndarray]
_BREAK = regex.compile(r"\n|\p{Sentence_Terminal}\s|[。！？]")
_FEWEST_WORDS = 4  # "Any ideas?" asks nothing without the sentence before it.
_QUESTION = regex.compile(r"[^\p{Sentence_Terminal}\n]+[?？؟]")
# "Can you help me with that?" only points back to what came before it.
_COURTESIES = frozenset(words.list_stems("advice help ideas please recommend suggest suggestions think thoughts tips"))
_LONGEST_MESSAGE = 2000  # Characters.


class _CandidateArrays(NamedTuple):
    """Each array has a row for each candidate."""

    ids: np.ndarray
    days: np.ndarray
    frequencies: np.ndarray  # Of each term.
    lengths: np.ndarray
    vectors: np.ndarray


@dataclass(frozen=True)
class Scores:
    row_ids: np.ndarray
    values: np.ndarray
    parts: np.ndarray  # A row for each score, and a column for each field of `Parts`.


def merge_scores(first: Scores, second: Scores) -> Scores:
    """Return each row with the better of its scores."""
    row_ids = np.concatenate([first.row_ids, second.row_ids])
    values = np.concatenate([first.values, second.values])
    best_first = np.argsort(-values, kind="stable")
    kept = best_first[np.unique(row_ids[best_first], return_index=True)[1]]
    return Scores(row_ids[kept], values[kept], np.concatenate([first.parts, second.parts])[kept])


def demote_scores(scores: Scores, leaders: Scores) -> Scores:
    """Scale the relevant scores down to below the best of `leaders`, if that is relevant. They stay relevant."""
    room = _RUNNER_UP * (leaders.values.max(initial=0) - RELEVANT_SCORE)
    height = scores.values.max(initial=0) - RELEVANT_SCORE
    if not 0 < room < height:
        return scores
    scaled = RELEVANT_SCORE + (scores.values - RELEVANT_SCORE) * room / height
    return replace(scores, values=np.minimum(scores.values, scaled).round(6))


def compute_rarity(occurrences: np.ndarray, population: int) -> np.ndarray:
    return np.log1p((np.maximum(population - occurrences, 0) + 0.5) / (occurrences + 0.5))


class EncodedQuery:
    """A query's terms and vector. The model makes the vector while the caller reads the scope and counts words."""

    def __init__(self, search: Search, embedder: Embedder | None, *, by_end: bool = False) -> None:
        texts = [search.text]
        if by_end:
            texts = [find_last_sentences(search.text), search.text.rstrip()[-_BACKGROUND_LENGTH:]]
        self._vectors = [embedder.embed_in_background(text) for text in texts] if embedder else []
        self.dimensions = embedder.dimensions if embedder else 0
        self.terms = words.parse_query(texts[0], typing=search.typing)

    @cached_property
    def vector(self) -> np.ndarray:
        """The query's unit vector, which is empty if there is no model."""
        if not self._vectors:
            return np.zeros(0, np.float32)
        question, *background = (vector.result() for vector in self._vectors)
        if not background:
            return question
        mixed = question + _BACKGROUND_WEIGHT * background[0]
        return mixed / np.linalg.norm(mixed)


class Scorer:
    def __init__(self, query: EncodedQuery, sample: Sequence[Candidate]) -> None:
        """`sample` is the whole of a small scope, or the first rows of a large one."""
        self.query = query
        self._sample = self._read_arrays(sample)
        # What all of a scope's memories have in common, such as the person's name, tells none of them apart.
        self.centre = self._sample.vectors.sum(axis=0) / (len(sample) + _CENTRE_DAMPING)

    def measure_term_shares(self) -> np.ndarray:
        """Return, for each term, the share of the sample that has it."""
        return (self._sample.frequencies > 0).mean(axis=0)

    def score_sample(self) -> Scores:
        ids, days, frequencies, lengths, vectors = self._sample
        by_words, coverage = self._score_words(frequencies, lengths, None)
        return self._combine(ids, days, by_words, coverage, *self._measure_cosines(vectors))

    def score(self, rows: Iterable[Candidate], rarities: np.ndarray | None = None) -> Scores:
        """Score rows, keeping only a few numbers of each in memory. Without `rarities`, they are the whole scope."""
        measured = []
        for chunk in chunks(rows, 4096):
            *kept, vectors = self._read_arrays(chunk)
            measured.append((*kept, *self._measure_cosines(vectors)))
        if not measured:
            return Scores(np.array([], int), np.array([]), np.zeros((0, 3)))
        ids, days, frequencies, lengths, closeness, meaning = map(np.concatenate, zip(*measured, strict=True))
        return self._combine(ids, days, *self._score_words(frequencies, lengths, rarities), closeness, meaning)

    def _read_arrays(self, rows: Sequence[Candidate]) -> _CandidateArrays:
        row_ids, index_texts, packed, days = zip(*rows, strict=True)
        counts = np.array([term.count(index_texts) for term in self.query.terms], np.float32)
        dimensions = self.query.dimensions
        return _CandidateArrays(
            ids=np.array(row_ids),
            days=np.array([*map(hash, days)]),
            frequencies=counts.reshape(len(self.query.terms), len(rows)).T,
            lengths=np.array([text.count(" ") for text in index_texts]),
            vectors=unpack_vectors(packed, dimensions) if dimensions else np.zeros((len(rows), 0), np.float32),
        )

    def _score_words(self, frequencies: np.ndarray, lengths: np.ndarray, rarities: np.ndarray | None) -> ArrayPair:
        """Return each row's score by words, and the share of the query's words that it has."""
        found = frequencies > 0
        rarities = compute_rarity(found.sum(axis=0), len(found)) if rarities is None else rarities
        length_norm = 1 - BM25_B + BM25_B * lengths / self._sample.lengths.mean()
        bm25 = (frequencies / (frequencies + BM25_K1 * length_norm[:, None])) @ rarities
        coverage = found @ rarities / (rarities.sum() or 1)
        return (bm25 / (bm25.max() or 1) + coverage) / 2, coverage

    def _measure_cosines(self, vectors: np.ndarray) -> ArrayPair:
        """Return each vector's cosine with the query's: as they are, and with the centre subtracted from both."""
        along_centre = vectors @ self.centre
        closeness = vectors @ self.query.vector
        centred_query = self.query.vector - self.centre
        # The cosine of (vector - centre) with (query - centre), multiplied out to spare a copy of the vectors.
        norms = np.sqrt(1 - 2 * along_centre + self.centre @ self.centre) * (np.linalg.norm(centred_query) or 1)
        meaning = (closeness - along_centre - self.centre @ centred_query) / norms
        meaning[~vectors.any(axis=1)] = 0  # These rows have no vector.
        return closeness, meaning

    def _combine(self, ids: np.ndarray, days: np.ndarray, *measures: np.ndarray) -> Scores:
        by_words, coverage, closeness, meaning = measures
        weight = MEANING_WEIGHT if self.query.dimensions else 0
        own, plain = (weight * cosine + (1 - weight) * by_words for cosine in (meaning, closeness))
        # The context is the best score of the same day: an answer often lies beside the memory that matches a question.
        _, day_numbers = np.unique(days, return_inverse=True)
        best_of_day = np.full(day_numbers.max() + 1, -np.inf)
        np.maximum.at(best_of_day, day_numbers, own)
        context = best_of_day[day_numbers]
        mix = (own + CONTEXT_WEIGHT * context) / (1 + CONTEXT_WEIGHT)
        threshold = np.where(coverage > 0, RELEVANT_COSINE_SHARING_A_WORD, RELEVANT_COSINE)
        # The mix orders well, but depends on the scope. Plain measures put it above or below `RELEVANT_SCORE`.
        above = np.interp(mix, [-0.5, 0.1, 1], [RELEVANT_SCORE, RELEVANT_SCORE + 0.02, 1])
        below = np.interp(plain, [-0.1, 0.15, 1], [0, RELEVANT_SCORE / 2, RELEVANT_SCORE - 0.01])
        values = np.where((closeness >= threshold) | (coverage >= RELEVANT_COVERAGE), above, below).round(6)
        return Scores(ids, values, np.column_stack([meaning, by_words, context]))


def is_chat(text: str) -> bool:
    """Return whether a long query may be a whole chat, whose end matters more than its start."""
    was_cut = len(text) == limits.QUERY_END  # See `validation.clean_query`.
    if was_cut or len(text) > _LONGEST_MESSAGE:
        return True
    questions = _QUESTION.findall(find_last_sentences(text))
    return any(term.text not in _COURTESIES for question in questions for term in words.parse_query(question))


def find_last_sentences(text: str) -> str:
    """Return the fewest whole sentences at the end of `text` that say something, within the limit."""
    end = text.rstrip()[-limits.QUERY_END :]
    for boundary in reversed(list(_BREAK.finditer(end))):
        sentences = end[boundary.end() :]
        if len(words.list_stems(sentences)) >= _FEWEST_WORDS:
            return sentences
    return end
