"""Trashes or corrects the other copies of a retracted fact, and restores them if the retraction is undone."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain

from django.db.models import QuerySet
from django.template.defaultfilters import pluralize
from django.utils import timezone

from memadmin.backends.filters import Field, Filter, Not, all_of, equals_or_absent, present
from memadmin.backends.memory import Memory
from memadmin.core.access import on_behalf_of
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import restatements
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
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.trail.actions import Action

logger = logging.getLogger(__name__)

Fate = Retraction.Fate

BATCH_SIZE = 50
RECHECK_DELAY = timedelta(minutes=1)  # A write that passed the check just before the retraction has landed by then.
RETRY_DELAY = timedelta(minutes=5)


@dataclass(frozen=True)
class CopyReport:
    """What became of the other memories that said what was retracted from one. Each list has handles."""

    trashed: list[str]
    pending: list[str]  # Mem0 has yet to confirm their delete.
    corrected: list[str]
    left: list[str]
    unfinished: bool  # The backend failed, so some may still be served.

    @property
    def summary(self) -> str:
        sentences = []
        for handles, nouns, ending in (
            (self.trashed, "copy,copies", "of the retracted fact went to the trash."),
            (self.pending, "copy,copies", "will go to the trash once Mem0 confirms the delete."),
            (self.corrected, "copy was,copies were", "corrected too, since a legal hold forbids deleting."),
            (self.left, "memory,memories", "may still say what was retracted. Check, and correct what is wrong."),
        ):
            if handles:
                sentences.append(f"{len(handles):,} other {pluralize(len(handles), nouns)} {ending}")
        if self.unfinished:
            sentences.append("Other copies may still be served. Removing them goes on in the background.")
        return " ".join(sentences)


def get_copy_report(handle: str) -> CopyReport:
    """Report on the copies of a memory, except those that someone has restored, deleted or changed since."""
    rows = list(Retraction.objects.filter(handle=handle, undone=False))
    by_fate: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        handled = _find_changed_since(row, [Action.MEMORY_CORRECTED, Action.MEMORY_DELETED, Action.MEMORY_UPDATED])
        for copy, fate in (row.copies or {}).items():
            if fate != Fate.LEFT or copy not in handled:
                by_fate[fate].append(copy)
    trashed = Trashed.objects.filter(handle__in=by_fate[Fate.TRASHED]).values_list("handle", flat=True)
    waiting = [row.handle for row in pending.find_pending_deletes(by_fate[Fate.TRASHED])]
    unfinished = bool(by_fate[Fate.FOUND]) or any(row.copies is None for row in rows)
    left = list(dict.fromkeys(by_fate[Fate.LEFT]))
    return CopyReport(list(trashed), waiting, by_fate[Fate.CORRECTED], left, unfinished)


def process_copies(handles: Sequence[str]) -> None:
    _process(Retraction.objects.filter(handle__in=handles, due_at__lte=timezone.now()))


def process_due() -> int:
    """Process the retractions of bulk acts, of Mem0's late deletes, and those that failed. Return their number."""
    return _process(Retraction.objects.filter(due_at__lte=timezone.now()).order_by("due_at")[:BATCH_SIZE])


def _process(due: QuerySet[Retraction]) -> int:
    """Remove or restore the retractions' copies, reading each person's memories only once. Return their number."""
    groups = defaultdict(list)
    for row in due.prefetch_related("project"):
        groups[row.project_id, row.person or row.scope, row.actor].append(row)
    failing = set()
    for (project_id, *_), rows in groups.items():
        with locked(*(row.lock_path for row in rows)):
            Retraction.objects.filter(pk__in=[row.pk for row in rows]).update(due_at=timezone.now() + RETRY_DELAY)
        if project_id in failing or rows[0].project.deletion_started:
            continue
        try:
            stores = Stores(on_behalf_of(rows[0].actor, rows[0].actor_label).within(rows[0].project.parts))
            for row in rows:
                if row.undone:
                    _restore_copies(stores, row)
            _remove_copies(stores, [row for row in rows if not row.undone])
        except Problem as problem:
            failing.add(project_id)
            logger.warning("Could not see to a retraction's copies in project %s (%s).", project_id, problem.code)
    return sum(map(len, groups.values()))


def _remove_copies(stores: Stores, rows: list[Retraction]) -> None:
    if not rows:
        return
    person, where = _find_owner(stores, rows[0])
    retracted = {row: retractions.from_row(row) for row in rows}
    # Parsing a memory's claims takes far longer than seeing that it shares no word with any of these.
    keyword_sets = [{*list_content_stems(row.text), *parse_claim(row.text).terms} for row in rows]
    keywords = set().union(*keyword_sets) if all(keyword_sets) else None
    suspects = defaultdict(list)
    for memory in chain.from_iterable(search.walk_chunks(stores, where) if where else []):
        if memory.memory_class in EVENT_CLASSES or (
            keywords and keywords.isdisjoint(list_content_stems(memory.wording))
        ):
            continue
        text = retractions.hash_memory(memory, person)
        for row in rows:
            if memory.handle != row.handle and retracted[row].is_in(text):
                suspects[row].append(memory.handle)
    for row in rows:
        # In the local store, no edit, unlink or undo slips in between the check and the delete.
        with nullcontext() if row.project.remote else locked(row.lock_path):
            _apply_retraction(stores, row, suspects[row], person)


