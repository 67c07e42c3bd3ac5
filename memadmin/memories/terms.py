"""Finds given terms in text and JSON, in any letter case and however a number is grouped, and takes them out."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Protocol

from memadmin.core.secrets import keyed_hash

BLANK = "[redacted]"
FEWEST_DIGITS = 7  # A term with this many, and no more letters than digits, is a number: a card, an IBAN or a phone.
WIDEST_GAP = 3  # Characters between two groups of a number, as in " - ".
Mark = tuple[int, str]

# A letter or digit, but not of the scripts that are written without spaces, where a term can start anywhere.
_WORD = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"
_SIGN = re.compile(r"[^\W_]")
_INSIDE_A_WORD = re.compile(f"(?<={_WORD})(?={_WORD})")


class Search(Protocol):
    def occur_in(self, value: Any) -> bool: ...


class Terms:
    """Matches whole words only, so that "Ana" is not found in "banana"."""

    def __init__(self, terms: Iterable[str]) -> None:
        given = {each.strip() for each in terms} - {""}
        # There are two ways to write ë.
        given |= {unicodedata.normalize(form, term) for term in given for form in ("NFC", "NFD")}
        self._given = sorted(given, key=len, reverse=True)
        self._clues = {_fold(max(term.split(), key=len)) for term in given}
        self._numbers = sorted(filter(_is_number, {_Ungrouped(term).text for term in given}), key=len, reverse=True)
        self.taken: set[str] = set()  # As they were spelled where `take_out` found them.

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """A blank is matched first, so that a term within it is left alone."""
        return re.compile("|".join([re.escape(BLANK), *map(_pattern, self._given)]), re.IGNORECASE)

    @property
    def marks(self) -> list[Mark]:
        """What lets `Marked` find the terms again, also in a spelling that has yet to be seen."""
        spellings = {" ".join(term.split()) for term in self._given}
        return sorted(set(map(mark, {*spellings, *self._numbers, *self.taken})))

    def occur_in(self, value: Any) -> bool:
        return any(any(self._spans(text)) for text in _texts(value) if self.may_be_in(text))

    def may_be_in(self, text: str) -> bool:
        """Far quicker than the pattern, and never false where that would match."""
        return any(map(_fold(text).__contains__, self._clues)) or self._may_hold_a_number(text)

    def take_out(self, value: Any) -> Any:
        match value:
            case str():
                return self._blanked(value)
            case dict():
                return {self.take_out(name): self.take_out(item) for name, item in value.items()}
            case list() | tuple():
                return type(value)(map(self.take_out, value))
        return self.take_out(str(value)) if self.occur_in(value) else value

    def _may_hold_a_number(self, text: str) -> bool:
        digits = _digits(text) if self._numbers else ""
        return len(digits) >= FEWEST_DIGITS and any(_digits(number) in digits for number in self._numbers)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield where the terms stand. Spans may overlap."""
        yield from (found.span() for found in self._pattern.finditer(text) if found[0] != BLANK)
        if self._may_hold_a_number(text):
            ungrouped = _Ungrouped(text)
            for number in self._numbers:
                yield from ungrouped.spans(number)

    def _blanked(self, text: str) -> str:
        parts, done = [], 0
        for start, end in sorted(self._spans(text)):
            self.taken.add(text[start:end])
            if start >= done:
                parts += [text[done:start], BLANK]
            done = max(done, end)
        return "".join([*parts, text[done:]])


class Marked:
    """Finds terms that are known only by their marks."""

    def __init__(self, marks: Iterable[Iterable[Any]]) -> None:
        self._marks = {(length, digest) for length, digest in marks}
        self._lengths = {length for length, _ in self._marks}
        self.found: set[str] = set()  # As they were spelled where `occur_in` found them.

    def occur_in(self, value: Any) -> bool:
        parts = {part for text in set(_texts(value)) for part in self._candidates(text)}
        found = {part for part in parts if mark(part) in self._marks}
        self.found |= found
        return bool(found)

    def _candidates(self, text: str) -> Iterator[str]:
        for spelling in {text, " ".join(text.split())}:
            edges = set(range(len(spelling) + 1)) - {found.start() for found in _INSIDE_A_WORD.finditer(spelling)}
            yield from (spelling[at : at + n] for at in edges for n in self._lengths if at + n in edges)
        if len(_digits(text)) >= FEWEST_DIGITS:
            signs = _Ungrouped(text).text
            parts = (signs[at : at + n] for n in self._lengths for at in range(len(signs) - n + 1))
            yield from filter(_is_number, parts)


class _Ungrouped:
    """A text's letters and digits, without what stands between the groups of a number."""

    def __init__(self, original: str) -> None:
        self._original = original
        self._places: list[int] = []  # Where each character of `text` stands in the original.
        signs = []
        for found in _SIGN.finditer(original):
            if self._places and found.start() - self._places[-1] > WIDEST_GAP + 1:
                signs.append(" ")
                self._places.append(found.start())
            signs.append(str(int(found[0])) if found[0].isdecimal() else found[0].lower()[0])
            self._places.append(found.start())
        self.text = "".join(signs)

    def spans(self, number: str) -> Iterator[tuple[int, int]]:
        """Yield where a number stands in the original, unless it is only a part of a longer one."""
        at = self.text.find(number)
        while at >= 0:
            start, end = self._places[at], self._places[at + len(number) - 1] + 1
            if not (self._runs_on(start) or self._runs_on(end)):
                yield start, end
            at = self.text.find(number, at + 1)

    def _runs_on(self, place: int) -> bool:
        pair = self._original[place - 1 : place + 1] if place else ""
        return len(pair) == 2 and (pair.isdecimal() or (pair.isascii() and pair.isalpha()))


def mark(term: str) -> Mark:
    """What recognises a term again, without holding it."""
    return len(term), keyed_hash("term", term.lower())


def _digits(text: str) -> str:
    digits = re.sub(r"\D+", "", text)
    return digits if digits.isascii() else "".join(str(int(digit)) for digit in digits)


def _is_number(signs: str) -> bool:
    return signs.isalnum() and len(_digits(signs)) >= max(FEWEST_DIGITS, len(signs) / 2)


def _fold(text: str) -> str:
    """Makes equal all that `re.IGNORECASE` does, which takes Turkish's two other i's for the usual one."""
    return text.casefold().replace("\u0131", "i").replace("\u0307", "")


def _pattern(term: str) -> str:
    start, end = (bool(re.match(_WORD, edge)) for edge in (term[0], term[-1]))
    return f"(?<!{_WORD})" * start + r"\s+".join(map(re.escape, term.split())) + f"(?!{_WORD})" * end


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
    elif type(value) in (str, int):  # A phone or card number may have been stored as a number.
        yield str(value)
