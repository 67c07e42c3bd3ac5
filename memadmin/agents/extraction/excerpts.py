"""Splits a message that is too long for one call to the model."""

import re

_OPENING = 60  # Characters.
_BREAKS = (re.compile(r"\n|[.!?]\s|[。！？]"), re.compile(r"\s"))


def split_text(text: str, size: int) -> list[str]:
    """Return excerpts of at most `size` bytes. Each starts as the text does, since that may name the speaker."""
    opening = f"{text[:_OPENING]} […] "
    excerpts = []
    while len(text.encode()) > size:
        end = _find_break(text.encode()[:size].decode(errors="ignore"))
        excerpts.append(text[:end])
        text = opening + text[end:]
    return [*excerpts, text]


def _find_break(text: str) -> int:
    """Return where the last sentence in the second half of a text ends, or else the last word, or else the text."""
    for pattern in _BREAKS:
        ends = [found.end() for found in pattern.finditer(text, len(text) // 2)]
        if ends:
            return ends[-1]
    return len(text)
