"""Finds near duplicates and likely conflicts among one person's memories."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from memadmin.backends.cues import Cues, read_cues
from memadmin.backends.inference.vectors import normalize, unpack_vectors
from memadmin.insights.detectors import changes, language
from memadmin.insights.detectors.claims import MOST_CHARACTERS, NOT, Claim, parse_claim, parse_claims, parse_clauses

DUPLICATE = "duplicate"
CONFLICT = "conflict"
MIN_SIMILARITY = 0.85  # The cosine at which a few more words still say the same.
MOST_CANDIDATES = 30
_SAME_SUBJECT = 0.38  # The cosine at which a fact that tells of a change may be about an earlier one.
_SHORT_FACT = 60  # Characters. A longer text tends to tell of an event, which nothing outdates.

Slot = tuple[str, tuple[str, ...], frozenset[str]]  # Its name, and the terms and frame that say whose it is.

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?\b"
_NUMBERS = {word: str(n) for n, word in enumerate(("one", "two", "three", "four", "five", "six", "seven", "eight"), 1)}
_STOP_WORD = r"(?:an?|the|my|his|her|their|our|and|but|with|in|on|at|for|since|because|when|as|to|from|last|this|now)\b"
# "Lives in a flat" names no town, and no rival of one. After a comma, only a capital goes on: "Austin, Texas".
_WORD = rf"(?!{_STOP_WORD})[\w@/+-]+(?:\.\w+)*"
_WORDS = rf"(?P<value>{_WORD}(?:(?: |, (?=(?-i:[A-Z]))){_WORD}){{0,3}})"
_NAME = rf"(?:the (?=(?-i:[A-Z])))?{_WORDS}"
_ONE_OF = r"birthday|time ?zone|size|blood type|email|address|phone number|job title|favou?rite \w+(?: \w+)?"

# A group called `of` is part of the slot's name.
_SLOTS = {
    name: re.compile(rf"\b(?:{pattern})", re.IGNORECASE)
    for name, pattern in {
        "home": rf"(?:(?:lives?|living|resides?|based) in|(?:moved|relocated) (?:back )?to) (?!{_MONTH}){_NAME}",
        "employer": rf"(?:works?|working|employed) (?:at|for|by) (?=(?-i:[A-Z])){_NAME}",
        "job": rf"(?:works?|working) as an? {_WORDS}",
        "name": rf"(?:name is|(?:is|am|m) (?:called|named)|goes by) {_NAME}",
        "spouse": rf"married to {_NAME}",
        "birthplace": rf"(?:was )?born in (?!\d|{_MONTH}){_NAME}",
        "birth year": r"(?:was )?born in (?P<value>\d{4})",
        "age": r"(?P<value>\d+) years old",
        "count": rf"(?:has|have) (?P<value>\d+|{'|'.join(_NUMBERS)}) (?P<of>\w+)(?=[.,]|$)",
        "one": rf"(?P<of>{_ONE_OF}) is (?:on )?{_NAME}",
    }.items()
}
_SENTENCE = re.compile(r"(?<=[.!?;\n])\s+")


@dataclass(frozen=True, repr=False)
class ComparedText:
    text: str
    vector: bytes | None = None  # As the local store keeps it.

    @cached_property
    def words(self) -> str:
        return language.normalize_words(self.text) or self.text

    @cached_property
    def names(self) -> frozenset[str]:
        """Return the capitalised words after the first."""
        return frozenset(word.casefold() for word in re.findall(r"\w+", self.text)[1:] if word[0].isupper())

    @cached_property
    def overall(self) -> Claim:
        return parse_claim(self.text)

    @cached_property
    def claims(self) -> list[Claim]:
        return parse_claims(self.text)

    @cached_property
    def cues(self) -> Cues:
        return read_cues(self.text)

    @cached_property
    def reading(self) -> changes.Reading:
        return changes.Reading(self.text)

    @cached_property
    def slots(self) -> dict[Slot, frozenset[str]]:
        return find_slots(self.text)


def find_pairs(facts: Sequence[ComparedText], fresh: Iterable[int]) -> Iterator[tuple[str, int, int]]:
    """Yield at most one duplicate and one conflict for each index in `fresh`: the kind, and two indexes in order."""
    indexes_by_key: dict[str | Slot, list[int]] = defaultdict(list)
    for index, fact in enumerate(facts):
        keys: list[str | Slot] = [*fact.overall.terms, *fact.slots]
        for key in keys:
            indexes_by_key[key].append(index)
    fresh = list(fresh)
    paired = set()
    for index in fresh:
        shared: Counter[int] = Counter()
        for term in facts[index].overall.terms:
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
                    paired.add(index)
                    break
    unpaired = (index for index in fresh if index not in paired)
    yield from ((CONFLICT, older, newer) for older, newer in find_likely_changes(facts, unpaired))


def find_likely_changes(facts: Sequence[ComparedText], fresh: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yield each fresh fact that tells of a change, after the earlier one that is closest to it in meaning."""
    short = {index for index, fact in enumerate(facts) if fact.vector and len(fact.text) <= _SHORT_FACT}
    changed = [index for index in fresh if index in short and _tells_of_change(facts[index].cues)]
    if not changed:
        return
    packed = [fact.vector if index in short else None for index, fact in enumerate(facts)]
    vectors = unpack_vectors(packed, len(packed[changed[0]] or b""))
    # What all of a person's memories share, such as their language, would make any two look close.
    centred = normalize(vectors - vectors.sum(axis=0) / (len(short) + 10)) * vectors.any(axis=1, keepdims=True)
    for newer in filter(None, changed):
        cosines = centred[:newer] @ centred[newer]
        older = int(cosines.argmax())
        if cosines[older] >= _SAME_SUBJECT and facts[older].cues.others == facts[newer].cues.others:
            yield older, newer


