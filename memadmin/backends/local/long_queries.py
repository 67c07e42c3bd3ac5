"""Finds the question at the end of a long query, which may be a whole chat."""

import regex

from memadmin.backends import words
from memadmin.core import limits

_BREAK = regex.compile(r"\n|\p{Sentence_Terminal}\s|[。！？]")
_FEWEST_WORDS = 4  # "Any ideas?" asks nothing without the sentence before it.
_QUESTION = regex.compile(r"[^\p{Sentence_Terminal}\n]+[?？؟]")
# "Can you help me with that?" only points back to what came before it.
_COURTESIES = frozenset(words.list_stems("advice help ideas please recommend suggest suggestions think thoughts tips"))
_LONGEST_MESSAGE = 2000  # Characters.


def is_chat(text: str) -> bool:
    """Return whether a long query's end matters more than its start."""
    was_cut = len(text) == limits.QUERY_END  # See `validation.clean_query`.
    if was_cut or len(text) > _LONGEST_MESSAGE:
        return True
    questions = _QUESTION.findall(find_last_sentences(text))
    return any(term.text not in _COURTESIES for question in questions for term in words.parse_query(question))


def find_last_sentences(text: str) -> str:
    """Return the fewest whole sentences at the end of `text` that say something, within the limit."""
    end = text.rstrip()[-limits.QUERY_END :]
    for boundary in reversed(list(_BREAK.finditer(end))):
        sentences = end[boundary.end() :]
        if len(words.list_stems(sentences)) >= _FEWEST_WORDS:
            return sentences
    return end
