"""Splits a long text into passages, since one vector for all of it would blur each sentence, or miss it."""

import textwrap
from collections.abc import Iterator

import regex

LONG_TEXT = 300  # Bytes. A shorter text is one passage.
_SHORTEST = 24  # "Thanks." says too little to stand alone.
_LONGEST = 900  # About what the model reads at once.
_RUN_ON = 160  # A sentence longer than the model reads is cut into pieces of this many characters.

SENTENCE_BREAK = regex.compile(r"\n|\p{Sentence_Terminal}\s|[。！？]")


def split_passages(text: str, *, about: int) -> list[str]:
    """Return the text's sentences, joined so that there are `about` so many at most, unless they would be too long.

    The last sentence is kept apart, since what matters often follows what was pasted.
    """
    size = len(text.encode())
    if size <= LONG_TEXT:
        return [text]
    *sentences, last = list(_split_sentences(text)) or [""]
    shortest = max(size // about, _SHORTEST) if len(sentences) >= about else _SHORTEST
    passages: list[str] = []
    for sentence in sentences:
        length = len(passages[-1].encode()) if passages else _LONGEST
        if length < shortest and length + len(sentence.encode()) < _LONGEST:
            passages[-1] += f" {sentence}"
        else:
            passages.append(sentence)
    return [*passages, last]


def _split_sentences(text: str) -> Iterator[str]:
    start = 0
    for end in [*(boundary.end() for boundary in SENTENCE_BREAK.finditer(text)), len(text)]:
        sentence = text[start:end].strip()
        start = end
        if len(sentence.encode()) > _LONGEST:
            yield from textwrap.wrap(sentence, _RUN_ON)
        elif sentence:
            yield sentence
