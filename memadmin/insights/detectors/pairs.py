"""Finds near duplicates and likely conflicts among one person's memories."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from memadmin.backends.local.embedder import unpack
from memadmin.insights.detectors.claims import MOST_CHARACTERS, NOT, Claim, claims, whole
from memadmin.insights.detectors.slots import Slot, slots

DUPLICATE, CONFLICT = "duplicate", "conflict"
CLOSE = 0.85  # The cosine at which a few more words still say the same.
MOST_CANDIDATES = 30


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

    @cached_property
    def slots(self) -> dict[Slot, frozenset[str]]:
        return slots(self.text)


def pairs(facts: Sequence[Fact], fresh: Iterable[int]) -> Iterator[tuple[str, int, int]]:
    """For each fresh place, at most one duplicate and one conflict: the kind, and two places in order."""
    places: dict[str | Slot, list[int]] = defaultdict(list)
    for place, fact in enumerate(facts):
        signs: list[str | Slot] = [*fact.whole.terms, *fact.slots]
        for sign in signs:
            places[sign].append(place)
    for place in fresh:
        shared: Counter[int] = Counter()
        for term in facts[place].whole.terms:
            shared.update(places[term])
        del shared[place]
        likely = {other for other, _ in shared.most_common(MOST_CANDIDATES)}
        likely.update(other for slot in facts[place].slots for other in places[slot][-MOST_CANDIDATES:])
        likely.discard(place)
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
    if len(one.claims) != len(other.claims) or not all(map(Claim.restates, one.claims, other.claims)):
        return False
    if any(term.isdecimal() for term in one.whole.bag ^ other.whole.bag):
        return False
    return float(np.dot(*unpack([one.vector, other.vector], len(one.vector)))) >= CLOSE


def conflicts(one: Fact, other: Fact) -> bool:
    """One denies the other, or they fill a slot differently. "Austin" is no rival of "Austin, Texas"."""
    values = ((one.slots[slot], other.slots[slot]) for slot in one.slots.keys() & other.slots.keys())
    return any(a - b and b - a for a, b in values) or any(_denies(a, b) for a in one.claims for b in other.claims)


def _denies(a: Claim, b: Claim) -> bool:
    if a.frame ^ b.frame != {NOT} or not a.is_plain:
        return False
    denied, affirmed = (a, b) if a.denied else (b, a)
    # "Does not eat meat" denies "eats red meat", but "does not eat red meat" leaves "eats meat" standing.
    enough = denied.bag == affirmed.bag or (len(denied.bag) > 1 and len(affirmed.bag - denied.bag) == 1)
    return denied.bag <= affirmed.bag and enough and a.runs_like(b)
