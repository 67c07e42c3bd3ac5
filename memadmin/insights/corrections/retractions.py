"""Notes what staff take back, and forgets it when they put it back."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.contract import Outcome
from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks
from memadmin.core.db.sql import placeholders
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose, list_spellings
from memadmin.insights.corrections import fingerprints
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import restatements
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.memories.write.revisions import Act, about, follower
from memadmin.people import directory
from memadmin.people.data_registry import Rewrite
from memadmin.people.models import Person
from memadmin.trail.actions import Action

MOST_REWORDED = 200  # Of one person's retractions, the latest are known in other words too.

_AFFIRMING = (Action.MEMORY_ADDED, Action.MEMORY_UPDATED, Action.MEMORY_CORRECTED)
_RETRACTING = (Action.MEMORY_CORRECTED, Action.MEMORY_REVERTED, Action.MEMORY_DELETED)

_Row = tuple[int, str, Any, Any, Any, Any]  # A retraction's key, its owner, and `fingerprints.COLUMNS`.


@follower
def update_retractions(stores: Stores, act: Act, done: list[Outcome]) -> None:
    if stores.access.actor.is_agent:
        return
    reworded = [outcome for outcome in done if not outcome.before or outcome.before.wording != outcome.memory.wording]
    memories = [outcome.memory for outcome in reworded]
    if act.action in _AFFIRMING:
        _accept_as_true(reworded)
    elif act.action is Action.MEMORY_REVERTED:
        for place, pks in restated(memories).items():
            _undo(Retraction.objects.filter(pk__in=pks, handle=memories[place].handle))
    elif act.action is Action.MEMORY_RESTORED:
        _undo(Retraction.objects.filter(handle__in=[memory.handle for memory in memories], correction=""))
    if act.reason.retract and act.action in _RETRACTING:
        Retraction.objects.bulk_create(_build_retraction(stores, act, outcome) for outcome in reworded)


def restated(memories: Sequence[Memory]) -> dict[int, list[int]]:
    """By place, the retractions that each memory says again, latest first. With none to check, it is one query."""
    digests = [directory.digest_of(memory) for memory in memories]
    owners = [digest or hash_scope(memory) for digest, memory in zip(digests, memories, strict=True)]
    rows = [row for part in chunks(set(filter(None, digests))) for row in _get_for_people(part)]
    scopes = {
        spelled: hash_scope(memory) for memory in memories if not memory.subject for spelled in _scopes_of(memory)
    }
    rows += [(row[0], scopes[row[1]], *row[2:]) for part in chunks(scopes) for row in _of_scopes(part)]
    if not rows:
        return {}
    known = Person.objects.filter(digest__in={*owners, *(row[1] for row in rows)}).select_related("alias_of")
    mains = {person.digest: person.main for person in known}
    by_owner: dict[Person | str, list[tuple[int, restatements.RetractedText]]] = defaultdict(list)
    for pk, owner, wordings, errors, standing, allowed in sorted({row[0]: row for row in rows}.values(), reverse=True):
        latest = by_owner[mains.get(owner, owner)]
        if len(latest) >= MOST_REWORDED:
            errors, standing = [], []
        latest.append((pk, fingerprints.from_columns(wordings, errors, standing, allowed)))
    found = {}
    for place, (memory, owner) in enumerate(zip(memories, owners, strict=True)):
        if standing := by_owner.get(mains.get(owner, owner)):
            said = said_by(memory, mains.get(owner))
            if again := [pk for pk, retracted in standing if retracted.is_in(said)]:
                found[place] = again
    return found


def said_by(memory: Memory, person: Person | None) -> restatements.ParsedText:
    """Return a memory's words in the form in which retractions keep them."""
    return restatements.said(memory.wording, person.label if person else "").veiled(
        fingerprints.get_hasher(memory.project_id)
    )


def hash_scope(memory: Memory) -> str:
    """Return what stands for the owner of a memory that is no person's: its agent, or else its run, or else its app."""
    return _hash_owner_id(memory, compose(memory.agent_id or memory.run_id or ""))


