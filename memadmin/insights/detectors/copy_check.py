"""Tells whether a memory is a mere copy of a retracted one, and can go without anyone looking at it.

It is far stricter than the check for relearned facts.
Word stems take "old cars" for "cars", and "her client" for her.
"""

from memadmin.backends import words
from memadmin.insights.detectors import claims, language, word_comparison

_SUBJECTS = ("i ' m", "i am", "i", "my", "the user ' s", "the user", "user ' s", "user", "the customer", "customer")
_IDLE = frozenset({"a", "an", "the", "is", "are", "in", "currently"})

Statement = tuple[str, ...]


def is_copy(text: str, retracted: str, correction: str = "", name: str = "") -> bool:
    """Return whether each statement in `text` is one that the retracted memory, or its correction, makes too.

    `name` is the person's, which may open a statement.
    """
    if word_comparison.words(text) == word_comparison.words(retracted):
        return True
    subjects = [*_SUBJECTS, word_comparison.words(name), *word_comparison.words(name).split()[:1]]
    known = {*_statements(retracted, subjects), *_statements(correction, subjects)}
    return known.issuperset(_statements(text, subjects))


def _statements(text: str, subjects: list[str]) -> list[Statement]:
    statements: list[Statement] = []
    for sentence in word_comparison.sentences(text):
        parts = claims.parts(sentence) if language.english(sentence) else []
        clauses = [_spoken(part.text, subjects) for part in parts]
        # In "Tom has a dog and lives in Austin", the second clause is Tom's too.
        is_divisible = len(clauses) > 1 and all(clause and language.is_verb(clause[0]) for clause in clauses)
        if is_divisible and sentence.endswith(parts[-1].text):
            statements += map(_bare, clauses)
        elif parts:
            statements.append(_bare(_spoken(sentence, subjects)))
        else:
            statements.append((word_comparison.words(sentence),))
    return statements


def _spoken(text: str, subjects: list[str]) -> list[str]:
    """Return an English text's usual words, without the opening ones that only name its person."""
    normalized = word_comparison.words(claims.in_usual_words(text))
    subject = next((subject for subject in subjects if normalized.startswith(f"{subject} ")), "")
    return normalized.removeprefix(subject).split()


def _bare(tokens: list[str]) -> Statement:
    """Drop filler, and stem only the opening verb, so that "I live in" and "Lives in" are one statement."""
    kept = [word for word in tokens if word not in _IDLE]
    if kept and language.is_verb(kept[0]):
        kept[:1] = words.stems(kept[0].replace("have", "has"))
    return tuple(kept)
