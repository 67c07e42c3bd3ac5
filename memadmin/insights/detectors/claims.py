"""Reduces a text to its claims, so that two wordings of one fact compare as equal, and opposites do not."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from memadmin.backends import words
from memadmin.insights.detectors.details import NO_DETAILS, ClaimDetails, read_details
from memadmin.insights.detectors.language import English, detect_english, split_sentences, stem_set

MOST_CHARACTERS = 4_000
MOST_EXTRAS = 3  # Words that a claim may add to another, and still be taken for it.

NOT = "not"

# Longer forms come first, since each rule sees what the earlier ones left.
_SYNONYMS = [
    (re.compile(pattern), plain)
    for pattern, plain in {
        r"n't\b|\bcannot\b|\bno longer\b|\b(?:do|does|did|is|are|ca|wo)nt\b": " not ",
        r"\b(?:dislikes?|hates?|detests?)\b": "not like",
        r"\b(?:moved|relocated) (?:away|out|from)\b|\b(?:lived|resided)\b": "formerly live",
        r"\b(?:(?:moved|relocated) (?:back )?to|(?:based|located) in|resides?|residing|resident|home is)\b": "live",
        r"\bworked\b": "formerly work",
        r"\b(?:employed|employer|employee)\b": "work",
        r"\b(?:liked|loved|enjoyed|preferred)\b": "formerly like",
        r"\b(?:loves?|enjoys?|adores?|fond of|a fan of)\b": "like",
        r"\b(?:is|am|'m) (?:called|named)\b|\bgoes by\b": " name ",
        r"\ballerg(?:y|ies)\b": "allergic",
        r"\bfavourite": "favorite",
        r"\bcolour": "color",
        r"\bowns?\b": "has",
        r"\bused to\b": "formerly",
        # Signs and single letters that are the whole point: C++ and C#, blood types, sizes, vitamins.
        r"(?<=\w)\++(?!\w)": "plus",
        r"(?<=\w)#(?!\w)": "sharp",
        r"\b(ab|[a-z])-(?!\w)": r"\1minus",
        r"(?<= )(?:[dms]\b|a(?=[.,;!?]|$))": r"\g<0>letter",
    }.items()
]
_CONJUNCTION = re.compile(r"(,? (?:and|but|so(?! much| far)|because)\b)", re.IGNORECASE)
_NEW_SUBJECT = re.compile(r" (?:i|my|we|the user)\b", re.IGNORECASE)
_FILLER = stem_set(
    """a an the i me my am is are be been being do does has have having he she him her his they them their we our you
    your it its this that s m re ve d in at on of to for with by as from user customer client person currently
    now still really also very actually just again these days right yes well ok please remember said says
    mentioned told note too where who years old"""
) - stem_set("used")
_OF_CHANGE = stem_set("again now")
# What changes a claim's meaning, however many other words are shared.
_MOODS = {
    NOT: stem_set("not no never nor neither without stopped quit nicht kein keine pas nunca não non 不 没 ない せん"),
    "past": stem_set("formerly previously was were had did once until ago former ex left"),
    "unsure": stem_set("will ll would might may maybe if whether want plan hope wish considering thinking ask near"),
}
_OTHER_PEOPLE = stem_set(
    """mother mom mum father dad parent sister brother son daughter child children kid wife husband partner girlfriend
    boyfriend friend colleague boss neighbor neighbour aunt uncle cousin grandmother grandfather family roommate"""
)
_STOP_WORDS = _FILLER.union(*_MOODS.values(), stem_set("and but so because"))


@dataclass(frozen=True)
class Claim:
    """What a text asserts. Retractions keep its hashed terms and frame for ever, so new distinctions are `details`."""

    terms: tuple[str, ...]  # The stems that carry its meaning, in order.
    frame: frozenset[str]  # Whether it is denied, past, unsure or a question, and who else it is about.
    details: ClaimDetails = NO_DETAILS
    english: English = English.SURELY

    @cached_property
    def bag(self) -> frozenset[str]:
        return frozenset(self.terms)

    @property
    def is_denied(self) -> bool:
        return NOT in self.frame

    @property
    def is_plain(self) -> bool:
        """Return whether the claim is about the present, and is neither unsure nor a question."""
        return self.frame.isdisjoint({"question", "unsure", "past"})

    def hashed(self, hash_term: Callable[[str], str]) -> "Claim":
        terms = tuple(map(hash_term, self.terms))
        frame = frozenset(map(hash_term, self.frame))
        return Claim(terms, frame, self.details.hashed(hash_term), self.english)

    def has_same_order(self, other: "Claim") -> bool:
        """Return whether the shared terms are in the same order, allowing for a rotation.

        "Blue is my color" matches "my color is blue", but "coffee over tea" does not match "tea over coffee".
        """
        own_order = [term for term in self.terms if term in other.bag]
        other_order = [term for term in other.terms if term in self.bag]
        start = other_order.index(own_order[0]) if own_order else 0
        return own_order == other_order[start:] + other_order[:start]

    def repeats(self, other: "Claim") -> bool:
        """Return whether the claims say the same, no more and no less."""
        return self.bag == other.bag and self.details.signs == other.details.signs and self.restates(other)

    def restates(self, other: "Claim") -> bool:
        """Return whether the claims say the same, give or take a few words.

        In another language, one word more may be a denial or another person, and no word is known to be filler.
        """
        fewer, more = sorted((self, other), key=lambda claim: len(claim.bag))
        if fewer.bag == more.bag:
            near = bool(fewer.english or more.english)
        else:
            near = fewer.bag < more.bag and len(fewer.bag) >= max(2, len(more.bag) - MOST_EXTRAS)
            near = near and bool(fewer.english) and more.english is English.SURELY
        return near and self.frame == other.frame and self.details.agree(other.details) and self.has_same_order(other)


@dataclass(frozen=True, repr=False)
class ParsedClause:
    text: str  # As it was written, without the word that joins it to the next.
    claim: Claim


def parse_claim(text: str) -> Claim:
    """Return one claim for the whole text."""
    text = text[:MOST_CHARACTERS]
    return _build_claim(text, detect_english(text))


def list_content_stems(text: str) -> list[str]:
    """Return the stems without filler. Unlike claims, they tell "I moved back", a change, from "lives in"."""
    return [stem for stem in words.list_stems(text) if stem not in _FILLER or stem in _OF_CHANGE]


def parse_claims(text: str) -> list[Claim]:
    """Return a claim for each clause."""
    return [clause.claim for clause in parse_clauses(text)]


def parse_clauses(text: str) -> list[ParsedClause]:
    """Return the clauses that claim something."""
    return [clause for sentence in split_sentences(text[:MOST_CHARACTERS]) for clause in _parse_sentence(sentence)]


def _parse_sentence(sentence: str) -> Iterator[ParsedClause]:
    language = detect_english(sentence)
    other_people: frozenset[str] = frozenset()
    for clause, conjunction in _split_clauses(sentence) if language else [(sentence, "")]:
        claim = _build_claim(clause + conjunction, language)
        # All of "Her sister has a dog and lives in Austin" is about the sister.
        if claim.frame & _OTHER_PEOPLE or _NEW_SUBJECT.match(clause):
            other_people = claim.frame & _OTHER_PEOPLE
        if claim.terms:
            yield ParsedClause(clause.strip(), replace(claim, details=claim.details.with_subjects(other_people)))


def replace_synonyms(text: str) -> str:
    """Return the text in lower case, with one word for each set of synonyms."""
    text = text.casefold().replace("’", "'")
    for pattern, synonym in _SYNONYMS:
        text = pattern.sub(synonym, text)
    return text


def _split_clauses(sentence: str) -> Iterator[tuple[str, str]]:
    """Yield each clause with the conjunction after it. A single word after "and" belongs to a list instead."""
    clause, *rest = _CONJUNCTION.split(sentence)
    for conjunction, part in zip(rest[::2], rest[1::2], strict=True):
        is_short = len(set(words.list_stems(replace_synonyms(part))) - _STOP_WORDS) < 2
        if conjunction.lower().endswith("and") and is_short and not part.lower().startswith((" is ", " i ", " i'm ")):
            clause += conjunction + part
        else:
            yield clause, conjunction
            clause = part
    yield clause, ""


def _build_claim(text: str, language: English) -> Claim:
    normalized = replace_synonyms(text)
    stems = words.list_stems(normalized)
    frame = {mood for mood, mood_words in _MOODS.items() if not mood_words.isdisjoint(stems)}
    # "Her sister lives in Austin" is about someone else, and "lives in Austin with her sister" is not.
    frame |= _OTHER_PEOPLE.intersection(stems[: stems.index("with")] if "with" in stems else stems)
    if normalized.rstrip().endswith("?"):
        frame.add("question")
    terms = tuple(dict.fromkeys(stem for stem in stems if stem not in _STOP_WORDS))
    return Claim(terms, frozenset(frame), read_details(text, normalized, _STOP_WORDS), language)
