"""Stores what was retracted as keyed hashes of its words, which recognise the fact and do not tell it."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

from memadmin.core.secrets import keyed_hash
from memadmin.insights.detectors import restatements
from memadmin.insights.detectors.claims import Claim
from memadmin.insights.detectors.details import ClaimDetails
from memadmin.insights.detectors.language import English
from memadmin.insights.detectors.restatements import Hasher, RetractedText, WrongClaim

COLUMNS = ("wordings", "errors", "standing", "allowed")


def get_hasher(project_id: int) -> Hasher:
    return cache(partial(keyed_hash, "claim", project_id))


def hash_retraction(project_id: int, text: str, correction: str, rival: str = "") -> RetractedText:
    return restatements.retracted(text, correction, rival).veiled(get_hasher(project_id))


def rehash_retraction(project_id: int, text: str, correction: str, stored: RetractedText) -> RetractedText:
    """Read a retraction's text again, and take back no more than before: it may have spared some of its clauses."""
    fresh = hash_retraction(project_id, text, correction)
    wrong = frozenset().union(*(error.wrong for error in stored.errors))
    unchanged = [error.claim for error in stored.errors]
    errors = [replace(e, wrong=e.wrong & wrong) for e in fresh.errors if e.wrong & wrong or e.claim in unchanged]
    wordings = fresh.wordings
    if len(errors) < len(fresh.errors):
        wordings &= stored.wordings | restatements.said(text).veiled(get_hasher(project_id)).whole
    return RetractedText(
        wordings, errors, fresh.standing + [c for c in stored.standing if not correction], stored.allowed
    )


def to_columns(retracted: RetractedText) -> dict[str, Any]:
    return {
        "wordings": sorted(retracted.wordings),
        "errors": [_dump_claim(error.claim, error.wrong) for error in retracted.errors],
        "standing": [_dump_claim(claim) for claim in retracted.standing],
        "allowed": sorted(retracted.allowed),
    }


def from_columns(wordings: list[str], errors: list[Any], standing: list[Any], allowed: list[str]) -> RetractedText:
    loaded = [WrongClaim(_load_claim(*stored), frozenset(stored[2])) for stored in errors]
    return RetractedText(frozenset(wordings), loaded, [_load_claim(*stored) for stored in standing], frozenset(allowed))


def from_row(row: Any) -> RetractedText:
    return from_columns(*(getattr(row, name) for name in COLUMNS))


def _dump_claim(claim: Claim, wrong: frozenset[str] = frozenset()) -> list[Any]:
    details = [list(claim.details.signs), sorted(map(list, claim.details.roles)), int(claim.english)]
    return [list(claim.terms), sorted(claim.frame), sorted(wrong), details]


def _load_claim(terms: list[str], frame: list[str], _wrong: list[str], details: list[Any] | None = None) -> Claim:
    """One that lost its text before details were kept has none."""
    signs, roles, english = details or ([], [], English.SURELY)
    pairs = frozenset((question, answer) for question, answer in roles)
    return Claim(tuple(terms), frozenset(frame), ClaimDetails(tuple(signs), pairs), English(english))