def _tells_of_change(cues: Cues) -> bool:
    return cues.says_changed and not cues.is_hedged and not cues.adds


def are_duplicates(first: ComparedText, second: ComparedText) -> bool:
    """Return whether two texts say the same. Vectors put opposites close, so they only confirm what the words allow."""
    if not may_be_duplicates(first, second):
        return False
    if first.words == second.words or first.overall.bag == second.overall.bag:
        return True
    if not (first.vector and second.vector):
        return False
    return float(np.dot(*unpack_vectors([first.vector, second.vector], len(first.vector)))) >= MIN_SIMILARITY


def may_be_duplicates(first: ComparedText, second: ComparedText) -> bool:
    """Return whether two texts have the same words or, in English, the same claims but for a few harmless words."""
    if first.words == second.words:
        return True
    if max(len(first.text), len(second.text)) > MOST_CHARACTERS or not first.overall.terms:
        return False
    if not first.overall.restates(second.overall) or first.overall.details.signs != second.overall.details.signs:
        return False
    if not all(claim.english for claim in (*first.claims, *second.claims)):
        return False
    if first.overall.bag == second.overall.bag:
        return all(left.frame == right.frame for left, right in zip(first.claims, second.claims, strict=False))
    if first.names != second.names:  # A longer name is another place or person.
        return False
    return len(first.claims) == len(second.claims) and all(map(Claim.restates, first.claims, second.claims))


def are_in_conflict(first: ComparedText, second: ComparedText) -> bool:
    """Return whether one text denies the other, or they fill a slot differently. "Austin" fits "Austin, Texas"."""
    for slot in first.slots.keys() & second.slots.keys():
        if first.slots[slot] - second.slots[slot] and second.slots[slot] - first.slots[slot]:
            return True
    if any(_denies(claim, other) for claim in first.claims for other in second.claims):
        return True
    return any(
        newer.tells_of_change and changes.weigh_change(older, newer)
        for older, newer in permutations((first.reading, second.reading))
    )


def find_disputed_claims(text: str, rival: str) -> list[tuple[Claim, frozenset[str]]]:
    """Return the claims of `text` that conflict with `rival`, each with the terms that the conflict is about."""
    fact = ComparedText(text)
    other = ComparedText(rival)
    contested = (slot for slot in fact.slots.keys() & other.slots.keys() if other.slots[slot] - fact.slots[slot])
    values = {slot: parse_claim(" ".join(fact.slots[slot] - other.slots[slot])).bag for slot in contested}
    disputes = []
    for clause in parse_clauses(text):
        filled = {name for name, *_ in find_slots(clause.text)}
        terms = clause.claim.bag & frozenset().union(*(values[slot] for slot in values if slot[0] in filled))
        if any(_denies(clause.claim, claim) for claim in other.claims):
            disputes.append((clause.claim, clause.claim.bag))
        elif terms or are_in_conflict(ComparedText(clause.text), other):
            disputes.append((clause.claim, terms or clause.claim.bag - other.overall.bag))
    return disputes


def _denies(first: Claim, second: Claim) -> bool:
    if first.frame ^ second.frame != {NOT} or not first.is_plain:
        return False
    denied, affirmed = (first, second) if first.is_denied else (second, first)
    # "Does not eat meat" denies "eats red meat", but "does not eat red meat" leaves "eats meat" standing.
    enough = denied.bag == affirmed.bag or (len(denied.bag) > 1 and len(affirmed.bag - denied.bag) == 1)
    return denied.bag <= affirmed.bag and enough and first.has_same_order(second)


def find_slots(text: str) -> dict[Slot, frozenset[str]]:
    """Return what a person has only one of at a time, such as a home or a name, and the value that a text gives it."""
    slots = {}
    for sentence in _SENTENCE.split(text[:MOST_CHARACTERS]):
        for name, pattern in _SLOTS.items():
            match = pattern.search(sentence)
            if not match or sentence.endswith("?"):
                continue
            owner = parse_claim(sentence[: match.start()])
            if owner.is_plain and not owner.is_denied:
                value = _NUMBERS.get(match["value"].lower(), match["value"])
                slot_name = " ".join((name, *parse_claim(match.groupdict().get("of", "")).terms))
                slots[slot_name, owner.terms, owner.frame] = frozenset(re.findall(r"\w+", value.casefold()))
    return slots
