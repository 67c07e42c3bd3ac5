"""Takes the other copies of a retracted fact out of service, and brings them back if the retraction is undone."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.template.defaultfilters import pluralize
from django.utils import timezone

from memadmin.backends.filters import Field, Filter, Not, all_of, exactly, present
from memadmin.backends.memory import Memory
from memadmin.core.access import on_behalf
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Problem
from memadmin.insights.corrections import fingerprints, retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import copy_check
from memadmin.insights.detectors.claims import list_content_stems, parse_claim
from memadmin.insights.review.detection import EVENT_CLASSES
from memadmin.memories import hooks
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.read import search
from memadmin.memories.remote import pending
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.people import directory, legal_holds
from memadmin.people.models import Person
from memadmin.trail.actions import Action

logger = logging.getLogger(__name__)

Fate = Retraction.Fate

BATCH_SIZE = 50
RECHECK_DELAY = timedelta(minutes=1)  # A write that passed the screen just before the retraction has landed by then.
RETRY_DELAY = timedelta(minutes=5)


@dataclass(frozen=True)
class CopyReport:
    """What became of the other memories that said what was retracted from one. Each list holds handles."""

    trashed: list[str]
    pending: list[str]  # Mem0 has yet to confirm their delete.
    corrected: list[str]
    left: list[str]
    unfinished: bool  # The backend failed, so some may still be served.


def get_copy_report(handle: str) -> CopyReport:
    """Leave out those that someone has restored, deleted or changed since."""
    rows = list(Retraction.objects.filter(handle=handle, undone=False))
    found: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        handled = _find_changed_since(row, [Action.MEMORY_CORRECTED, Action.MEMORY_DELETED, Action.MEMORY_UPDATED])
        for copy, fate in (row.copies or {}).items():
            if fate != Fate.LEFT or copy not in handled:
                found[fate].append(copy)
    trashed = Trashed.objects.filter(handle__in=found[Fate.TRASHED]).values_list("handle", flat=True)
    waiting = [row.handle for row in pending.deletes_of(found[Fate.TRASHED])]
    unfinished = bool(found[Fate.FOUND]) or any(row.copies is None for row in rows)
    return CopyReport(list(trashed), waiting, found[Fate.CORRECTED], list(dict.fromkeys(found[Fate.LEFT])), unfinished)


def report(handle: str) -> str:
    return summary(get_copy_report(handle))


def summary(copies: CopyReport) -> str:
    sentences = [
        f"{len(handles):,} other {pluralize(len(handles), forms)} {what}"
        for handles, forms, what in (
            (copies.trashed, "copy,copies", "of the retracted fact went to the trash."),
            (copies.pending, "copy,copies", "will go to the trash once Mem0 confirms the delete."),
            (copies.corrected, "copy was,copies were", "corrected too, since a legal hold forbids deleting."),
            (copies.left, "memory,memories", "may still say what was retracted. Check, and correct what is wrong."),
        )
        if handles
    ]
    if copies.unfinished:
        sentences.append("Other copies may still be served. Removing them goes on in the background.")
    return " ".join(sentences)


def process_copies(handles: Sequence[str]) -> None:
    _process(Retraction.objects.filter(handle__in=handles, due_at__lte=timezone.now()))


def settle_due() -> int:
    """See to the retractions of bulk acts and of Mem0's late deletes, and to those that failed. Say how many."""
    due = list(Retraction.objects.filter(due_at__lte=timezone.now()).order_by("due_at")[:BATCH_SIZE])
    _process(due)
    return len(due)


def _process(due: Iterable[Retraction]) -> None:
    """One person's memories are read once, however many of them were retracted."""
    groups = defaultdict(list)
    for row in due:
        groups[row.project_id, row.person or row.scope, row.actor].append(row)
    failing = set()
    for (project_id, *_), rows in groups.items():
        Retraction.objects.filter(pk__in=[row.pk for row in rows]).update(due_at=timezone.now() + RETRY_DELAY)
        if project_id in failing or rows[0].project.closed:
            continue
        try:
            stores = Stores(on_behalf(rows[0].actor, rows[0].actor_label).within(rows[0].project.parts))
            for row in (row for row in rows if row.undone):
                _restore_copies(stores, row)
            _remove_copies(stores, [row for row in rows if not row.undone])
        except Problem as problem:
            failing.add(project_id)
            logger.warning("Could not see to a retraction's copies in project %s (%s).", project_id, problem.code)


def _remove_copies(stores: Stores, rows: list[Retraction]) -> None:
    if not rows:
        return
    person, where = _find_owner(stores, rows[0])
    retracted = {row.pk: fingerprints.from_row(row) for row in rows}
    # Reading a memory's claims takes far longer than seeing that it shares no word with any of these.
    keywords = [{*list_content_stems(row.text), *parse_claim(row.text).terms} for row in rows]
    wanted = set().union(*keywords) if all(keywords) else None
    suspects = defaultdict(list)
    for memory in (memory for part in (search.walk(stores, where) if where else []) for memory in part):
        if memory.memory_class not in EVENT_CLASSES and (
            wanted is None or wanted.intersection(list_content_stems(memory.wording))
        ):
            said = retractions.said_by(memory, person)
            for row in (row for row in rows if memory.handle != row.handle and retracted[row.pk].is_in(said)):
                suspects[row.pk].append(memory.handle)
    for row in rows:
        # In the own store, no edit, unlink or undo slips in between the check and the delete.
        with nullcontext() if row.project.remote else transaction.atomic():
            _apply_retraction(stores, row, suspects[row.pk], person)


