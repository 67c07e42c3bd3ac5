"""Works out what a memory says beside its conflict with another, so that losing the conflict loses no other fact.

A wrong cut would make up a fact, so a text is only cut where a new statement plainly begins.
"""

import re
from dataclasses import dataclass

from django.utils.text import capfirst

from memadmin.insights.detectors import pairs
from memadmin.insights.detectors.claims import MOST_CHARACTERS, NOT, parse_claim

_AUXILIARY = r"(?:am|is|are|was|were|has|have|had|do|does|did|can|cannot|will)(?:n['’]t)?"
_VERB = rf"""(?:{_AUXILIARY}|allergic|based|born|married|moved|relocated|studies|goes
    |(?:live|reside|like|love|enjoy|dislike|hate|prefer|need|own|speak|eat|drive|take|avoid|wear|want)s?
    |works|drinks|plays|travels|uses|keeps|runs|collects|pays|work(?=\ (?:at|for|as)\b))\b"""
_PRONOUN = r"(?:i|she|he|they|we)\b"
_ADVERB = r"(?:(?:also|currently|now|still|recently|just)\ )?"
_FLAGS = re.IGNORECASE | re.VERBOSE

_STATEMENT = rf"(?:{_PRONOUN}|{_ADVERB}(?:never\ )?{_VERB})"
# "St. Louis" and "J. Smith" end no sentence.
_SENTENCE_END = re.compile(
    rf"""\s*\n\s* | (?<=。)\s* | (?<=[.!?;])\s+(?={_STATEMENT})
    | (?-i:(?<=[.!?;])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\b[A-Z][a-z]{{2}}\.)\s+(?![a-z\d\s]))""",
    _FLAGS,
)
_CONJUNCTION = re.compile(rf"(,?\ (?:and|but)\ |,\ )(?={_STATEMENT})", _FLAGS)
_SUBJECT = re.compile(rf"(.*?){_ADVERB}(?:\b{_VERB}|['’](?:m|re|ve)\b)", _FLAGS)
_OWN_SUBJECT = re.compile(_PRONOUN, _FLAGS)
_STANDS_AFTER_A_DENIAL = re.compile(rf"{_PRONOUN}|{_AUXILIARY}\b", _FLAGS)
_POINTS_BACK = re.compile(r"\b(?:there|it|its|that|which)\b", _FLAGS)
_LIST = re.compile(r"[,;&、，]|\b(?:and|or|but)\b", _FLAGS)


@dataclass(frozen=True, repr=False)
class _Clause(pairs.ComparedText):
    conjunction: str = ""  # What joins it to the clause before. Blank if it opens a sentence.


def find_remainder(losing: str, kept: str) -> str | None:
    """Return what should stay of the text `losing` when `kept` wins.

    It is blank if that is nothing, and None if it takes a person to tell the rest from the part in conflict.
    """
    if len(losing) > MOST_CHARACTERS:
        return None
    winner = pairs.ComparedText(kept)
    sentences = _split_sentences(losing)
    clauses = [clause for sentence in sentences for clause in sentence]
    contested = [clause for clause in clauses if pairs.are_in_conflict(clause, winner)]
    if not contested or not all(_is_only_the_conflict(clause, winner) for clause in contested):
        return None
    kept_clauses = [clause for sentence in _split_sentences(kept) for clause in sentence]
    uncontested = (clause for clause in clauses if clause not in contested)
    staying = [clause for clause in uncontested if not any(pairs.are_duplicates(clause, own) for own in kept_clauses)]
    # "Her sister lives in Denver. She is vegan." and "Lives in Denver and likes it there" lean on the part that goes.
    is_about_another = any(clause.overall.frame - {NOT} for clause in contested)
    if staying and (is_about_another or any(_POINTS_BACK.search(clause.text) for clause in staying)):
        return None
    rebuilt = [_rebuild_sentence(sentence, staying) for sentence in sentences]
    if None in rebuilt:
        return None
    text = " ".join(filter(None, rebuilt)).removesuffix(";")
    return text if rebuilt[0] else capfirst(text)


def lists_more(text: str, other: str) -> bool:
    """Return whether one of two near duplicates names something more: "peanuts and shellfish" beside "peanuts"."""
    return len(_LIST.findall(text)) > len(_LIST.findall(other)) and not parse_claim(text).bag <= parse_claim(other).bag


def _split_sentences(text: str) -> list[list[_Clause]]:
    sentences = []
    for sentence in filter(None, _SENTENCE_END.split(text.strip())):
        parts = ["", *_CONJUNCTION.split(sentence)]
        sentences.append([_Clause(parts[index + 1], conjunction=parts[index]) for index in range(0, len(parts), 2)])
    return sentences


def _is_only_the_conflict(clause: _Clause, winner: pairs.ComparedText) -> bool:
    """Return whether a clause has no words of its own beyond the value in dispute."""
    disputed = set().union(*(clause.slots[slot] - winner.slots[slot] for slot in clause.slots.keys() & winner.slots))
    # A value that has capitals ends with them: "Works at Acme remotely" says more than where.
    allowed = len(disputed & clause.names or disputed) or (0 if _LIST.search(clause.text) else 1)
    return len(clause.overall.bag - winner.overall.bag) <= allowed


def _rebuild_sentence(sentence: list[_Clause], staying: list[_Clause]) -> str | None:
    """Return the sentence with only the clauses that stay, or None if they would then say something else."""
    text = subject = ""
    is_denied = follows_a_cut = False
    for clause in sentence:
        has_subject = not clause.conjunction or bool(_OWN_SUBJECT.match(clause.text))
        if has_subject:
            opening = _SUBJECT.match(clause.text)
            subject = opening[1].strip() if opening else ""
        if clause not in staying:
            is_denied = is_denied or clause.overall.is_denied
            follows_a_cut = True
            continue
        words = clause.text
        if follows_a_cut and not has_subject:
            if parse_claim(subject).frame or (is_denied and not _STANDS_AFTER_A_DENIAL.match(words)):
                return None
            if not text.casefold().startswith(subject.casefold()):
                words = f"{subject} {words}"
        if text:
            text += clause.conjunction + words
        else:
            text = capfirst(words) if follows_a_cut else words
        follows_a_cut = False
    if text and follows_a_cut and sentence[-1].text.endswith((".", "!", ";")):
        text += sentence[-1].text[-1]
    return text
