"""Finds given terms in text and JSON, in any letter case, and takes them out."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from memadmin.core.secrets import keyed_hash

BLANK = "[redacted]"
Mark = tuple[int, str]

# A letter or digit, but not of the scripts that are written without spaces, where a term can start anywhere.
_WORD = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"


class Terms:
    """Matches whole words only, so that "Ana" is not found in "banana"."""

    def __init__(self, terms: Iterable[str]) -> None:
        given = {each.strip() for each in terms} - {""}
        # There are two ways to write ë.
        given |= {unicodedata.normalize(form, term) for term in given for form in ("NFC", "NFD")}
        self._given = sorted(given, key=len, reverse=True)
        self._clues = {_fold(max(term.split(), key=len)) for term in given}
        self.taken: set[str] = set()  # As they were spelled where `take_out` found them.

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """A blank is matched first, so that a term within it is left alone."""
        return re.compile("|".join([re.escape(BLANK), *map(_pattern, self._given)]), re.IGNORECASE)

    def occur_in(self, value: Any) -> bool:
        texts = filter(self.may_be_in, _texts(value))
        return any(found != BLANK for text in texts for found in self._pattern.findall(text))

    def may_be_in(self, text: str) -> bool:
        """Far quicker than the pattern, and never false where that would match."""
        return any(map(_fold(text).__contains__, self._clues))

    def take_out(self, value: Any) -> Any:
        match value:
            case str():
                return self._pattern.sub(self._blank, value)
            case dict():
                return {self.take_out(name): self.take_out(item) for name, item in value.items()}
            case list() | tuple():
                return type(value)(map(self.take_out, value))
        return self.take_out(str(value)) if self.occur_in(value) else value

    def _blank(self, found: re.Match[str]) -> str:
        self.taken.update({found[0]} - {BLANK})
        return BLANK


def mark(term: str) -> Mark:
    """What recognises a term again, without holding it."""
    return len(term), keyed_hash("term", term.lower())


def marked_in(value: Any, marks: Iterable[Mark]) -> set[str]:
    wanted = set(marks)
    lengths = {length for length, _ in wanted}
    parts = (text[at : at + n] for text in set(_texts(value)) for n in lengths for at in range(len(text) - n + 1))
    return {part for part in parts if mark(part) in wanted}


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
