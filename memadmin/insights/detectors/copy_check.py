"""Tells whether a memory is a mere copy of a retracted one, and can go without anyone looking at it.

It is far stricter than the check for relearned facts.
Word stems take "old cars" for "cars", and "her client" for her.
"""

from memadmin.backends import words
from memadmin.insights.detectors import claims, language, word_comparison

_SUBJECTS = ("i ' m", "i am", "i", "my", "the user ' s", "the user", "user ' s", "user", "the customer", "customer")
_FILLER = frozenset({"a", "an", "the", "is", "are", "in", "currently"})

Statement = tuple[str, ...]


def is_copy(text: str, retracted: str, correction: str = "", name: str = "") -> bool:
    """Return whether each statement in `text` is one that the retracted memory, or its correction, makes too.

    `name` is the person's, which may open a statement.
    """
    if word_comparison.normalize_words(text) == word_comparison.normalize_words(retracted):
        return True
    subjects = [*_SUBJECTS, word_comparison.normalize_words(name), *word_comparison.normalize_words(name).split()[:1]]
    known = {*_list_statements(retracted, subjects), *_list_statements(correction, subjects)}
    return known.issuperset(_list_statements(text, subjects))


def _list_statements(text: str, subjects: list[str]) -> list[Statement]:
    statements: list[Statement] = []
    for sentence in word_comparison.split_sentences(text):
        parsed = claims.parse_clauses(sentence) if language.detect_english(sentence) else []
        clauses = [_drop_subject(clause.text, subjects) for clause in parsed]
        # In "Tom has a dog and lives in Austin", the second clause is Tom's too.
        is_divisible = len(clauses) > 1 and all(clause and language.is_verb(clause[0]) for clause in clauses)
        if is_divisible and sentence.endswith(parsed[-1].text):
            statements += map(_to_statement, clauses)
        elif parsed:
            statements.append(_to_statement(_drop_subject(sentence, subjects)))
        else:
            statements.append((word_comparison.normalize_words(sentence),))
    return statements


def _drop_subject(text: str, subjects: list[str]) -> list[str]:
    """Return an English text's usual words, without the opening ones that only name its person."""
    normalized = word_comparison.normalize_words(claims.replace_synonyms(text))
    subject = next((subject for subject in subjects if normalized.startswith(f"{subject} ")), "")
    return normalized.removeprefix(subject).split()


def _to_statement(tokens: list[str]) -> Statement:
    """Drop filler, and stem only the opening verb, so that "I live in" and "Lives in" are one statement."""
    kept = [word for word in tokens if word not in _FILLER]
    if kept and language.is_verb(kept[0]):
        kept[:1] = words.list_stems(kept[0].replace("have", "has"))
    return tuple(kept)
