"""Reads the small words and signs that word stems leave out, and that can be the whole difference between two facts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import regex

from memadmin.backends import words
from memadmin.insights.detectors.language import stem_set, word_set

_TOKEN = regex.compile(r"(?:(?<!\w)[-−])?\d+(?:[.,:/]\d+)*|[ap]\.m\b|[\p{L}\p{M}]+|[\p{Sc}\p{Sm}\p{So}%‰,]")
_SIGN = regex.compile(r"[-−]?\d|[\p{Sc}\p{Sm}\p{So}%‰]")
_CAPITALS = regex.compile(r"(?<=\w )(?:A|[A-Z]{2,3})\b")
_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}[\p{L}\p{M}]+")
_ENDING = regex.compile(r"(?:[eisy]|ed|ing){1,3}$")
_DOUBLED = regex.compile(r"(.)\1$")
_CONJUNCTIONS = word_set("and but so because ,")
_PREPOSITIONS = word_set("from to with for by at in on as")
_VERBS = {"is": "is", "am": "is", "are": "is", "m": "is", "has": "has", "have": "has"}
_PRONOUN_GROUPS = (("she", "her", "hers"), ("he", "him", "his"), ("they", "them", "their"))
_PRONOUNS = {word: group[0] for group in _PRONOUN_GROUPS for word in group}
_DENIALS = word_set("not no never nor neither without stopped quit")
_MODIFIERS = stem_set(
    "never stopped quit until ago left ex will might may maybe if want plan hope wish considering ask near"
)
_ASIDES = word_set("now too again also still currently really actually please days")
# "Her dog is allergic" is not about her. Relatives are in a claim's frame, which cannot gain words.
_DEPENDANTS = stem_set("client customer patient student tenant landlord doctor baby pet dog puppy cat")
_POSSESSIVES = word_set("my her his our their your")
# A word more or less is often harmless, but never one of these.
_PIVOTS = stem_set(
    """off out up down over under above below before after more less most least only except instead against
    rarely seldom hardly barely almost sometimes unable refuses avoids denies lacks zero false untrue wrong fake
    anti free half double twice hundred thousand million new north south east west upper lower vice deputy
    step law or discontinued ceased cancelled resolved recovered mistake"""
)


@dataclass(frozen=True, repr=False)
class ClaimDetails:
    signs: tuple[str, ...] = ()  # In order: numbers as written, currencies, am and pm, and words such as a final "on".
    roles: frozenset[tuple[str, str]] = frozenset()  # Questions, such as what stands before "Rome", with their answers.

    @cached_property
    def features(self) -> frozenset[str]:
        return frozenset(self.signs).union(answer for _, answer in self.roles)

    def with_subjects(self, others: Iterable[str]) -> "ClaimDetails":
        return ClaimDetails(self.signs, self.roles | {_build_role("about", sorted(others))})

    def hashed(self, hash_term: Callable[[str], str]) -> "ClaimDetails":
        roles = frozenset((hash_term(question), hash_term(answer)) for question, answer in self.roles)
        return ClaimDetails(tuple(map(hash_term, self.signs)), roles)

    def agree(self, other: "ClaimDetails") -> bool:
        """Return whether neither contradicts the other. Either may leave out what the other says."""
        fewer, more = sorted((self.signs, other.signs), key=len)
        remaining = iter(more)
        answers = dict(self.roles)
        in_order = all(sign in remaining for sign in fewer)
        return in_order and all(answers.get(question, answer) == answer for question, answer in other.roles)


NO_DETAILS = ClaimDetails()


def read_details(text: str, normalized: str, stop_words: frozenset[str]) -> ClaimDetails:
    """Read details. `normalized` is the text after `replace_synonyms`; `stop_words` are stems that are no terms."""
    tokens = [token.replace(".m", "m") for token in _TOKEN.findall(normalized)]
    stems = [next(iter(words.list_stems(token)), "") for token in tokens]
    terms = ["" if stem in stop_words else stem for stem in stems]
    # "IT" and "vitamin A" only look like filler.
    capitals = [word.lower() for word in _CAPITALS.findall(text) if word.lower() in stop_words and not text.isupper()]
    answers: dict[str, list[str]] = defaultdict(list)
    for question, answer in (*_find_roles(tokens, terms), *_find_spellings(text, tokens, terms)):
        if answers[question][-1:] != [answer]:
            answers[question].append(answer)
    answers["denials"] = [str(sum(token in _DENIALS for token in tokens))]
    possessed = stems[1:2] if _POSSESSIVES.intersection(tokens[:1]) else []
    answers["whose"] = list(_DEPENDANTS.intersection(possessed))
    answers["pivots"] = sorted(_PIVOTS.intersection(stems))
    signs = [*_find_signs(tokens, stems, terms), *(word for word in capitals if word not in ("am", *tokens[-1:]))]
    return ClaimDetails(tuple(signs), frozenset(_build_role(question, values) for question, values in answers.items()))


def _build_role(question: str, answers: Sequence[str]) -> tuple[str, str]:
    return question, f"{question}: {' '.join(answers)}"


def _find_signs(tokens: list[str], stems: list[str], terms: list[str]) -> Iterator[str]:
    for index, token in enumerate(tokens):
        before = tokens[index - 1] if index else ""
        after = tokens[index + 1] if index + 1 < len(tokens) else ","
        is_time = token in ("am", "pm") and before[-1:].isdecimal()
        # Filler that leads to nothing is the point of its sentence: "Alerts are on", "The answer is yes".
        is_last = after in _CONJUNCTIONS and not terms[index] and token not in _ASIDES and token not in _CONJUNCTIONS
        if _SIGN.match(token) or is_time or (is_last and index) or (token == "right" and after != "now"):
            yield token
        elif stems[index] in _MODIFIERS:
            yield stems[index]


def _find_spellings(text: str, tokens: list[str], terms: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the spellings that a stem hides. One stands for both "animals" and "anime", or "Ann" and "Anne"."""
    names = {name.casefold() for name in _NAME.findall(text) if not text.isupper()}
    for token, term in zip(tokens, terms, strict=True):
        if term and token in names:
            yield f"name {term}", token
        if term and token.isascii() and token.isalpha():
            yield f"word {term}", _DOUBLED.sub(r"\1", _ENDING.sub("", token))


def _find_roles(tokens: list[str], terms: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the role of each preposition, denial, "is" and "has". Each applies to the next term."""
    last_term = ""
    waiting: list[str] = []
    for (before, token), term in zip(pairwise(["", *tokens]), terms, strict=True):
        if token in _PRONOUNS:
            yield "pronouns", _PRONOUNS[token]
        elif token == "," and before in _DENIALS:  # "No, I live in Austin" denies nothing.
            yield "denied", token
        if not term:
            waiting.append(token)
            continue
        for word in waiting:
            if word in _DENIALS:
                yield "denied", term
            elif word in _VERBS and term != "allerg" and (_VERBS[word] == "is" or waiting[-1] in ("a", "an")):
                # One who has a nurse is no nurse, but one who has diabetes is diabetic.
                yield f"verb before {term}", _VERBS[word]
            elif word in _PREPOSITIONS:
                yield f"before {term}", "at" if last_term == "work" and word in ("for", "by") else word
        if last_term and waiting[:1] == ["to"]:  # "Paris to Rome" has no "from".
            yield f"before {last_term}", "from"
        last_term = term
        waiting = []