def _apply_retraction(stores: Stores, due: Retraction, suspects: list[str], person: Person | None) -> None:
    pk, memories = due.pk, stores.get_many(suspects)
    strangers = set() if person else _of_other_runs(stores, due, memories)
    with transaction.atomic():
        if not (row := Retraction.objects.filter(pk=pk, undone=False).first()):
            return
        # Staff who put a copy back, or wrote it anew, meant it. Asking Mem0 twice to delete one would not help.
        settled = _find_changed_since(row, [Action.MEMORY_RESTORED, Action.MEMORY_REVERTED], suspects)
        settled.update(waiting.handle for waiting in pending.deletes_of(suspects))
        restating = [memories[place] for place, pks in retractions.restated(memories).items() if pk in pks]
        found = [memory for memory in restating if memory.handle not in settled]
        free = {memory.handle for memory in legal_holds.free(found)}
        fates = {memory.handle: _decide_fate(row, memory, person, is_free=memory.handle in free) for memory in found}
        fates |= dict.fromkeys(strangers.intersection(fates), Fate.LEFT)
        intended = {handle: fate if fate == Fate.LEFT else Fate.FOUND for handle, fate in fates.items()}
        Retraction.objects.filter(pk=pk).update(copies=(row.copies or {}) | intended)
    if going := [memory for memory in found if fates[memory.handle] == Fate.TRASHED]:
        trash.discard(stores, Act(Action.MEMORY_DELETED, Reason(ReasonCode.DUPLICATE)), going)
    if staying := [memory for memory in found if fates[memory.handle] == Fate.CORRECTED]:
        wordings = {memory.wording for memory in staying}

        def corrected(memory: Memory) -> Memory:
            return edits.edited(memory, {"memory": row.correction}) if memory.wording in wordings else memory

        edits.apply(stores, Act(Action.MEMORY_CORRECTED, Reason(ReasonCode.WRONG)), staying, corrected)
    _save_fates(pk, fates)


@transaction.atomic
def _save_fates(pk: int, fates: dict[str, str]) -> None:
    """Look again while Mem0 has yet to confirm a delete, since it may never carry it out."""
    if not (row := Retraction.objects.filter(pk=pk, undone=False).first()):
        return
    # One that an earlier try found, and this one did not, was deleted by a call that seemed to fail.
    known = {handle: Fate.TRASHED if fate == Fate.FOUND else fate for handle, fate in (row.copies or {}).items()}
    row.copies = known | fates
    if pending.deletes_of(row.copies):
        row.due_at = timezone.now() + RETRY_DELAY
    else:
        row.due_at = row.at + RECHECK_DELAY if row.at + RECHECK_DELAY > timezone.now() else None
    row.save(update_fields=["copies", "due_at"])


def _of_other_runs(stores: Stores, row: Retraction, memories: list[Memory]) -> set[str]:
    """Where no `user_id` tells visitors apart, another run may be someone of whom the same words are true."""
    runs = {memory.run_id for memory in retractions.get_live_or_trashed(stores, [row.handle] if memories else [])}
    return {memory.handle for memory in memories if memory.run_id not in runs}


def _decide_fate(row: Retraction, memory: Memory, person: Person | None, *, is_free: bool) -> str:
    if not copy_check.is_copy(memory.wording, row.text, row.correction, person.label if person else ""):
        return Fate.LEFT
    if is_free:
        return Fate.TRASHED
    return Fate.CORRECTED if row.correction and memory.text and not memory.immutable else Fate.LEFT


def _restore_copies(stores: Stores, row: Retraction) -> None:
    """A copy that was restored and deleted again is someone's own decision, and stays in the trash."""
    handles = {handle for handle, fate in (row.copies or {}).items() if fate in (Fate.FOUND, Fate.TRASHED)}
    handles -= _find_changed_since(row, [Action.MEMORY_RESTORED])
    is_waiting = bool(pending.deletes_of(handles))
    trashed = list(trash.in_trash(stores).filter(handle__in=handles))
    restating = retractions.restated([copy.memory for copy in trashed])
    trash.bring_back(stores, Act(Action.MEMORY_RESTORED), [c for at, c in enumerate(trashed) if at not in restating])
    if not is_waiting:
        row.delete()


def _find_owner(stores: Stores, row: Retraction) -> tuple[Person | None, Filter | None]:
    """Return the person, if it is a person's, and a filter for all of their memories."""
    if row.person:
        person = Person.objects.filter(digest=row.person).select_related("alias_of").first()
        return (person.main, search.about(directory.with_aliases([person.main]))) if person else (None, None)
    for memory in retractions.get_live_or_trashed(stores, [row.handle]):
        ids = {Field.APP_ID: memory.app_id, Field.AGENT_ID: memory.agent_id}
        ids |= {} if memory.agent_id else {Field.RUN_ID: memory.run_id}
        return None, all_of(Not(present(Field.SUBJECT)), *(exactly(field, value) for field, value in ids.items()))
    return None, None


def _find_changed_since(row: Retraction, actions: list[Action], handles: Collection[str] | None = None) -> set[str]:
    """Return those of the handles, or else of its copies, to which one of these was done after the retraction."""
    later = Revision.objects.filter(action__in=actions, at__gte=row.at).values_list("handle", flat=True)
    wanted = (row.copies or {}) if handles is None else handles
    return {handle for part in chunks(wanted) for handle in later.filter(handle__in=part)}


hooks.FINISHERS.append(process_copies)
hooks.REPORTERS.append(report)
