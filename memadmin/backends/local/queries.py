"""Prepares a query for scoring. A long one is scored in parts, since its subject may be anywhere in it."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

import numpy as np
import regex

from memadmin.backends import periods, words
from memadmin.backends.contract import Search
from memadmin.backends.cues import asks_about_now
from memadmin.backends.inference.embedders import Embedder
from memadmin.backends.inference.passages import SENTENCE_BREAK, split_passages
from memadmin.backends.inference.vectors import normalize
from memadmin.core import limits

# A long query's end is its last sentences. What leads up to them counts for less, and only by its meaning.
_BACKGROUND_LENGTH = 1000
_BACKGROUND_WEIGHT = 0.5
_FEWEST_WORDS = 4  # "Any ideas?" asks nothing without the sentence before it.
_MOST_QUESTIONS = 4
_PASSAGES = 16
_LONGEST_MESSAGE = 2000  # Characters.
_QUESTION = regex.compile(r"(?<![^\p{Sentence_Terminal}\n])[^\p{Sentence_Terminal}\n]+[?？؟]")
# "Can you help me with that?" only points back to what came before it.
_COURTESIES = frozenset(words.list_stems("advice help ideas please recommend suggest suggestions think thoughts tips"))
# With these and a time, a query asks for everything of that time.
_VAGUE_WORDS = frozenset(
    words.list_keywords(
        """happen happened happening doing done go went get got up say said tell told talk talked discuss mention learn
        remember memories know new anything everything user customer gemacht passiert hice hizo pasó fait passé делал
        делала было произошло 做 干 发生 起"""
    )
)


class PartRole(Enum):
    MAIN = auto()  # A short query, or a long one's start or question.
    END = auto()
    ASIDE = auto()  # One of many passages, some of which would match by chance.


@dataclass(frozen=True, repr=False)
class QueryPart:
    role: PartRole
    texts: list[str]  # What the model reads: the text and, for an end, what leads up to it.
    terms: list[words.Term]
    period: periods.Period | None = None
    asks_only_when: bool = False  # It has no subject but its period.


class PendingVectors:
    """The vectors of some texts, which may still be in the making."""

    def __init__(self, embedder: Embedder, texts: list[str]) -> None:
        self.calibration = embedder.calibration
        self._positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
        self._wait = embedder.start_embedding(list(self._positions))

    def get(self, text: str) -> np.ndarray:
        return self.calibration.standardize(self._wait()[self._positions[text]])


class EncodedQuery:
    """A part with its vector. The model makes that while the caller reads the scope and counts words."""

    def __init__(self, part: QueryPart, vectors: PendingVectors | None = None) -> None:
        self.part = part
        self.terms = part.terms
        self.calibration = vectors.calibration if vectors else None
        self.dimensions = vectors.calibration.dimensions if vectors else 0
        self._vectors = vectors

    @cached_property
    def vector(self) -> np.ndarray:
        """The query's unit vector, which is empty if it goes by words alone."""
        if not self._vectors:
            return np.zeros(0, np.float32)
        question, *background = map(self._vectors.get, self.part.texts)
        refined = self._vectors.calibration.refine_query(question)
        return normalize(refined + _BACKGROUND_WEIGHT * background[0]) if background else refined


def split_query(search: Search, now: datetime) -> list[QueryPart]:
    """Return the parts to score. The last is the one that says best what is asked."""

    def build(role: PartRole, text: str, *background: str) -> QueryPart:
        period = None if role is PartRole.ASIDE else periods.find_period(text, now)
        return _build_part(role, [text, *background], period, typing=search.typing and role is not PartRole.ASIDE)

    text = search.text.rstrip()
    if len(search.text) < limits.QUERY_END:
        return [build(PartRole.MAIN, search.text)]
    ending = find_last_sentences(text)
    questions = [question.strip() for question in _QUESTION.findall(text.removesuffix(ending)) if _asks(question)]
    questions = [question[-limits.QUERY_END :] for question in dict.fromkeys(questions)][-_MOST_QUESTIONS:]
    return [
        *(build(PartRole.ASIDE, passage) for passage in dict.fromkeys(split_passages(text, about=_PASSAGES))),
        *(build(PartRole.MAIN, main) for main in (text[:_BACKGROUND_LENGTH], *questions)),
        *([build(PartRole.END, ending)] if _asks(ending) and _QUESTION.search(ending) else []),
        build(PartRole.END, ending, text[-_BACKGROUND_LENGTH:]),
    ]


def encode_parts(parts: list[QueryPart], embedder: Embedder | None) -> list[EncodedQuery]:
    """Start to embed the parts. One that the model cannot read goes by words."""
    readable = [part for part in parts if embedder and embedder.can_read(part.texts[0])]
    texts = [text for part in readable for text in part.texts]
    vectors = PendingVectors(embedder, texts) if embedder and texts else None
    return [EncodedQuery(part, vectors if part in readable else None) for part in parts]


def is_chat(text: str) -> bool:
    """Return whether a long query may be a whole chat, whose end matters more than its start."""
    was_cut = len(text) == limits.QUERY_END  # See `validation.clean_query`.
    return was_cut or len(text) > _LONGEST_MESSAGE or any(map(_asks, _QUESTION.findall(find_last_sentences(text))))


def find_last_sentences(text: str) -> str:
    """Return the fewest whole sentences at the end of `text` that say something, within the limit."""
    end = text.rstrip()[-limits.QUERY_END :]
    for boundary in reversed(list(SENTENCE_BREAK.finditer(end))):
        sentences = end[boundary.end() :]
        if len(words.list_stems(sentences)) >= _FEWEST_WORDS:
            return sentences
    return end


def _asks(question: str) -> bool:
    return not _COURTESIES.issuperset(words.list_keywords(question))


def _build_part(role: PartRole, texts: list[str], period: periods.Period | None, *, typing: bool) -> QueryPart:
    if not period:
        return QueryPart(role, texts, words.parse_query(texts[0], typing=typing))
    rest = texts[0].replace(period.phrase, " ")
    asks_only_when = _VAGUE_WORDS.issuperset(words.list_keywords(rest))
    is_incidental = period.is_ongoing and not asks_only_when and asks_about_now(rest)  # "What shall I cook today?"
    if is_incidental or (typing and asks_only_when):  # Staff filter by date, and may delete all that matches.
        return _build_part(role, texts, None, typing=typing)
    text = rest if period.is_relative and rest.strip() and not typing else texts[0]  # A memory's "today" is another.
    return QueryPart(role, [text, *texts[1:]], words.parse_query(text, typing=typing), period, asks_only_when)
