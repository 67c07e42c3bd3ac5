"""Records what staff retract as keyed hashes, which recognise a fact and do not tell it, until they put it back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.contract import Change, Outcome, Replace
from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks
from memadmin.core.db.sql import make_placeholders
from memadmin.core.errors import Conflict
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose, list_spellings
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import restatements
from memadmin.insights.detectors.claims import Claim
from memadmin.insights.detectors.details import ClaimDetails
from memadmin.insights.detectors.language import English
from memadmin.insights.detectors.restatements import Hasher, ParsedText, RetractedText, WrongClaim
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks, trash
from memadmin.memories.write.revisions import Act, build_row_fields, register_listener
from memadmin.people import directory
from memadmin.people.data_registry import Rewrite
from memadmin.people.models import Person
from memadmin.trail.actions import Action

MOST_REWORDED = 200  # Of one person's retractions, the latest are known in other words too.

_AFFIRMING = (Action.MEMORY_ADDED, Action.MEMORY_UPDATED, Action.MEMORY_CORRECTED)
_RETRACTING = (Action.MEMORY_CORRECTED, Action.MEMORY_REVERTED, Action.MEMORY_DELETED)

COLUMNS = ("wordings", "errors", "standing", "allowed")


@register_listener
def update_retractions(stores: Stores, act: Act, done: list[Outcome]) -> None:
    if stores.access.actor.is_agent:
        return
    reworded = [outcome for outcome in done if not outcome.before or outcome.before.wording != outcome.memory.wording]
    memories = [outcome.memory for outcome in reworded]
    if act.action in _AFFIRMING:
        _accept_as_true(reworded)
    elif act.action is Action.MEMORY_REVERTED:
        for index, pks in find_restated(memories).items():
            _undo(Retraction.objects.filter(pk__in=pks, handle=memories[index].handle))
    elif act.action is Action.MEMORY_RESTORED:
        _undo(Retraction.objects.filter(handle__in=[memory.handle for memory in memories], correction=""))
    if act.reason.retract and act.action in _RETRACTING:
        Retraction.objects.bulk_create(_build_retraction(stores, act, outcome) for outcome in reworded)


@checks.register_check
def guard_staff_retractions(stores: Stores, act: Act, changes: list[Change]) -> list[Change]:
    """Refuse a person's correction that brings back what staff retracted, since storing it would end the retraction."""
    for change in changes if stores.access.actor.is_person else []:
        if isinstance(change, Replace) and change.after.wording != change.memory.wording:
            restated = find_restated([change.memory, change.after])
            anew = set(restated.get(1, [])) - set(restated.get(0, []))
            if Retraction.objects.filter(pk__in=anew).exclude(actor=stores.access.actor.ref).exists():
                raise Conflict("Staff have retracted that.", code="retracted")
    return changes


def find_restated(memories: Sequence[Memory]) -> dict[int, list[int]]:
    """Return, by index, the retractions that each memory repeats, latest first. With none to check, it is one query."""
    digests = [directory.get_subject_digest(memory) for memory in memories]
    owners = [digest or hash_scope(memory) for digest, memory in zip(digests, memories, strict=True)]
    rows = {row: row.person for chunk in chunks(set(filter(None, digests))) for row in _get_for_people(chunk)}
    rows |= _get_for_scopes([memory for memory in memories if not memory.subject])
    if not rows:
        return {}
    people = Person.objects.filter(digest__in={*owners, *rows.values()}).select_related("alias_of")
    mains = {person.digest: person.main for person in people}
    by_owner: dict[Person | str, dict[int, restatements.RetractedText]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: -row.pk):
        latest = by_owner[mains.get(rows[row], rows[row])]
        latest[row.pk] = from_row(row, with_claims=len(latest) < MOST_REWORDED)
    found = {}
    for index, (memory, owner) in enumerate(zip(memories, owners, strict=True)):
        candidates = by_owner.get(mains.get(owner, owner))
        if candidates:
            text = hash_memory(memory, mains.get(owner))
            found[index] = [pk for pk, retracted in candidates.items() if retracted.is_in(text)]
    return {index: pks for index, pks in found.items() if pks}


def hash_memory(memory: Memory, person: Person | None) -> restatements.ParsedText:
    return hash_text(memory.project_id, memory.wording, person.label if person else "")


