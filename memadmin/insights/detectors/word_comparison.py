"""Compares texts word for word, which needs no knowledge of their language."""

import unicodedata
from itertools import pairwise

import regex

from memadmin.insights.detectors.language import detect_english

_TOKEN = regex.compile(r"\p{N}+(?:[.,:]\p{N}+)*|[\p{L}\p{M}]+|\S")
# Quotation marks, and a hyphen inside a word. A comma counts: "No, vive aquí" is no denial, and "No vive aquí" is.
_IGNORED = regex.compile(r"""["“”„«»「」¡]|(?<=\p{L})-(?=\p{L})""")
_STOPS = ".!;。！।۔ "
_SHORTENED = r"(?<!\b(?i:\p{L}|mrs?|ms|dr|prof|st|mt|jr|sr|vs|no|approx))"
_END = regex.compile(rf"(?:{_SHORTENED}\.|[!?;।۔؟])\s+|[。！？\n]\s*")
_MAY_BE_SHORTENED = regex.compile(r"(?:\b\p{L}{1,4}|\d)\.\s*$")


def normalize_words(text: str) -> str:
    """Return the text in one spelling, whatever its letter case, spacing and final stop. Accents and signs stay."""
    folded = unicodedata.normalize("NFC", text.lower()).replace("’", "'")
    return " ".join(_TOKEN.findall(_IGNORED.sub(" ", folded))).rstrip(_STOPS)


def split_sentences(text: str) -> list[str]:
    """Split a text into sentences. Outside English, a stop after a short word may mark an abbreviation, and is kept."""
    groups: list[list[str]] = []
    runs_on = False
    for start, end in pairwise([0, *(stop.end() for stop in _END.finditer(text)), len(text)]):
        piece = text[start:end]
        is_foreign = not detect_english(piece)
        if runs_on and is_foreign:
            groups[-1].append(piece)
        else:
            groups.append([piece])
        runs_on = is_foreign and bool(_MAY_BE_SHORTENED.search(piece))
    joined = ("".join(pieces).strip() for pieces in groups)
    return [sentence for sentence in joined if sentence]
