"""Tells whether a text says again what a correction took back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from memadmin.insights.detectors.claims import Claim, claims, whole


@dataclass(frozen=True)
class Error:
    claim: Claim
    wrong: frozenset[str]  # Those of its terms that the correction dropped.

    def veiled(self, veil: Callable[[str], str]) -> "Error":
        return Error(self.claim.veiled(veil), frozenset(map(veil, self.wrong)))

    def is_in(self, said: Iterable[Claim]) -> bool:
        """ "Lives in Texas" is part of "Lives in Austin, Texas", but not the part that was wrong."""
        return any(claim.restates(self.claim) and not self.wrong.isdisjoint(claim.bag) for claim in said)


def said(text: str, name: str = "") -> list[Claim]:
    """A text's claims, also without its person's name: "Maya lives in Austin" is how an extractor words it."""
    found, own = claims(text), whole(name).bag
    return found + [claim.without(own) for claim in found if claim.terms[0] in own]


def errors(before: str, after: str = "") -> list[Error]:
    """What `before` claimed that `after` no longer does."""
    kept, found = claims(after), []
    for claim in claims(before):
        alike = [each.bag for each in kept if each.frame == claim.frame and each.runs_like(claim)]
        if wrong := claim.bag - max(alike, key=lambda bag: len(bag & claim.bag), default=frozenset()):
            found.append(Error(claim, wrong))
    return found