def _scopes_of(memory: Memory) -> list[str]:
    """Return the owner's hash under each spelling of its id, since stored ones were not always composed."""
    return [_hash_owner_id(memory, name) for name in list_spellings(memory.agent_id or memory.run_id or "")]


def _hash_owner_id(memory: Memory, name: str) -> str:
    agent_id, run_id = (name, None) if memory.agent_id else (None, name or None)
    return keyed_hash("scope", memory.project_id, memory.app_id, agent_id, run_id)


def get_live_or_trashed(stores: Stores, handles: list[str]) -> list[Memory]:
    """Return those of these memories that have not been deleted for good."""
    trashed = {row.handle: row.memory for row in trash.in_trash(stores).filter(handle__in=handles)}
    return [*trashed.values(), *stores.get_many(handle for handle in handles if handle not in trashed)]


def drop_text(handles: Sequence[str]) -> None:
    Retraction.objects.filter(handle__in=handles).update(text="", correction="", rival="")


def redact(handle: str, rewrite: Rewrite) -> None:
    for row in Retraction.objects.filter(handle=handle).exclude(text=""):
        text, correction = rewrite(row.text), rewrite(row.correction)
        if (text, correction) != (row.text, row.correction):
            columns = fingerprints.to_columns(
                fingerprints.rehash_retraction(row.project_id, text, correction, fingerprints.from_row(row))
            )
            Retraction.objects.filter(pk=row.pk).update(text=text, correction=correction, **columns)


def _get_for_people(digests: Collection[str]) -> list[_Row]:
    """Return the retractions of these people, under any of their ids. One may come more than once."""
    sql = f"""SELECT retraction.id, person, wordings, errors, standing, allowed FROM people_person named
        JOIN people_person member ON member.id = coalesce(named.alias_of_id, named.id)
            OR member.alias_of_id = coalesce(named.alias_of_id, named.id)
        JOIN insights_retraction retraction ON retraction.person = member.digest
        WHERE named.digest IN ({placeholders(digests)}) AND NOT undone"""
    found = Retraction.objects.raw(sql, list(digests))
    return [(row.pk, row.person, row.wordings, row.errors, row.standing, row.allowed) for row in found]


def _of_scopes(scopes: Collection[str]) -> QuerySet[Retraction, _Row]:
    return Retraction.objects.filter(scope__in=scopes, undone=False).values_list("pk", "scope", *fingerprints.COLUMNS)


def _accept_as_true(written: list[Outcome]) -> None:
    """What staff write is true. A retracted fact that they only left standing beside their edit stays retracted."""
    for place, pks in restated([outcome.memory for outcome in written]).items():
        memory, before = written[place].memory, written[place].before
        untouched = set(pks).intersection(restated([before]).get(0, [])) if before else set()
        Retraction.objects.filter(pk__in=set(pks) - untouched).delete()
        for row in Retraction.objects.filter(pk__in=untouched):
            row.allowed = sorted({*row.allowed, *(said_by(memory, None).whole - set(row.wordings))})
            row.save(update_fields=["allowed"])


def _undo(rows: QuerySet[Retraction]) -> None:
    """Bringing copies back may call Mem0, so it is left to `copies.settle`."""
    for row in rows:
        if {Retraction.Fate.FOUND, Retraction.Fate.TRASHED}.intersection((row.copies or {}).values()):
            Retraction.objects.filter(pk=row.pk).update(undone=True, due_at=timezone.now())
        else:
            row.delete()


def _build_retraction(stores: Stores, act: Act, outcome: Outcome) -> Retraction:
    memory = outcome.memory
    text, correction = (outcome.before.wording, memory.wording) if outcome.before else (memory.wording, "")
    retracted = fingerprints.hash_retraction(
        memory.project_id, text, correction, act.partner.wording if act.partner else ""
    )
    return Retraction(
        **about(stores, memory),
        **fingerprints.to_columns(retracted),
        scope="" if memory.subject else hash_scope(memory),
        text=text,
        correction=correction,
        due_at=timezone.now(),
    )
