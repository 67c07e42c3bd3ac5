"""Reduces a text to its claims, so that two wordings of one fact compare as equal, and opposites do not."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from memadmin.backends.local import words

MOST_CHARACTERS = 4_000
MOST_EXTRAS = 3  # Words that a claim may add to another, and still be taken for it.

NOT = "not"


def _stems(text: str) -> frozenset[str]:
    return frozenset(words.stems(text))


# Longer forms come first, since each rule sees what the earlier ones left.
_SAME = [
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
_PARTS = re.compile(r"([.!?;。\n]+(?:\s|$)|,? (?:and|but|so|because)\b)")
_FILLER = _stems(
    """a an the i me my am is are be been being do does has have having he she him her his they them their we our you
    your it its this that s m re ve d in at on of to for with by as from user customer client person currently
    now still really also very actually just again these days right yes well ok please remember said says
    mentioned told note too where who years old"""
) - _stems("used")
_OF_CHANGE = _stems("again now")
# What changes a claim's meaning, however many other words are shared.
_MOODS = {
    NOT: _stems("not no never nor neither without stopped quit nicht kein keine pas nunca não non 不 没 ない せん"),
    "past": _stems("formerly previously was were had did once until ago former ex left"),
    "unsure": _stems("will ll would might may maybe if whether want plan hope wish considering thinking ask near"),
}
_OTHERS = _stems(
    """mother mom mum father dad parent sister brother son daughter child children kid wife husband partner girlfriend
    boyfriend friend colleague boss neighbor neighbour aunt uncle cousin grandmother grandfather family roommate"""
)
_SILENT = _FILLER.union(*_MOODS.values())


@dataclass(frozen=True)
class Claim:
    terms: tuple[str, ...]  # The stems that carry its meaning, in order.
    frame: frozenset[str]  # Whether it is denied, past, unsure or a question, and who else it is about.

    @cached_property
    def bag(self) -> frozenset[str]:
        return frozenset(self.terms)

    @property
    def denied(self) -> bool:
        return NOT in self.frame

    @property
    def is_plain(self) -> bool:
        """Whether it is said of the present, and for sure."""
        return self.frame.isdisjoint({"question", "unsure", "past"})

    def without(self, terms: frozenset[str]) -> "Claim":
        return Claim(tuple(term for term in self.terms if term not in terms), self.frame)

    def veiled(self, veil: Callable[[str], str]) -> "Claim":
        return Claim(tuple(map(veil, self.terms)), frozenset(map(veil, self.frame)))

    def runs_like(self, other: "Claim") -> bool:
        """Whether the shared terms are in one order. "Blue is my color" passes, and "coffee over tea" does not."""
        mine, theirs = ([term for term in a.terms if term in b.bag] for a, b in ((self, other), (other, self)))
        start = theirs.index(mine[0]) if mine else 0
        return mine == theirs[start:] + theirs[:start]

    def repeats(self, other: "Claim") -> bool:
        return self.bag == other.bag and self.frame == other.frame and self.runs_like(other)

    def restates(self, other: "Claim") -> bool:
        """Whether it says the same, with a little more or a little less."""
        fewer, more = sorted((self.bag, other.bag), key=len)
        near = fewer == more or (fewer < more and len(fewer) >= max(2, len(more) - MOST_EXTRAS))
        return near and self.frame == other.frame and self.runs_like(other)


def whole(text: str) -> Claim:
    return _claim(_plain(text))


def phrasing(text: str) -> list[str]:
    """Its own words, less filler. "I moved back" makes the same claim as "lives in", but tells of a change."""
    return [stem for stem in words.stems(text) if stem not in _FILLER or stem in _OF_CHANGE]


def claims(text: str) -> list[Claim]:
    """One for each clause."""
    return [claim for clause in _clauses(_plain(text)) if (claim := _claim(clause)).terms]


def _plain(text: str) -> str:
    text = text[:MOST_CHARACTERS].casefold().replace("’", "'")
    for pattern, plain in _SAME:
        text = pattern.sub(plain, text)
    return text


def _clauses(text: str) -> Iterator[str]:
    """A single word after "and" belongs to a list, and is no clause."""
    clause, *rest = _PARTS.split(text)
    for joint, part in zip(rest[::2], rest[1::2], strict=True):
        if joint.endswith("and") and len(_claim(part).terms) < 2 and not part.startswith((" is ", " i ", " i'm ")):
            clause += joint + part
        else:
            yield clause + joint
            clause = part
    yield clause


def _claim(text: str) -> Claim:
    stems = [stem for stem in words.stems(text) if stem not in ("and", "but", "so", "becaus")]
    frame = {mood for mood, signs in _MOODS.items() if not signs.isdisjoint(stems)}
    # "Her sister lives in Austin" is about someone else, and "lives in Austin with her sister" is not.
    frame |= _OTHERS.intersection(stems[: stems.index("with")] if "with" in stems else stems)
    if text.rstrip().endswith("?"):
        frame.add("question")
    return Claim(tuple(dict.fromkeys(stem for stem in stems if stem not in _SILENT)), frozenset(frame))
