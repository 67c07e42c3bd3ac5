"""Tells whether a text says again what a correction took back, and whether it is a mere copy of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from memadmin.backends import words
from memadmin.insights.detectors import claims, language, pairs
from memadmin.insights.detectors.claims import Claim

Hasher = Callable[[str], str]
Statement = tuple[str, ...]

_IN_WORDS = "words: "
_SUBJECTS = ("i ' m", "i am", "i", "my", "the user ' s", "the user", "user ' s", "user", "the customer", "customer")
_COPY_FILLER = frozenset({"a", "an", "the", "is", "are", "in", "currently"})


@dataclass(frozen=True, repr=False)
class ParsedSentence:
    words: str
    readings: list[list[Claim]]  # For each clause: its claim, and perhaps that claim without the person's name.

    @property
    def claims(self) -> list[Claim]:
        return [clause[0] for clause in self.readings]


@dataclass(frozen=True, repr=False)
class ParsedText:
    """A text, in the forms in which it is compared with what was retracted."""

    full_wordings: frozenset[str]  # The whole text, letter for letter and word for word.
    sentences: list[ParsedSentence]

    @property
    def wordings(self) -> frozenset[str]:
        return self.full_wordings.union(sentence.words for sentence in self.sentences)

    def hashed(self, hash_term: Hasher) -> "ParsedText":
        sentences = []
        for sentence in self.sentences:
            readings = [[claim.hashed(hash_term) for claim in clause] for clause in sentence.readings]
            sentences.append(ParsedSentence(hash_term(sentence.words), readings))
        return ParsedText(frozenset(map(hash_term, self.full_wordings)), sentences)


@dataclass(frozen=True, repr=False)
class WrongClaim:
    """A claim that a correction took back."""

    claim: Claim
    wrong: frozenset[str]  # Those of its terms, or else of its details, that the correction dropped.

    def is_in(self, claim: Claim) -> bool:
        """Return whether a claim repeats the wrong part, as "Lives in Texas" does not of "Lives in Austin, Texas"."""
        if not self.wrong:  # The correction only added to it, or reordered it.
            return claim.repeats(self.claim)
        if self.wrong.isdisjoint(self.claim.bag):
            has_wrong_part = claim.bag >= self.claim.bag and not self.wrong.isdisjoint(claim.details.features)
        else:
            has_wrong_part = not self.wrong.isdisjoint(claim.bag)
        return has_wrong_part and claim.restates(self.claim)


@dataclass(frozen=True, repr=False)
class RetractedText:
    """The wordings and claims that a correction took back."""

    wordings: frozenset[str]  # The old text and its changed sentences. They are recognised in any language.
    errors: list[WrongClaim]  # Its wrong claims, which are recognised in other English words too.
    true_claims: list[Claim]  # What is said in their place.
    allowed: frozenset[str] = frozenset()  # Whole texts that staff have written since, although they contain an error.

    def hashed(self, hash_term: Hasher) -> "RetractedText":
        errors = [WrongClaim(old.claim.hashed(hash_term), frozenset(map(hash_term, old.wrong))) for old in self.errors]
        true_claims = [claim.hashed(hash_term) for claim in self.true_claims]
        return RetractedText(frozenset(map(hash_term, self.wordings)), errors, true_claims)

    def is_in(self, text: ParsedText) -> bool:
        if not self.allowed.isdisjoint(text.full_wordings):
            return False
        if not self.wordings.isdisjoint(text.wordings):
            return True
        clauses = (clause for sentence in text.sentences for clause in sentence.readings)
        wrong = (clause for clause in clauses if any(error.is_in(claim) for claim in clause for error in self.errors))
        return not all(map(self._is_still_true, wrong))

    def _is_still_true(self, clause: list[Claim]) -> bool:
        return any(claim.repeats(other) or claim == other for claim in clause for other in self.true_claims)


def parse_text(text: str, name: str = "") -> ParsedText:
    """Parse a text, also without its person's name: "Maya lives in Austin" is how an extractor words it."""
    name_terms = claims.parse_claim(name).bag
    length = 0
    sentences: list[ParsedSentence] = []
    for sentence in language.split_sentences(text):
        length += len(sentence)
        readings = []
        for claim in claims.parse_claims(sentence) if length <= claims.MOST_CHARACTERS or not sentences else []:
            nameless = replace(claim, terms=tuple(term for term in claim.terms if term not in name_terms))
            readings.append([claim, nameless] if claim.terms[0] in name_terms else [claim])
        sentences.append(ParsedSentence(_to_wording(sentence), readings))
    return ParsedText(frozenset({f"letters: {text}", _to_wording(text)}), sentences)


