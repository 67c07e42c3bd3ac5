"""Finds near duplicates and likely conflicts among one person's memories."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memadmin.backends.local.embedder import unpack
from memadmin.insights.detectors.claims import MOST_CHARACTERS, NOT, Claim, claims, whole

DUPLICATE, CONFLICT = "duplicate", "conflict"
CLOSE = 0.85  # The cosine at which a few more words still say the same.
MOST_CANDIDATES = 30
MOST_VALUE_TERMS = 4

# What a person has only one of at a time. A claim's terms up to here name the slot, and the rest are its value.
_SLOTS = (("live",), ("work",), ("name",), ("age",), ("birthday",), ("born",), ("time", "zone"), ("timezon",))
_SLOTS += (("email",), ("address",), ("phone", "number"), ("size",), ("blood", "type"), ("marri",), ("job", "titl"))
_FAVORITE = "favorit"


@dataclass(frozen=True, repr=False)
class Fact:
    text: str
    vector: bytes | None = None  # As the local store keeps it.

    @cached_property
    def whole(self) -> Claim:
        return whole(self.text)

    @cached_property
    def claims(self) -> list[Claim]:
        return claims(self.text)


def pairs(facts: Sequence[Fact], fresh: Iterable[int]) -> Iterator[tuple[str, int, int]]:
    """For each fresh place, at most one duplicate and one conflict: the kind, and two places in order."""
    places = defaultdict(list)
    for place, fact in enumerate(facts):
        for term in fact.whole.terms:
            places[term].append(place)
    for place in fresh:
        shared: Counter[int] = Counter()
        for term in facts[place].whole.terms:
            shared.update(places[term])
        del shared[place]
        # Rare terms are not weighed up, so those that open alike are taken too: that is where a slot is named.
        opening = facts[place].whole.terms[:2]
        likely = {other for other, _ in shared.most_common(MOST_CANDIDATES)}
        likely.update([other for other in shared if facts[other].whole.terms[:1] == opening[:1]][-MOST_CANDIDATES:])
        nearest_first = sorted(likely, key=lambda other: (other > place, abs(other - place)))
        for kind, test in ((DUPLICATE, duplicates), (CONFLICT, conflicts)):
            if (other := next((each for each in nearest_first if test(facts[place], facts[each])), None)) is not None:
                yield kind, min(place, other), max(place, other)


def duplicates(one: Fact, other: Fact) -> bool:
    """Vectors put opposites close together, so they only confirm what the words allow."""
    if max(len(one.text), len(other.text)) > MOST_CHARACTERS or not one.whole.terms:
        return one.text == other.text
    if one.whole.repeats(other.whole):
        return all(a.frame == b.frame for a, b in zip(one.claims, other.claims, strict=False))
    if not (one.vector and other.vector and one.whole.restates(other.whole)):
        return False
    if any(term.isdecimal() for term in one.whole.bag ^ other.whole.bag):
        return False
    return float(np.dot(*unpack([one.vector, other.vector], len(one.vector)))) >= CLOSE


def conflicts(one: Fact, other: Fact) -> bool:
    return any(_denies(a, b) or _rivals(a, b) for a in one.claims for b in other.claims)


def _denies(a: Claim, b: Claim) -> bool:
    if a.frame ^ b.frame != {NOT} or not a.frame.isdisjoint({"question", "unsure", "past"}):
        return False
    denied, affirmed = (a, b) if NOT in a.frame else (b, a)
    # "Does not eat meat" denies "eats red meat", but "does not eat red meat" leaves "eats meat" standing.
    enough = denied.bag == affirmed.bag or (len(denied.bag) > 1 and len(affirmed.bag - denied.bag) == 1)
    return denied.bag <= affirmed.bag and enough and a.runs_like(b)


def _rivals(a: Claim, b: Claim) -> bool:
    if a.frame != b.frame or not a.frame.isdisjoint({NOT, "question", "unsure", "past"}):
        return False
    if not ((mine := _slot(a)) and (theirs := _slot(b)) and mine[0] == theirs[0]):
        return False
    return mine[1].isdisjoint(theirs[1])


def _slot(claim: Claim) -> tuple[tuple[str, ...], frozenset[str]] | None:
    """Whose what it names, and the value."""
    terms = claim.terms
    for start in range(min(3, len(terms))):
        heads = [terms[start : start + 2]] if terms[start] == _FAVORITE else _SLOTS
        for head in heads:
            end = start + len(head)
            if terms[start:end] == head and 0 < len(terms) - end <= MOST_VALUE_TERMS:
                return terms[:end], frozenset(terms[end:])
    return None
