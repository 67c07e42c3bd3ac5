"""Finds given terms in text and JSON, in any letter case and however a number is grouped, and takes them out."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Protocol

from memadmin.core.secrets import keyed_hash

REDACTED = "[redacted]"
MIN_DIGITS = 7  # A term with this many, and no more letters than digits, is a number: a card, an IBAN or a phone.
MAX_GAP = 3  # Characters between two groups of a number, as in " - ".
Mark = tuple[int, str]

# A letter or digit, but not of the scripts that are written without spaces, where a term can start anywhere.
_WORD = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"
_ALPHANUMERIC = re.compile(r"[^\W_]")
_INSIDE_A_WORD = re.compile(f"(?<={_WORD})(?={_WORD})")


class TermFinder(Protocol):
    def occur_in(self, value: Any) -> bool: ...


class Terms:
    """Matches whole words only, so that "Ana" is not found in "banana"."""

    def __init__(self, terms: Iterable[str]) -> None:
        spellings = {term.strip() for term in terms} - {""}
        # There are two ways to write ë.
        spellings |= {unicodedata.normalize(form, term) for term in spellings for form in ("NFC", "NFD")}
        self._terms = sorted(spellings, key=len, reverse=True)
        self._keywords = {_fold(max(term.split(), key=len)) for term in spellings}
        ungrouped = {_UngroupedText(term).text for term in spellings}
        self._numbers = sorted(filter(_is_number, ungrouped), key=len, reverse=True)
        self.taken: set[str] = set()  # As they were spelled where `redact` found them.

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Return the pattern of all terms. It matches the placeholder first, so that a term inside it is left alone."""
        return re.compile("|".join([re.escape(REDACTED), *map(_build_pattern, self._terms)]), re.IGNORECASE)

    @property
    def marks(self) -> list[Mark]:
        """Return the marks with which `HashedTerms` finds the terms again, even in a spelling not yet seen."""
        spellings = {" ".join(term.split()) for term in self._terms}
        return sorted(set(map(hash_term, {*spellings, *self._numbers, *self.taken})))

    def occur_in(self, value: Any) -> bool:
        return any(any(self._find_spans(text)) for text in _walk_texts(value) if self.may_be_in(text))

    def may_be_in(self, text: str) -> bool:
        """Return whether a term may be in the text. It is far quicker than the pattern, and misses no match."""
        return any(map(_fold(text).__contains__, self._keywords)) or self._may_contain_number(text)

    def redact(self, value: Any) -> Any:
        match value:
            case str():
                return self._redact_text(value)
            case dict():
                return {self.redact(name): self.redact(item) for name, item in value.items()}
            case list() | tuple():
                return type(value)(map(self.redact, value))
        return self.redact(str(value)) if self.occur_in(value) else value

    def _may_contain_number(self, text: str) -> bool:
        digits = _extract_digits(text) if self._numbers else ""
        return len(digits) >= MIN_DIGITS and any(_extract_digits(number) in digits for number in self._numbers)

    def _find_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield where the terms stand. Spans may overlap."""
        yield from (found.span() for found in self._pattern.finditer(text) if found[0] != REDACTED)
        if self._may_contain_number(text):
            ungrouped = _UngroupedText(text)
            for number in self._numbers:
                yield from ungrouped.spans(number)

    def _redact_text(self, text: str) -> str:
        parts = []
        done = 0
        for start, end in sorted(self._find_spans(text)):
            self.taken.add(text[start:end])
            if start >= done:
                parts += [text[done:start], REDACTED]
            done = max(done, end)
        return "".join([*parts, text[done:]])


class HashedTerms:
    """Finds terms that are known only by their marks: their lengths and keyed hashes."""

    def __init__(self, marks: Iterable[Iterable[Any]]) -> None:
        self._marks = {(length, digest) for length, digest in marks}
        self._lengths = {length for length, _ in self._marks}
        self.found: set[str] = set()  # As they were spelled where `occur_in` found them.

    def occur_in(self, value: Any) -> bool:
        parts = {part for text in set(_walk_texts(value)) for part in self._list_candidates(text)}
        found = {part for part in parts if hash_term(part) in self._marks}
        self.found |= found
        return bool(found)

    def _list_candidates(self, text: str) -> Iterator[str]:
        for spelling in {text, " ".join(text.split())}:
            edges = set(range(len(spelling) + 1)) - {found.start() for found in _INSIDE_A_WORD.finditer(spelling)}
            for length in self._lengths:
                yield from (spelling[start : start + length] for start in edges if start + length in edges)
        if len(_extract_digits(text)) >= MIN_DIGITS:
            characters = _UngroupedText(text).text
            for length in self._lengths:
                parts = (characters[start : start + length] for start in range(len(characters) - length + 1))
                yield from filter(_is_number, parts)


class _UngroupedText:
    """Keeps a text's letters and digits, without what stands between the groups of a number."""

    def __init__(self, original: str) -> None:
        self._original = original
        self._offsets: list[int] = []  # Where each character of `text` stands in the original.
        characters = []
        for found in _ALPHANUMERIC.finditer(original):
            if self._offsets and found.start() - self._offsets[-1] > MAX_GAP + 1:
                characters.append(" ")
                self._offsets.append(found.start())
            characters.append(str(int(found[0])) if found[0].isdecimal() else found[0].lower()[0])
            self._offsets.append(found.start())
        self.text = "".join(characters)

    def spans(self, number: str) -> Iterator[tuple[int, int]]:
        """Yield where a number stands in the original, unless it is only a part of a longer one."""
        offset = self.text.find(number)
        while offset >= 0:
            start = self._offsets[offset]
            end = self._offsets[offset + len(number) - 1] + 1
            if not (self._is_inside_token(start) or self._is_inside_token(end)):
                yield start, end
            offset = self.text.find(number, offset + 1)

    def _is_inside_token(self, offset: int) -> bool:
        pair = self._original[offset - 1 : offset + 1] if offset else ""
        return len(pair) == 2 and (pair.isdecimal() or (pair.isascii() and pair.isalpha()))


def hash_term(term: str) -> Mark:
    """Return a mark that recognises a term again without storing it."""
    return len(term), keyed_hash("term", term.lower())


def _extract_digits(text: str) -> str:
    digits = re.sub(r"\D+", "", text)
    return digits if digits.isascii() else "".join(str(int(digit)) for digit in digits)


def _is_number(characters: str) -> bool:
    return characters.isalnum() and len(_extract_digits(characters)) >= max(MIN_DIGITS, len(characters) / 2)


def _fold(text: str) -> str:
    """Fold case as `re.IGNORECASE` does, which takes Turkish's two other i's for the usual one."""
    return text.casefold().replace("\u0131", "i").replace("\u0307", "")


def _build_pattern(term: str) -> str:
    start = f"(?<!{_WORD})" if re.match(_WORD, term[0]) else ""
    end = f"(?!{_WORD})" if re.match(_WORD, term[-1]) else ""
    return start + r"\s+".join(map(re.escape, term.split())) + end


def _walk_texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _walk_texts(item)
    elif type(value) in (str, int):  # A phone or card number may have been stored as a number.
        yield str(value)