def find_retracted(before: str, after: str = "", rival: str = "") -> RetractedText:
    """Return what `before` said that `after` no longer does.

    `rival` is a memory that staff kept in a conflict with it. Only what conflicts with that one is taken back.
    """
    old = parse_text(before)
    true_texts = [parse_text(text) for text in (after, rival) if text]
    true_claims = [claim for text in true_texts for sentence in text.sentences for claim in sentence.claims]
    # "Thanks!" is no fact, although it stood beside one.
    factual = [sentence for sentence in old.sentences if len(old.sentences) == 1 or not _is_a_lone_word(sentence)]
    disputed = dict(pairs.find_disputed_claims(before, rival)) if rival else {}
    wordings = set(old.full_wordings)
    errors = []
    for sentence in factual:
        candidates = (claim for claim in sentence.claims if claim in disputed or not disputed)
        wrong = [claim for claim in candidates if not any(claim.repeats(other) for other in true_claims)]
        if wrong or not (sentence.claims or disputed):
            wordings.add(sentence.words)
        english = (claim for claim in wrong if claim.english)
        errors += [WrongClaim(claim, disputed.get(claim) or _find_dropped(claim, true_claims)) for claim in english]
    for text in true_texts:
        wordings -= text.wordings
    return RetractedText(frozenset(wordings), errors, true_claims if errors else [])


def _to_wording(text: str) -> str:
    return _IN_WORDS + (language.normalize_words(text) or text)


def _is_a_lone_word(sentence: ParsedSentence) -> bool:
    is_factual = any(claim.english or len(claim.terms) > 1 for claim in sentence.claims)
    return not is_factual and len(sentence.words.removeprefix(_IN_WORDS).split()) < 2


def _find_dropped(claim: Claim, true_claims: list[Claim]) -> frozenset[str]:
    same_frame = (other for other in true_claims if other.frame == claim.frame)
    alike = [other for other in same_frame if other.bag == claim.bag or other.has_same_order(claim)]
    if not alike:
        return claim.bag
    nearest = max(alike, key=lambda other: len(other.bag & claim.bag))
    return claim.bag - nearest.bag or claim.details.features - nearest.details.features


def is_copy(text: str, retracted: str, correction: str = "", name: str = "") -> bool:
    """Return whether each statement in `text` is one that the retracted memory, or its correction, makes too.

    `name` is the person's, which may open a statement. A copy goes without anyone looking at it, so this is far
    stricter than `RetractedText.is_in`, whose word stems take "old cars" for "cars", and "her client" for her.
    """
    if language.normalize_words(text) == language.normalize_words(retracted):
        return True
    subjects = [*_SUBJECTS, language.normalize_words(name), *language.normalize_words(name).split()[:1]]
    known = {*_list_statements(retracted, subjects), *_list_statements(correction, subjects)}
    return known.issuperset(_list_statements(text, subjects))


def _list_statements(text: str, subjects: list[str]) -> list[Statement]:
    statements: list[Statement] = []
    for sentence in language.split_sentences(text):
        parsed = claims.parse_clauses(sentence) if language.detect_english(sentence) else []
        clauses = [_drop_subject(clause.text, subjects) for clause in parsed]
        # In "Tom has a dog and lives in Austin", the second clause is Tom's too.
        is_divisible = len(clauses) > 1 and all(clause and language.is_verb(clause[0]) for clause in clauses)
        if is_divisible and sentence.endswith(parsed[-1].text):
            statements += map(_to_statement, clauses)
        elif parsed:
            statements.append(_to_statement(_drop_subject(sentence, subjects)))
        else:
            statements.append((language.normalize_words(sentence),))
    return statements


def _drop_subject(text: str, subjects: list[str]) -> list[str]:
    """Return an English text's usual words, without the opening ones that only name its person."""
    normalized = language.normalize_words(claims.replace_synonyms(text))
    subject = next((subject for subject in subjects if normalized.startswith(f"{subject} ")), "")
    return normalized.removeprefix(subject).split()


def _to_statement(tokens: list[str]) -> Statement:
    """Drop filler, and stem only the opening verb, so that "I live in" and "Lives in" are one statement."""
    kept = [word for word in tokens if word not in _COPY_FILLER]
    if kept and language.is_verb(kept[0]):
        kept[:1] = words.list_stems(kept[0].replace("have", "has"))
    return tuple(kept)