def _apply_retraction(stores: Stores, due: Retraction, suspects: list[str], person: Person | None) -> None:
    memories = stores.get_many(suspects)
    of_other_runs = set()
    if memories and not person:
        # Where no `user_id` tells visitors apart, another run may be someone of whom the same words are true.
        runs = {memory.run_id for memory in retractions.get_live_or_trashed(stores, [due.handle])}
        of_other_runs = {memory.handle for memory in memories if memory.run_id not in runs}
    with locked(due.lock_path):
        row = Retraction.objects.filter(pk=due.pk, undone=False).first()
        if not row:
            return
        # Staff who put a copy back, or wrote it anew, meant it. Asking Mem0 twice to delete one would not help.
        skipped = _find_changed_since(row, [Action.MEMORY_RESTORED, Action.MEMORY_REVERTED], suspects)
        skipped.update(waiting.handle for waiting in pending.find_pending_deletes(suspects))
        restating = [memories[index] for index, pks in retractions.find_restated(memories).items() if row.pk in pks]
        copies = [memory for memory in restating if memory.handle not in skipped]
        free = {memory.handle for memory in trash.filter_deletable(stores, copies)}
        fates = {memory.handle: _decide_fate(row, memory, person, is_free=memory.handle in free) for memory in copies}
        fates |= dict.fromkeys(of_other_runs.intersection(fates), Fate.LEFT)
        intended = {handle: fate if fate == Fate.LEFT else Fate.FOUND for handle, fate in fates.items()}
        Retraction.objects.filter(pk=row.pk).update(copies=(row.copies or {}) | intended)
    to_trash = [memory for memory in copies if fates[memory.handle] == Fate.TRASHED]
    if to_trash:
        act = Act(Action.MEMORY_DELETED, Reason(ReasonCode.DUPLICATE), forgets=stores.access.actor.is_person)
        trash.trash_memories(stores, act, to_trash)
    to_correct = [memory for memory in copies if fates[memory.handle] == Fate.CORRECTED]
    if to_correct:
        wordings = {memory.wording for memory in to_correct}

        def correct(memory: Memory) -> Memory:
            return edits.with_fields(memory, {"memory": row.correction}) if memory.wording in wordings else memory

        edits.apply_edit(stores, Act(Action.MEMORY_CORRECTED, Reason(ReasonCode.WRONG)), to_correct, correct)
    with locked(due.lock_path):
        _save_fates(row.pk, fates)


def _save_fates(pk: int, fates: dict[str, str]) -> None:
    """Store the fates, and plan another look while Mem0 has yet to confirm a delete, which it may never carry out."""
    row = Retraction.objects.filter(pk=pk, undone=False).first()
    if not row:
        return
    # A copy that an earlier try found, and this one did not, was deleted by a call that seemed to fail.
    known = {handle: Fate.TRASHED if fate == Fate.FOUND else fate for handle, fate in (row.copies or {}).items()}
    row.copies = known | fates
    if pending.find_pending_deletes(row.copies):
        row.due_at = timezone.now() + RETRY_DELAY
    else:
        row.due_at = row.at + RECHECK_DELAY if row.at + RECHECK_DELAY > timezone.now() else None
    row.save(update_fields=["copies", "due_at"])


def _decide_fate(row: Retraction, memory: Memory, person: Person | None, *, is_free: bool) -> str:
    if not restatements.is_copy(memory.wording, row.text, row.correction, person.label if person else ""):
        return Fate.LEFT
    if is_free:
        return Fate.TRASHED
    return Fate.CORRECTED if row.correction and memory.text and not memory.immutable else Fate.LEFT


def _restore_copies(stores: Stores, row: Retraction) -> None:
    """Restore the trashed copies. One that was restored and deleted again is someone's decision, and stays."""
    handles = {handle for handle, fate in (row.copies or {}).items() if fate in (Fate.FOUND, Fate.TRASHED)}
    handles -= _find_changed_since(row, [Action.MEMORY_RESTORED])
    is_waiting = bool(pending.find_pending_deletes(handles))
    trashed = list(trash.list_trashed(stores).filter(handle__in=handles))
    restating = retractions.find_restated([copy.memory for copy in trashed])
    restorable = [copy for index, copy in enumerate(trashed) if index not in restating]
    trash.restore_rows(stores, Act(Action.MEMORY_RESTORED), restorable)
    if not is_waiting:
        row.delete()


def _find_owner(stores: Stores, row: Retraction) -> tuple[Person | None, Filter | None]:
    """Return the person, if it is a person's, and a filter for all of their memories."""
    if row.person:
        person = Person.objects.filter(digest=row.person).select_related("alias_of").first()
        if not person:
            return None, None
        return person.main, search.build_people_filter(directory.include_aliases([person.main]))
    for memory in retractions.get_live_or_trashed(stores, [row.handle]):
        ids = {Field.APP_ID: memory.app_id, Field.AGENT_ID: memory.agent_id}
        ids |= {} if memory.agent_id else {Field.RUN_ID: memory.run_id}
        same_ids = (equals_or_absent(field, value) for field, value in ids.items())
        return None, all_of(Not(present(Field.SUBJECT)), *same_ids)
    return None, None


def _find_changed_since(row: Retraction, actions: list[Action], handles: Collection[str] | None = None) -> set[str]:
    """Return those of the handles, or else of its copies, to which one of these was done after the retraction."""
    later = Revision.objects.filter(action__in=actions, at__gte=row.at).values_list("handle", flat=True)
    wanted = (row.copies or {}) if handles is None else handles
    return {handle for chunk in chunks(wanted) for handle in later.filter(handle__in=chunk)}


hooks.FOLLOW_UP_HOOKS.append(process_copies)
hooks.REPORT_HOOKS.append(lambda handle: get_copy_report(handle).summary)
