"""Splits text in any script into the terms that search matches."""

import threading
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import regex
import Stemmer
from anyascii import anyascii

from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks

_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = r"\p{L}\p{M}\p{N}"
_WORD = regex.compile(
    rf"(?P<unspaced>[[{_UNSPACED}]&&[{_LETTER}]]+)|[[{_LETTER}]--[{_UNSPACED}]]+|\p{{Extended_Pictographic}}",
    regex.VERSION1,
)
_IS_UNSPACED = regex.compile(f"[{_UNSPACED}]")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+")
_JSON_ESCAPE = regex.compile(r"\\(?:u[0-9a-f]{4}|.)")
_UNDECOMPOSED = regex.compile(r"[\p{Latin}--\p{ASCII}]", regex.VERSION1)
# A query leaves out those of the language that it has most of, since "die" and "son" mean something in English.
_STOP_WORDS = [
    frozenset(words.split())
    for words in (
        """a about am an and any are as at be been being but by can could d did do does for from had has have he her
        hers him his how i if in into is it its ll m me my of on or our re s she should so some t than that the their
        them there these they this those to us ve was we were what when where which who whom whose why will with would
        you your""",
        """am an auf aus bei bin das dem den der des die ein eine einem einen einer er es fur habe haben hat ich ihr
        ihre im in ist mein meine meinem meinen meiner mich mir mit sein seine sich sie sind und von wann warum was
        welche welchem welchen welcher welches wer wie wir wo woher wohin zu zum zur""",
        """a al como con cual cuales cuando cuanto cuantos de del donde el ella en es esta estoy la las le lo los me mi
        mis para por que quien se son soy su sus tengo tiene un una y yo""",
        """a ai au aux ce comment dans de des du elle en est et il j je l la le les ma mes mon ou pour qu quand que quel
        quelle qui sa ses son suis un une""",
        """в где для его ее ей ему есть и из к как какая какие каким какое какой какую кем когда кто куда ли меня мне
        мое мои мой моя на него нее о он она по с сколько у чем что я""",
    )
]
# In Japanese and Chinese: what is written in hiragana alone, or has a pronoun, a particle or a question word in it.
_UNSPACED_STOP_WORD = regex.compile(
    r"\p{Hiragana}+|\p{Hiragana}.|.?[はがをにのでと何私我你他她的了是吗呢什么哪谁有在].?"
)
_local = threading.local()


@dataclass(frozen=True)
class Term:
    text: str
    prefix: bool = False

    def count(self, index_texts: Sequence[str]) -> list[int]:
        """Return how often the term occurs in each of these texts from `build_index_text`."""
        if not self.prefix:
            needle = f" {self.text} "
            return [text.count(needle) for text in index_texts]
        stem_start = f" {self.text}"
        word_start = f"\t{self.text}"
        return [text.count(stem_start) or text.count(word_start) for text in index_texts]


def build_index_text(memory: Memory) -> str:
    """Return a memory's terms, each with a space of its own on both sides, so that `str.count` finds them.

    Its month and year are among them, because people ask what happened "in June". Words that stemming shortened
    follow, each after a tab, because someone typing "adoption" passes "adoptio", which is no prefix of "adopt".
    """
    wording = memory.text or _JSON_ESCAPE.sub(" ", memory.wording)
    text = " ".join([wording, *memory.tags, *memory.all_categories, f"{memory.created_at:%B %Y}"])
    words = _split_words(fold_letters(text))
    stems = _stem_words(words)
    shortened = dict.fromkeys(word for word, stem in zip(words, stems, strict=True) if not stem.startswith(word))
    return "".join([*(f" {stem} " for stem in stems), *(f"\t{word}" for word in shortened)])


def parse_query(text: str, *, typing: bool = False, limit: int = 64) -> list[Term]:
    words = _split_words(fold_letters(text))
    keywords = _drop_stop_words(words) or words
    stems = list(dict.fromkeys(_stem_words(keywords)))[:limit]
    unfinished = _stem_words(words[-1:]) if typing and not _IS_UNSPACED.match("".join(words[-1:])) else []
    return [Term(stem, prefix=stem in unfinished) for stem in stems]


def list_date_phrases(day: date) -> list[Term]:
    """Return the ways in which a text may name a day, each as one term of several words."""
    spellings = (f"{day.day} {day:%B %Y}", f"{day:%B} {day.day} {day.year}", day.isoformat())
    return [Term("  ".join(list_stems(spelling))) for spelling in spellings]


def list_keywords(text: str) -> list[str]:
    """Return the stems of the words that say what a text is about."""
    return _stem_words(_drop_stop_words(_split_words(fold_letters(text))))


def list_stems(text: str) -> list[str]:
    """Return the stem of every word. Retractions keep hashes of these, so letters such as "ø" stay as they are."""
    return _stem_words(_split_words(_drop_accents(text)))


def fold_letters(text: str) -> str:
    """Return the text as search compares it: in lower case, and with plain letters for "é", "ø", "ł" and "ё"."""
    folded = _drop_accents(text)
    if folded.isascii():
        return folded
    return _UNDECOMPOSED.sub(lambda letter: anyascii(letter[0]).lower(), folded).replace("ё", "е")


def find_spans(text: str, terms: list[Term]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each place where a term occurs in `text`, in order. Spans may overlap."""
    pieces = (
        (match.start() + offset, piece)
        for match in _WORD.finditer(text, concurrent=False)
        for offset, piece in (_split_unspaced(match[0]) if match["unspaced"] else [(0, match[0])])
    )
    whole = {term.text for term in terms}
    prefixes = tuple(term.text for term in terms if term.prefix)
    for chunk in chunks(pieces):  # Whoever wants only the first does not pay for the rest of a long text.
        folded = [fold_letters(piece) for _, piece in chunk]
        for (start, piece), word, stem in zip(chunk, folded, _stem_words(folded), strict=True):
            if stem in whole or stem.startswith(prefixes) or word.startswith(prefixes):
                yield start, start + len(piece)


def _drop_stop_words(words: list[str]) -> list[str]:
    stop_words = max(_STOP_WORDS, key=lambda language: len(language.intersection(words)))
    return [word for word in words if word not in stop_words and not _UNSPACED_STOP_WORD.fullmatch(word)]


def _split_words(folded: str) -> list[str]:
    words = []
    for match in _WORD.finditer(folded, concurrent=False):  # Or each word would let other threads in.
        words += [piece for _, piece in _split_unspaced(match[0])] if match["unspaced"] else [match[0]]
    return words


def _split_unspaced(run: str) -> list[tuple[int, str]]:
    """Return each character and each pair of characters, after its offset. Scripts without spaces match by these."""
    return [(at, run[at : at + size]) for at in range(len(run)) for size in (1, 2) if at + size <= len(run)]


def _drop_accents(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))


def _stem_words(words: list[str]) -> list[str]:
    if not hasattr(_local, "stemmer"):  # A stemmer keeps state, so threads cannot share one.
        _local.stemmer = Stemmer.Stemmer("english", 0)  # No cache: each thread would keep 10,000 of people's words.
    return _local.stemmer.stemWords(words)
