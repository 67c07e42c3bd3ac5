"""Puts what is true now before what was true once, among a search's best hits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from memadmin.backends import words
from memadmin.backends.contract import RELEVANT_SCORE, Hit, Lift
from memadmin.backends.cues import read_cues
from memadmin.backends.inference.calibration import Calibration, list_topics
from memadmin.backends.inference.vectors import normalize
from memadmin.backends.memory import Memory

COMPARED_HITS = 10
_STEP = 0.001
_LEAST_CLOSENESS = 0.03  # Below this, no word of change makes two texts be about the same thing.
_HOPELESS = -7  # Odds that hardly any pair makes up for, so that its texts need not be compared.
_SHORT_FACT = 55  # Characters. A longer text tends to tell of an event, which nothing outdates.


class _Evidence:
    """The log-odds that a newer hit outdates an older one, from a logistic regression on the tuning cases."""

    BIAS = -2.4
    CLOSENESS = 8.8  # Of the two texts, without what they share with the other hits.
    WORSE_MATCH = -2.3  # How much further the newer is from the query.
    MANY_VALUES = -4.9  # Both are on a topic such as allergies.
    OTHER_TOPICS = -3.7  # Each is nearer to another topic.
    PLACES_BEHIND = -2.2  # For the logarithm.
    LENGTH = -4.0  # For the logarithm of the older text's length, in short facts.
    SAYS_CHANGED = 3.1
    HEDGED = -4.5
    ADDS = -2.5
    OTHER_PERSON = -3.5


@dataclass(frozen=True)
class Meanings:
    calibration: Calibration
    query: np.ndarray
    vectors: np.ndarray  # Of the compared hits, with zeros for a missing one.


def lift_newer(hits: list[Hit], query: str, meanings: Meanings | None) -> list[Hit]:
    """Return the hits with the newer of two on the same subject just above the older."""
    if hits and _is_quoted(hits[0].memory, query):
        return hits
    pairs = [
        (first, second)
        for first, second in combinations(range(min(len(hits), COMPARED_HITS)), 2)
        if (not first or hits[first].score >= RELEVANT_SCORE) and _may_outdate(hits[first].memory, hits[second].memory)
    ]
    outdated = []
    for older, newer in pairs:
        memories = hits[older].memory, hits[newer].memory
        odds = _Evidence.BIAS + _Evidence.PLACES_BEHIND * math.log(newer - older)
        odds += _Evidence.LENGTH * math.log(max(len(memories[0].wording) / _SHORT_FACT, 1))
        if odds < _HOPELESS:
            continue
        odds += _weigh_meanings(meanings, older, newer) if meanings else _weigh_words(*memories)
        if odds + _Evidence.SAYS_CHANGED > 0 and odds + _weigh_cues(*memories) > 0:
            outdated.append((older, newer))
    return _lift(hits, outdated, Lift.NEWER)


def _is_quoted(memory: Memory, query: str) -> bool:
    """Return whether the query is the memory's own wording: its caller wants that memory, true or not."""
    return memory.wording.casefold().rstrip(".") == query.casefold().strip().rstrip(".")


def _may_outdate(older: Memory, newer: Memory) -> bool:
    owners = {(memory.project_id, memory.app_id, memory.subject, memory.namespace) for memory in (older, newer)}
    return older.created_at < newer.created_at and len(owners) == 1 and newer.is_current and not newer.namespace


def _weigh_meanings(meanings: Meanings, older: int, newer: int) -> float:
    pair = meanings.vectors[[older, newer]]
    centre = (meanings.vectors.sum(axis=0) - pair.sum(axis=0)) / (len(meanings.vectors) + 1)
    closeness = np.dot(*normalize(pair - centre))
    if closeness < _LEAST_CLOSENESS or not pair.any(axis=1).all():
        return -math.inf
    matches = meanings.calibration.measure_closeness(pair, meanings.query)
    topics = meanings.calibration.measure_topics(pair)
    has_many_values = [not topic.has_one_value for topic in list_topics()]
    nearest = topics.argmax(axis=1)
    return float(
        _Evidence.CLOSENESS * closeness
        + _Evidence.WORSE_MATCH * (matches[0] - matches[1])
        + _Evidence.MANY_VALUES * topics.min(axis=0)[has_many_values].max()
        + _Evidence.OTHER_TOPICS * (topics.max(axis=1) - topics[[0, 1], nearest[::-1]]).min()
    )


def _weigh_words(older: Memory, newer: Memory) -> float:
    """Stand in for `_weigh_meanings`, by the share of words that the two have in common."""
    first, second = (set(words.list_keywords(memory.wording[: 10 * _SHORT_FACT])) for memory in (older, newer))
    return _Evidence.CLOSENESS * (len(first & second) / len(first | second) - 0.2) if first & second else -math.inf


def _weigh_cues(older: Memory, newer: Memory) -> float:
    cues = read_cues(newer.wording)
    return (
        _Evidence.SAYS_CHANGED * cues.says_changed
        + _Evidence.HEDGED * cues.is_hedged
        + _Evidence.ADDS * cues.adds
        + _Evidence.OTHER_PERSON * (cues.others != read_cues(older.wording).others)
    )


def lift_replacements(hits: list[Hit]) -> list[Hit]:
    """Return the hits with each replacement just above what it replaced, if it is not above that already."""
    memories = [hit.memory for hit in hits]
    places = {(one.project_id, one.app_id, one.namespace, one.id): place for place, one in enumerate(memories)}
    links = [(one.project_id, one.app_id, one.namespace, one.replaced_by or "") for one in memories]
    pairs = [(older, places[link]) for older, link in enumerate(links) if link in places]
    return _lift(hits, pairs, Lift.REPLACEMENT)


def _lift(hits: list[Hit], pairs: Iterable[tuple[int, int]], reason: Lift) -> list[Hit]:
    """Raise the second of each pair of places above the first. No score falls, unless it would have to pass 1."""
    oldest_first = sorted(pairs, key=lambda pair: hits[pair[0]].memory.created_at)
    scores = [hit.score for hit in hits]
    for _ in range(min(len(oldest_first), COMPARED_HITS)):  # An import may bring links that run in a circle.
        for older, newer in oldest_first:
            scores[newer] = max(scores[newer], scores[older] + _STEP)
    excess = max([1.0, *scores])
    return [
        replace(hit, score=round(score / excess, 6), lift=reason if score > hit.score else hit.lift)
        for hit, score in zip(hits, scores, strict=True)
    ]
