"""Notes what staff take back, and forgets it when they put it back."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from memadmin.backends.contract import Outcome
from memadmin.backends.memory import Memory
from memadmin.core.chunks import chunks
from memadmin.core.prepared import prepared
from memadmin.core.secrets import keyed_hash
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import relearning
from memadmin.insights.detectors.claims import Claim
from memadmin.memories import checks
from memadmin.memories.ledger import Act, about
from memadmin.memories.reasons import ReasonCode
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.people.holdings import Rewrite
from memadmin.people.models import Person
from memadmin.trail.actions import Action

MOST_CHECKED = 200  # Of one person's retractions, the latest.

_UNTRUE = (ReasonCode.WRONG, ReasonCode.OUTDATED)
_VOUCHING = (Action.MEMORY_ADDED, Action.MEMORY_CORRECTED, Action.MEMORY_REVERTED, Action.MEMORY_RESTORED)


@checks.follower
def keep_up(stores: Stores, act: Act, done: list[Outcome]) -> None:
    if stores.access.actor.is_agent:
        return
    reworded = [each for each in done if not each.before or each.before.wording != each.memory.wording]
    if act.action in _VOUCHING and (found := restated([each.memory for each in reworded])):
        Retraction.objects.filter(pk__in=[pk for some in found.values() for pk in some]).delete()
    if act.reason.code in _UNTRUE and act.action in (Action.MEMORY_CORRECTED, Action.MEMORY_DELETED):
        drafts = (_draft(stores, each) for each in reworded if each.memory.subject)
        Retraction.objects.bulk_create(draft for draft in drafts if draft.errors)


def restated(memories: Sequence[Memory]) -> dict[int, list[int]]:
    """By place, the retractions that each memory says again, latest first. With none to check, it is one query."""
    places: dict[str, list[int]] = {}
    for place, memory in enumerate(memories):
        if digest := directory.digest_of(memory):
            places.setdefault(digest, []).append(place)
    rows = [row for some in chunks(places) for row in _of_families(some)]
    if not rows:
        return {}
    known = Person.objects.filter(digest__in={*places, *(person for _, person, _ in rows)})
    people = list(known.select_related("alias_of"))
    mains = {person.digest: person.main.pk for person in people}
    names = {person.digest: person.main.label for person in people}
    found = {}
    for digest, some in places.items():
        theirs = [row for row in rows if mains.get(row[1], row[1]) == mains.get(digest, digest)][:MOST_CHECKED]
        errors = [(pk, [_loaded(error) for error in stored]) for pk, _, stored in theirs]
        veil = _veil(memories[some[0]].project_id)
        for place in some if errors else []:
            said = [claim.veiled(veil) for claim in relearning.said(memories[place].wording, names.get(digest, ""))]
            if again := [pk for pk, each in errors if any(error.is_in(said) for error in each)]:
                found[place] = again
    return found


def spare(going: Memory, kept: Memory) -> None:
    """When one memory gives way to another, what both say is not retracted."""
    errors = _stored(going.project_id, relearning.errors(going.wording, kept.wording))
    Retraction.objects.filter(handle=going.handle, text=going.wording, correction="").update(errors=errors)


def drop_text(handles: Sequence[str]) -> None:
    Retraction.objects.filter(handle__in=handles).update(text="", correction="")


def redact(handle: str, rewrite: Rewrite) -> None:
    for row in Retraction.objects.filter(handle=handle).exclude(text=""):
        row.text, row.correction = rewrite(row.text), rewrite(row.correction)
        row.errors = _stored(row.project_id, relearning.errors(row.text, row.correction))
        row.save(update_fields=["text", "correction", "errors"])


@prepared
def _of_families(digests: Collection[str]) -> QuerySet[Retraction, tuple[int, str, Any]]:
    mains = Person.objects.filter(digest__in=digests).values(main=Coalesce("alias_of", "pk"))
    family = Person.objects.filter(Q(pk__in=mains) | Q(alias_of__in=mains)).values("digest")
    return Retraction.objects.filter(person__in=family).order_by("-pk").values_list("pk", "person", "errors")


def _draft(stores: Stores, outcome: Outcome) -> Retraction:
    memory = outcome.memory
    text, correction = (outcome.before.wording, memory.wording) if outcome.before else (memory.wording, "")
    errors = _stored(memory.project_id, relearning.errors(text, correction))
    return Retraction(**about(stores, memory), text=text, correction=correction, errors=errors)


def _veil(project_id: int) -> Callable[[str], str]:
    return cache(partial(keyed_hash, "claim", project_id))


def _stored(project_id: int, errors: Iterable[relearning.Error]) -> list[list[list[str]]]:
    veiled = (error.veiled(_veil(project_id)) for error in errors)
    return [[list(each.claim.terms), sorted(each.claim.frame), sorted(each.wrong)] for each in veiled]


def _loaded(stored: list[list[str]]) -> relearning.Error:
    terms, frame, wrong = stored
    return relearning.Error(Claim(tuple(terms), frozenset(frame)), frozenset(wrong))
