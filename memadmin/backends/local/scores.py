"""Scores a scope's memories against a query, by meaning, by words and by time. `docs/search.md` has the method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from memadmin.backends import words
from memadmin.backends.contract import RELEVANT_SCORE
from memadmin.backends.inference.vectors import unpack_vectors
from memadmin.backends.local.queries import EncodedQuery, PartRole
from memadmin.core.db.chunks import chunks

MEANING_WEIGHT = 0.7
BM25_K1 = 1.2
BM25_B = 0.4
CONTEXT_WEIGHT = 0.3
TIME_WEIGHT = 0.25
AFTERMATH = timedelta(days=7)  # People tell of things in the days after, so those count in part.
_AFTERMATH_SHARE = 0.5
_RUNNER_UP = 0.9  # How far above `RELEVANT_SCORE` the start of a chat may score, as a share of how far its end does.
_CENTRE_DAMPING = 10  # A few memories say little about what is usual in their scope.
# A memory is relevant when it is close enough in meaning, or has this share of the query's words, weighted by rarity.
RELEVANT_COVERAGE = 0.6
# One word in common brings unrelated texts closer ("max pod count", "a dog called Max"), so the bar rises.
_BAR_SHARING_A_WORD = 0.09
_BAR_OF_AN_ASIDE = 0.12

# A row's id, terms, vector and passages' vectors, its time of creation to the minute, and its person.
Candidate = tuple[int, str, bytes | None, bytes | None, str, str]
ArrayPair = tuple[np.ndarray, np.ndarray]


class _CandidateArrays(NamedTuple):
    """Each array has a row for each candidate."""

    ids: np.ndarray
    days: np.ndarray
    timeliness: np.ndarray
    frequencies: np.ndarray  # Of each term.
    lengths: np.ndarray
    vectors: np.ndarray


@dataclass(frozen=True)
class Scores:
    row_ids: np.ndarray
    values: np.ndarray
    parts: np.ndarray  # A row for each score, and a column for each number in `Parts`.


NO_SCORES = Scores(np.array([], int), np.array([]), np.zeros((0, 4)))


def merge_scores(all_scores: Sequence[Scores]) -> Scores:
    """Return each row with the best of its scores."""
    if len(all_scores) <= 1:
        return all_scores[0] if all_scores else NO_SCORES
    row_ids = np.concatenate([scores.row_ids for scores in all_scores])
    values = np.concatenate([scores.values for scores in all_scores])
    best_first = np.argsort(-values, kind="stable")
    kept = best_first[np.unique(row_ids[best_first], return_index=True)[1]]
    return Scores(row_ids[kept], values[kept], np.concatenate([scores.parts for scores in all_scores])[kept])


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
        *labels, frequencies, lengths, vectors = self._sample
        return self._combine(*labels, *self._score_words(frequencies, lengths, None), *self._measure_cosines(vectors))

    def score(self, rows: Iterable[Candidate], rarities: np.ndarray | None = None) -> Scores:
        """Score rows, keeping only a few numbers of each in memory. Without `rarities`, they are the whole scope."""
        measured = []
        for chunk in chunks(rows, 4096):
            *kept, vectors = self._read_arrays(chunk)
            measured.append((*kept, *self._measure_cosines(vectors)))
        if not measured:
            return NO_SCORES
        *labels, frequencies, lengths, closeness, meaning = map(np.concatenate, zip(*measured, strict=True))
        return self._combine(*labels, *self._score_words(frequencies, lengths, rarities), closeness, meaning)

    def _read_arrays(self, rows: Sequence[Candidate]) -> _CandidateArrays:
        row_ids, index_texts, packed, passages, times, subjects = zip(*rows, strict=True)
        counts = np.array([term.count(index_texts) for term in self.query.terms], np.float32)
        return _CandidateArrays(
            ids=np.array(row_ids),
            days=np.array([hash(time[:10] + subject) for time, subject in zip(times, subjects, strict=True)]),
            timeliness=self._measure_timeliness(times, index_texts),
            frequencies=counts.reshape(len(self.query.terms), len(rows)).T,
            lengths=np.array([text.count(" ") for text in index_texts]),
            vectors=self._choose_vectors(packed, passages),
        )

    def _choose_vectors(self, packed: Sequence[bytes | None], passages: Sequence[bytes | None]) -> np.ndarray:
        """Return each row's vector or, of a long text, that of the passage which is closest to the query."""
        calibration = self.query.calibration
        if not calibration:
            return np.zeros((len(packed), 0), np.float32)
        vectors = calibration.standardize(unpack_vectors(packed, calibration.dimensions))
        for position, own in enumerate(passages):
            if own:
                choices = calibration.standardize(unpack_vectors([packed[position], own], calibration.dimensions))
                vectors[position] = choices[np.argmax(choices @ self.query.vector)]
        return vectors

    def _measure_timeliness(self, times: Sequence[str], index_texts: Sequence[str]) -> np.ndarray:
        """Return 1 for each row that was created in the query's period or names its day, and less soon after."""
        period = self.query.part.period
        if not period:
            return np.zeros(len(times))
        created = np.array(times, "datetime64[m]")
        start, end = (np.datetime64(moment.replace(tzinfo=None), "m") for moment in (period.start, period.end))
        aftermath = _AFTERMATH_SHARE * np.clip(1 - (created - end) / np.timedelta64(AFTERMATH), 0, 1)
        timeliness = np.where(created < start, 0, np.where(created < end, 1, aftermath))
        for phrase in words.list_date_phrases(period.day) if period.day else ():
            timeliness[np.array(phrase.count(index_texts)) > 0] = 1
        return timeliness

    def _score_words(self, frequencies: np.ndarray, lengths: np.ndarray, rarities: np.ndarray | None) -> ArrayPair:
        """Return each row's score by words, and the share of the query's words that it has."""
        found = frequencies > 0
        rarities = compute_rarity(found.sum(axis=0), len(found)) if rarities is None else rarities
        length_norm = 1 - BM25_B + BM25_B * lengths / self._sample.lengths.mean()
        bm25 = (frequencies / (frequencies + BM25_K1 * length_norm[:, None])) @ rarities
        coverage = found @ rarities / (rarities.sum() or 1)
        return (bm25 / (bm25.max() or 1) + coverage) / 2, coverage

    def _measure_cosines(self, vectors: np.ndarray) -> ArrayPair:
        """Return each vector's closeness to the query, and their cosine with the centre subtracted from both."""
        if not self.query.calibration:
            return np.zeros(len(vectors)), np.zeros(len(vectors))
        along_centre = vectors @ self.centre
        centred_query = self.query.vector - self.centre
        # The cosine of (vector - centre) with (query - centre), multiplied out to spare a copy of the vectors.
        norms = np.sqrt(1 - 2 * along_centre + self.centre @ self.centre) * (np.linalg.norm(centred_query) or 1)
        meaning = (vectors @ centred_query - self.centre @ centred_query) / norms
        meaning[~vectors.any(axis=1)] = 0  # These rows have no vector.
        return self.query.calibration.measure_closeness(vectors, self.query.vector), meaning

    def _combine(self, *arrays: np.ndarray) -> Scores:
        ids, days, timeliness, by_words, coverage, closeness, meaning = arrays
        weight = MEANING_WEIGHT if self.query.dimensions else 0
        own, plain = (weight * cosine + (1 - weight) * by_words for cosine in (meaning, closeness))
        # The context is the best score of the same day: an answer often lies beside the memory that matches a question.
        _, day_numbers = np.unique(days, return_inverse=True)
        best_of_day = np.full(day_numbers.max() + 1, -np.inf)
        np.maximum.at(best_of_day, day_numbers, own)
        context = best_of_day[day_numbers]
        mix = (own + CONTEXT_WEIGHT * context) / (1 + CONTEXT_WEIGHT)
        if self.query.part.period:
            time_weight = 1 if self.query.part.asks_only_when else TIME_WEIGHT
            mix, plain = ((score + time_weight * timeliness) / (1 + time_weight) for score in (mix, plain))
        # The mix orders well, but depends on the scope. Plain measures put it above or below `RELEVANT_SCORE`.
        above = np.interp(mix, [-0.5, 0.1, 1], [RELEVANT_SCORE, RELEVANT_SCORE + 0.02, 1])
        below = np.interp(plain, [-0.1, 0.15, 1], [0, RELEVANT_SCORE / 2, RELEVANT_SCORE - 0.01])
        values = np.where(self._find_relevant(closeness, coverage, timeliness), above, below).round(6)
        return Scores(ids, values, np.column_stack([meaning, by_words, context, timeliness]))

    def _find_relevant(self, closeness: np.ndarray, coverage: np.ndarray, timeliness: np.ndarray) -> np.ndarray:
        by_words = coverage >= RELEVANT_COVERAGE
        if self.query.part.asks_only_when:
            return timeliness == 1
        if not self.query.calibration:
            return by_words
        bar = self.query.calibration.relevant_closeness + _BAR_OF_AN_ASIDE * (self.query.part.role is PartRole.ASIDE)
        return by_words | (closeness >= bar + _BAR_SHARING_A_WORD * (coverage > 0))
