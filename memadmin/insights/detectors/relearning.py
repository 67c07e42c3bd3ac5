"""Tells whether a text says again what a correction took back."""

from collections.abc import Callable
from dataclasses import dataclass

from memadmin.insights.detectors import pairs, wording
from memadmin.insights.detectors.claims import MOST_CHARACTERS, Claim, claims, whole

Veil = Callable[[str], str]

_IN_WORDS = "words: "


@dataclass(frozen=True, repr=False)
class Sentence:
    words: str
    readings: list[list[Claim]]  # For each clause: its claim, and perhaps that claim without the person's name.

    @property
    def claims(self) -> list[Claim]:
        return [clause[0] for clause in self.readings]


@dataclass(frozen=True, repr=False)
class Said:
    """A text, in the forms in which it is compared with what was retracted."""

    whole: frozenset[str]  # Letter for letter, and word for word.
    sentences: list[Sentence]

    @property
    def wordings(self) -> frozenset[str]:
        return self.whole.union(sentence.words for sentence in self.sentences)

    @property
    def claims(self) -> list[Claim]:
        return [claim for sentence in self.sentences for claim in sentence.claims]

    def veiled(self, veil: Veil) -> "Said":
        sentences = [
            Sentence(veil(sentence.words), [[claim.veiled(veil) for claim in clause] for clause in sentence.readings])
            for sentence in self.sentences
        ]
        return Said(frozenset(map(veil, self.whole)), sentences)


@dataclass(frozen=True, repr=False)
class Error:
    claim: Claim
    wrong: frozenset[str]  # Those of its terms, or else of its details, that the correction dropped.

    def veiled(self, veil: Veil) -> "Error":
        return Error(self.claim.veiled(veil), frozenset(map(veil, self.wrong)))

    def is_in(self, claim: Claim) -> bool:
        """ "Lives in Texas" is part of "Lives in Austin, Texas", but not the part that was wrong."""
        if not self.wrong:  # The correction only added to it, or reordered it.
            return claim.repeats(self.claim)
        if self.wrong.isdisjoint(self.claim.bag):
            has_wrong_part = claim.bag >= self.claim.bag and not self.wrong.isdisjoint(claim.details.features)
        else:
            has_wrong_part = not self.wrong.isdisjoint(claim.bag)
        return has_wrong_part and claim.restates(self.claim)


@dataclass(frozen=True, repr=False)
class Retracted:
    """What a correction took back."""

    wordings: frozenset[str]  # The old text and its changed sentences. They are known again in any language.
    errors: list[Error]  # Its wrong claims, which are known again in other English words too.
    standing: list[Claim]  # What is said in their place.
    allowed: frozenset[str] = frozenset()  # Whole texts that staff have written since, although they hold an error.

    def veiled(self, veil: Veil) -> "Retracted":
        errors, standing = [error.veiled(veil) for error in self.errors], [c.veiled(veil) for c in self.standing]
        return Retracted(frozenset(map(veil, self.wordings)), errors, standing, frozenset(map(veil, self.allowed)))

    def is_in(self, said: Said) -> bool:
        if not self.allowed.isdisjoint(said.whole):
            return False
        if not self.wordings.isdisjoint(said.wordings):
            return True
        clauses = (clause for sentence in said.sentences for clause in sentence.readings)
        wrong = (clause for clause in clauses if any(error.is_in(claim) for claim in clause for error in self.errors))
        return not all(map(self._stands, wrong))

    def _stands(self, clause: list[Claim]) -> bool:
        return any(claim.repeats(other) or claim == other for claim in clause for other in self.standing)


def said(text: str, name: str = "") -> Said:
    """Read a text, also without its person's name: "Maya lives in Austin" is how an extractor words it."""
    own, length = whole(name).bag, 0
    sentences: list[Sentence] = []
    for sentence in wording.sentences(text):
        length += len(sentence)
        found = claims(sentence) if length <= MOST_CHARACTERS or not sentences else []
        readings = [[claim, claim.without(own)] if claim.terms[0] in own else [claim] for claim in found]
        sentences.append(Sentence(_in_words(sentence), readings))
    return Said(frozenset({f"letters: {text}", _in_words(text)}), sentences)


def retracted(before: str, after: str = "", rival: str = "") -> Retracted:
    """Return what `before` said that `after` no longer does.

    `rival` is a memory that staff kept in a conflict with it. Only what conflicts with that one is taken back.
    """
    old, true = said(before), [said(text) for text in (after, rival) if text]
    standing = [claim for text in true for claim in text.claims]
    # "Thanks!" is no fact, although it stood beside one.
    telling = [s for s in old.sentences if len(old.sentences) == 1 or not _is_a_lone_word(s)]
    disputed = dict(pairs.disputed(before, rival)) if rival else {}
    wordings, errors = set(old.whole), []
    for sentence in telling:
        candidates = (claim for claim in sentence.claims if claim in disputed or not disputed)
        wrong = [claim for claim in candidates if not any(claim.repeats(other) for other in standing)]
        if wrong or not (sentence.claims or disputed):
            wordings.add(sentence.words)
        errors += [Error(claim, disputed.get(claim) or _dropped(claim, standing)) for claim in wrong if claim.english]
    for text in true:
        wordings -= text.wordings
    return Retracted(frozenset(wordings), errors, standing if errors else [])


def _in_words(text: str) -> str:
    return _IN_WORDS + (wording.words(text) or text)


def _is_a_lone_word(sentence: Sentence) -> bool:
    is_telling = any(claim.english or len(claim.terms) > 1 for claim in sentence.claims)
    return not is_telling and len(sentence.words.removeprefix(_IN_WORDS).split()) < 2


def _dropped(claim: Claim, standing: list[Claim]) -> frozenset[str]:
    alike = [c for c in standing if c.frame == claim.frame and (c.bag == claim.bag or c.runs_like(claim))]
    if not alike:
        return claim.bag
    nearest = max(alike, key=lambda other: len(other.bag & claim.bag))
    return claim.bag - nearest.bag or claim.details.features - nearest.details.features
