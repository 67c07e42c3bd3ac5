"""Splits text in any script into the terms that search matches."""

import threading
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import regex
import Stemmer

from memadmin.backends.memory import Memory

_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = r"\p{L}\p{M}\p{N}"
_WORD = regex.compile(
    rf"(?P<unspaced>[[{_UNSPACED}]&&[{_LETTER}]]+)|[[{_LETTER}]--[{_UNSPACED}]]+|\p{{Extended_Pictographic}}",
    regex.VERSION1,
)
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+")
_FILLER = frozenset(
    """a about am an and any are as at be been being but by can could d did do does for from had has have he her hers
    him his how i if in into is it its ll m me my of on or our re s she should so some t than that the their them there
    these they this those to us ve was we were what when where which who whom whose why will with would you your
    """.split()  # noqa: SIM905
)
_local = threading.local()


@dataclass(frozen=True)
class Term:
    text: str
    prefix: bool = False

    @property
    def needle(self) -> str:
        """What to look for in an `index`."""
        return f" {self.text}" if self.prefix else f" {self.text} "

    def matches(self, term: str) -> bool:
        return term.startswith(self.text) if self.prefix else term == self.text


def index(memory: Memory) -> str:
    """A memory's terms, each with a space of its own on both sides, so that `str.count` finds them.

    Its month and year are among them, because people ask what happened "in June".
    """
    text = " ".join([memory.wording, *memory.tags, *memory.all_categories, f"{memory.created_at:%B %Y}"])
    return "".join(f" {term} " for term in _stem(list(_split(text))))


def query_terms(text: str, *, typing: bool = False, limit: int = 64) -> list[Term]:
    every = list(_split(text))
    telling = [word for word in every if word not in _FILLER] or every
    stems = list(dict.fromkeys(_stem(telling)))[:limit]
    unfinished = _stem(every[-1:]) if typing else []
    return [Term(stem, prefix=stem in unfinished) for stem in stems]


def spans(text: str, terms: list[Term]) -> Iterator[tuple[int, int]]:
    """Where the terms stand in `text`, in order. Spans may overlap."""
    for match in _WORD.finditer(text):
        pieces = _pieces(match[0]) if match["unspaced"] else [(0, match[0])]
        for offset, piece in pieces:
            if any(term.matches(stem) for stem in _stem([_fold(piece)]) for term in terms):
                yield match.start() + offset, match.start() + offset + len(piece)


def _split(text: str) -> Iterator[str]:
    for match in _WORD.finditer(_fold(text)):
        if match["unspaced"]:
            yield from (piece for _, piece in _pieces(match[0]))
        else:
            yield match[0]


def _pieces(run: str) -> list[tuple[int, str]]:
    """Scripts written without spaces are matched by single characters and pairs of them."""
    return [(at, run[at : at + size]) for at in range(len(run)) for size in (1, 2) if at + size <= len(run)]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _stem(words: list[str]) -> list[str]:
    if not hasattr(_local, "stemmer"):  # A stemmer keeps state, so threads cannot share one.
        _local.stemmer = Stemmer.Stemmer("english")
    return _local.stemmer.stemWords(words)
