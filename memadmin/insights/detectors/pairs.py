"""Finds near duplicates and likely conflicts among one person's memories."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memadmin.backends.embedder import unpack
from memadmin.insights.detectors import word_comparison
from memadmin.insights.detectors.claims import MOST_CHARACTERS, NOT, Claim, parse_claim, parse_claims, parse_clauses
from memadmin.insights.detectors.slots import Slot, find_slots

DUPLICATE, CONFLICT = "duplicate", "conflict"
MIN_SIMILARITY = 0.85  # The cosine at which a few more words still say the same.
MOST_CANDIDATES = 30


@dataclass(frozen=True, repr=False)
class Fact:
    """A memory's text and vector, with what the comparisons derive from them."""

    text: str
    vector: bytes | None = None  # As the local store keeps it.

    @cached_property
    def words(self) -> str:
        return word_comparison.normalize_words(self.text) or self.text

    @cached_property
    def names(self) -> frozenset[str]:
        """Return the capitalised words after the first."""
        return frozenset(word.casefold() for word in re.findall(r"\w+", self.text)[1:] if word[0].isupper())

    @cached_property
    def whole(self) -> Claim:
        return parse_claim(self.text)

    @cached_property
    def claims(self) -> list[Claim]:
        return parse_claims(self.text)

    @cached_property
    def slots(self) -> dict[Slot, frozenset[str]]:
        return find_slots(self.text)


def pairs(facts: Sequence[Fact], fresh: Iterable[int]) -> Iterator[tuple[str, int, int]]:
    """Yield at most one duplicate and one conflict for each index in `fresh`: the kind, and two indexes in order."""
    indexes_by_key: dict[str | Slot, list[int]] = defaultdict(list)
    for index, fact in enumerate(facts):
        keys: list[str | Slot] = [*fact.whole.terms, *fact.slots]
        for key in keys:
            indexes_by_key[key].append(index)
    for index in fresh:
        shared: Counter[int] = Counter()
        for term in facts[index].whole.terms:
            shared.update(indexes_by_key[term])
        del shared[index]
        candidates = {other for other, _ in shared.most_common(MOST_CANDIDATES)}
        candidates.update(other for slot in facts[index].slots for other in indexes_by_key[slot][-MOST_CANDIDATES:])
        candidates.discard(index)
        nearest_first = sorted(candidates, key=lambda other: (other > index, abs(other - index)))
        for kind, is_match in ((DUPLICATE, are_duplicates), (CONFLICT, are_in_conflict)):
            for other in nearest_first:
                if is_match(facts[index], facts[other]):
                    yield kind, min(index, other), max(index, other)
                    break


def are_duplicates(one: Fact, other: Fact) -> bool:
    """Return whether two texts say the same.

    Vectors put opposites close together, so they only confirm what the words allow.
    """
    if not may_be_duplicates(one, other):
        return False
    if one.words == other.words or one.whole.bag == other.whole.bag:
        return True
    if not (one.vector and other.vector):
        return False
    return float(np.dot(*unpack([one.vector, other.vector], len(one.vector)))) >= MIN_SIMILARITY


def may_be_duplicates(one: Fact, other: Fact) -> bool:
    """Return whether two texts have the same words or, in English, the same claims but for a few harmless words."""
    if one.words == other.words:
        return True
    if max(len(one.text), len(other.text)) > MOST_CHARACTERS or not one.whole.terms:
        return False
    if not one.whole.restates(other.whole) or one.whole.details.signs != other.whole.details.signs:
        return False
    if not all(claim.english for claim in (*one.claims, *other.claims)):
        return False
    if one.whole.bag == other.whole.bag:
        return all(a.frame == b.frame for a, b in zip(one.claims, other.claims, strict=False))
    if one.names != other.names:  # A longer name is another place or person.
        return False
    return len(one.claims) == len(other.claims) and all(map(Claim.restates, one.claims, other.claims))


def are_in_conflict(one: Fact, other: Fact) -> bool:
    """Return whether one text denies the other, or they fill a slot differently.

    "Austin" does not conflict with "Austin, Texas".
    """
    values = ((one.slots[slot], other.slots[slot]) for slot in one.slots.keys() & other.slots.keys())
    return any(a - b and b - a for a, b in values) or any(_denies(a, b) for a in one.claims for b in other.claims)


def find_disputed_claims(text: str, rival: str) -> list[tuple[Claim, frozenset[str]]]:
    """Return the claims of `text` that conflict with `rival`, each with the terms that the conflict is about."""
    fact, other = Fact(text), Fact(rival)
    contested = (slot for slot in fact.slots.keys() & other.slots.keys() if other.slots[slot] - fact.slots[slot])
    values = {slot: parse_claim(" ".join(fact.slots[slot] - other.slots[slot])).bag for slot in contested}
    disputes = []
    for part in parse_clauses(text):
        filled = {name for name, *_ in find_slots(part.text)}
        terms = part.claim.bag & frozenset().union(*(values[slot] for slot in values if slot[0] in filled))
        if any(_denies(part.claim, claim) for claim in other.claims):
            disputes.append((part.claim, part.claim.bag))
        elif terms or are_in_conflict(Fact(part.text), other):
            disputes.append((part.claim, terms or part.claim.bag - other.whole.bag))
    return disputes


def _denies(one: Claim, other: Claim) -> bool:
    if one.frame ^ other.frame != {NOT} or not one.is_plain:
        return False
    denied, affirmed = (one, other) if one.denied else (other, one)
    # "Does not eat meat" denies "eats red meat", but "does not eat red meat" leaves "eats meat" standing.
    enough = denied.bag == affirmed.bag or (len(denied.bag) > 1 and len(affirmed.bag - denied.bag) == 1)
    return denied.bag <= affirmed.bag and enough and one.runs_like(other)
