"""Stores what was retracted as keyed hashes of its words, which recognise the fact and do not tell it."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

from memadmin.core.secrets import keyed_hash
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import restatements
from memadmin.insights.detectors.claims import Claim
from memadmin.insights.detectors.details import ClaimDetails
from memadmin.insights.detectors.language import English
from memadmin.insights.detectors.restatements import Hasher, ParsedText, RetractedText, WrongClaim

COLUMNS = ("wordings", "errors", "standing", "allowed")


def _get_hasher(project_id: int) -> Hasher:
    return cache(partial(keyed_hash, "claim", project_id))


def hash_text(project_id: int, text: str, name: str = "") -> ParsedText:
    """Return a text in the form in which retractions store theirs. `name` is that of its person."""
    return restatements.parse_text(text, name).hashed(_get_hasher(project_id))


def hash_retraction(project_id: int, text: str, correction: str, rival: str = "") -> RetractedText:
    return restatements.find_retracted(text, correction, rival).hashed(_get_hasher(project_id))


def rehash_retraction(row: Retraction, text: str, correction: str) -> RetractedText:
    """Parse a retraction's text again, and take back no more than before: it may have spared some of its clauses."""
    stored = from_row(row)
    fresh = hash_retraction(row.project_id, text, correction)
    wrong = frozenset().union(*(error.wrong for error in stored.errors))
    stored_claims = [error.claim for error in stored.errors]
    narrowed = (replace(error, wrong=error.wrong & wrong) for error in fresh.errors)
    errors = [error for error in narrowed if error.wrong or error.claim in stored_claims]
    wordings = fresh.wordings
    if len(errors) < len(fresh.errors):
        wordings &= stored.wordings | hash_text(row.project_id, text).full_wordings
    true_claims = fresh.true_claims if correction else fresh.true_claims + stored.true_claims
    return RetractedText(wordings, errors, true_claims, stored.allowed)


def to_columns(retracted: RetractedText) -> dict[str, Any]:
    return {
        "wordings": sorted(retracted.wordings),
        "errors": [_dump_claim(error.claim, error.wrong) for error in retracted.errors],
        "standing": [_dump_claim(claim) for claim in retracted.true_claims],
        "allowed": sorted(retracted.allowed),
    }


def from_row(row: Retraction, *, with_claims: bool = True) -> RetractedText:
    errors = [WrongClaim(_load_claim(*stored), frozenset(stored[2])) for stored in row.errors if with_claims]
    true_claims = [_load_claim(*stored) for stored in row.standing if with_claims]
    return RetractedText(frozenset(row.wordings), errors, true_claims, frozenset(row.allowed))


def _dump_claim(claim: Claim, wrong: frozenset[str] = frozenset()) -> list[Any]:
    details = [list(claim.details.signs), sorted(map(list, claim.details.roles)), int(claim.english)]
    return [list(claim.terms), sorted(claim.frame), sorted(wrong), details]


def _load_claim(terms: list[str], frame: list[str], _wrong: list[str], details: list[Any] | None = None) -> Claim:
    """Load a stored claim. One whose text was deleted before details were stored has no details."""
    signs, roles, english = details or ([], [], English.SURELY)
    pairs = frozenset((question, answer) for question, answer in roles)
    return Claim(tuple(terms), frozenset(frame), ClaimDetails(tuple(signs), pairs), English(english))