def hash_scope(memory: Memory) -> str:
    """Return what stands for the owner of a memory that is no person's: its agent, or else its run, or else its app."""
    return _hash_owner_id(memory, compose(memory.agent_id or memory.run_id or ""))


def _hash_owner_id(memory: Memory, name: str) -> str:
    agent_id, run_id = (name, None) if memory.agent_id else (None, name or None)
    return keyed_hash("scope", memory.project_id, memory.app_id, agent_id, run_id)


def get_live_or_trashed(stores: Stores, handles: list[str]) -> list[Memory]:
    """Return those of these memories that have not been deleted for good."""
    trashed = {row.handle: row.memory for row in trash.list_trashed(stores).filter(handle__in=handles)}
    return [*trashed.values(), *stores.get_many(handle for handle in handles if handle not in trashed)]


def drop_text(handles: Sequence[str]) -> None:
    Retraction.objects.filter(handle__in=handles).update(text="", correction="", rival="")


def redact(handle: str, rewrite: Rewrite) -> None:
    for row in Retraction.objects.filter(handle=handle).exclude(text=""):
        text = rewrite(row.text)
        correction = rewrite(row.correction)
        if (text, correction) != (row.text, row.correction):
            columns = to_columns(rehash_retraction(row, text, correction))
            Retraction.objects.filter(pk=row.pk).update(text=text, correction=correction, **columns)


def _get_for_people(digests: Collection[str]) -> Iterable[Retraction]:
    """Return the retractions of these people, under any of their ids. One may come more than once."""
    sql = f"""SELECT retraction.id, person, wordings, errors, standing, allowed FROM people_person named
        JOIN people_person member ON member.id = coalesce(named.alias_of_id, named.id)
            OR member.alias_of_id = coalesce(named.alias_of_id, named.id)
        JOIN insights_retraction retraction ON retraction.person = member.digest
        WHERE named.digest IN ({make_placeholders(digests)}) AND NOT undone"""
    return Retraction.objects.raw(sql, list(digests))


def _get_for_scopes(memories: list[Memory]) -> dict[Retraction, str]:
    """Map the retractions in these memories' scopes to `hash_scope`. A stored scope may hash any spelling of its id."""
    scopes = {}
    for memory in memories:
        for spelling in list_spellings(memory.agent_id or memory.run_id or ""):
            scopes[_hash_owner_id(memory, spelling)] = hash_scope(memory)
    queries = (Retraction.objects.filter(undone=False, scope__in=chunk) for chunk in chunks(scopes))
    return {row: scopes[row.scope] for rows in queries for row in rows.only("scope", *COLUMNS)}


def _accept_as_true(outcomes: list[Outcome]) -> None:
    """End the retractions of what staff wrote. A retracted fact that their edit only left in place stays retracted."""
    for index, pks in find_restated([outcome.memory for outcome in outcomes]).items():
        before = outcomes[index].before
        untouched = set(pks).intersection(find_restated([before]).get(0, [])) if before else set()
        Retraction.objects.filter(pk__in=set(pks) - untouched).delete()
        for row in Retraction.objects.filter(pk__in=untouched):
            new_wordings = hash_memory(outcomes[index].memory, None).full_wordings - set(row.wordings)
            row.allowed = sorted({*row.allowed, *new_wordings})
            row.save(update_fields=["allowed"])


def _undo(rows: QuerySet[Retraction]) -> None:
    """End retractions. Restoring their copies may call Mem0, so that is left to `copies.process_copies`."""
    for row in rows:
        if {Retraction.Fate.FOUND, Retraction.Fate.TRASHED}.intersection((row.copies or {}).values()):
            Retraction.objects.filter(pk=row.pk).update(undone=True, due_at=timezone.now())
        else:
            row.delete()


def _build_retraction(stores: Stores, act: Act, outcome: Outcome) -> Retraction:
    memory = outcome.memory
    text = (outcome.before or memory).wording
    correction = memory.wording if outcome.before else ""
    rival = act.partner.wording if act.partner else ""
    retracted = hash_retraction(memory.project_id, text, correction, rival)
    return Retraction(
        **build_row_fields(stores, memory),
        **to_columns(retracted),
        scope="" if memory.subject else hash_scope(memory),
        text=text,
        correction=correction,
        due_at=timezone.now(),
    )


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
