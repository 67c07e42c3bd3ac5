"""Finds the question at the end of a long query, which may be a whole chat."""

import regex

from memadmin.backends.local import words
from memadmin.core import limits

_BREAK = regex.compile(r"\n|\p{Sentence_Terminal}\s|[。！？]")
_FEWEST_WORDS = 4  # "Any ideas?" asks nothing without the sentence before it.
_QUESTION_MARK = regex.compile("[?？؟]")
_LONGEST_MESSAGE = 2000  # Characters.


def is_chat(text: str) -> bool:
    """Return whether a long query's end matters more than its start."""
    was_cut = len(text) == limits.QUERY_END  # See `values.clean_query`.
    return was_cut or len(text) > _LONGEST_MESSAGE or bool(_QUESTION_MARK.search(last_sentences(text)))


def last_sentences(text: str) -> str:
    """Return the fewest whole sentences at the end of `text` that say something, within the limit."""
    end = text.rstrip()[-limits.QUERY_END :]
    for found in reversed(list(_BREAK.finditer(end))):
        sentences = end[found.end() :]
        if len(words.stems(sentences)) >= _FEWEST_WORDS:
            return sentences
    return end
