"""Changes memories at Mem0, where no transaction reaches: the intent is recorded first, and the outcome after."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from django.utils import timezone

from memadmin.backends.contract import Add, Backend, Change, Outcome, Remove, Status
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Problem, Unavailable
from memadmin.memories.models import PendingChange, Trashed
from memadmin.memories.remote import intents, outcomes
from memadmin.memories.stores import Stores
from memadmin.memories.write import guards
from memadmin.memories.write.revisions import IN_TRASH, Act
from memadmin.people import legal_holds, suppression
from memadmin.tenants.models import RemoteAdd
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


def commit_remotely(stores: Stores, act: Act, backend: Backend, changes: list[Change]) -> list[Outcome]:
    """Write one memory at a time. Those before a failure stay changed and on record, and the failure counts them."""
    # What is forbidden, or what Mem0 cannot store, is refused before any of it is sent.
    with locked(*stores.list_lock_paths(change.memory for change in changes)):
        guards.require_allowed(stores, act, changes)
    backend.stage(changes)
    written: list[Outcome] = []
    try:
        for chunk in chunks(changes, limits.REMOTE_CHUNK):
            written += _commit_chunk(stores, act, backend, chunk)
    except Problem as problem:
        problem.changed += _count_changed(written)
        raise
    return written


def _commit_chunk(stores: Stores, act: Act, backend: Backend, changes: list[Change]) -> list[Outcome]:
    known = [_find_existing(stores, act, change) for change in changes]
    changes = [change for change, outcome in zip(changes, known, strict=True) if not outcome]
    if not changes:
        return list(filter(None, known))
    rows, adds = _record_intents(stores, act, changes)
    written = []
    problem = None
    try:
        for change, row in zip(changes, rows, strict=True):
            written.append(_send_change(stores, backend, change, row))
    except Problem as failure:
        problem = failure
    with locked(*stores.list_lock_paths([*rows, *(outcome.memory for outcome in written)])):
        if isinstance(problem, Unavailable) and problem.event:
            intents.end_adds(adds, event=problem.event)
        else:
            intents.end_adds(adds, problem)
        if problem:
            _record_error(stores, act, changes[len(written) :], rows[len(written) :], problem)
        erased = _find_erased(changes, rows, written)
        written, orphans = _record_written(stores, act, changes, rows, written, set(erased))
    if erased:
        outcomes.remove_orphans(stores, legal_holds.exclude_held([written[index].memory for index in erased]))
        problem = problem or next(iter(erased.values()))
    if orphans:
        outcomes.remove_orphans(stores, orphans)
        with locked(*stores.list_lock_paths(orphans)):
            stores.require_writable(orphans)
    if problem:
        problem.changed = _count_changed(written) - len(erased)
        raise problem
    remaining = iter(written)
    return [outcome or next(remaining) for outcome in known]


def _find_existing(stores: Stores, act: Act, change: Change) -> Outcome | None:
    """Return the memory that an add's id already leads to, even one that has been corrected or restored since."""
    memory = change.memory
    if not isinstance(change, Add) or (change.once and not memory.namespace) or act.action is Action.MEMORY_RESTORED:
        return None
    [handle] = stores.locate_handles([memory])
    if Trashed.objects.filter(handle=handle, app_id=memory.app_id or "").exists():
        raise Conflict(IN_TRASH, code="in_trash")
    found = stores.get_many([handle]) if handle != stores.build_own_handle(memory) else []
    return Outcome(Status.EXISTS, found[0]) if found else None


def _record_intents(stores: Stores, act: Act, changes: list[Change]) -> tuple[list[PendingChange], list[RemoteAdd]]:
    """Store each change before Mem0 is asked, so that no crash can lose its revision or what undo needs."""
    with locked(*stores.list_lock_paths(change.memory for change in changes)):
        guards.require_allowed(stores, act, changes)
        outcomes.audit_unapplied(stores, act, changes, Event.Outcome.INTENDED)
        rows = PendingChange.objects.bulk_create(intents.build_intent(stores, act, change) for change in changes)
        return rows, intents.begin_adds(change.memory for change in changes if isinstance(change, Add))


def _send_change(stores: Stores, backend: Backend, change: Change, row: PendingChange) -> Outcome:
    """Send one change. If the answer leaves it in doubt, read again at once."""
    try:
        [outcome] = backend.stage([change])()
    except Unavailable as failure:
        if failure.in_doubt and not failure.event:
            with suppress(Problem):  # The first failure is the one to report.
                found = intents.read_outcome(stores, row)
                if found:
                    is_old = isinstance(change, Add) and intents.find_recorded([found.memory])
                    return Outcome(Status.EXISTS, found.memory) if is_old else found
        raise
    return outcome


def _record_error(stores: Stores, act: Act, changes: list[Change], rows: list[PendingChange], problem: Problem) -> None:
    """Record the change that failed, and the rest, which were never sent. One in doubt is left to the worker."""
    if isinstance(problem, Unavailable) and problem.in_doubt:
        doubtful = PendingChange.objects.filter(pk=rows[0].pk)
        doubtful.update(code=problem.code, event=problem.event, check_at=timezone.now())
        problem.extend_message(intents.WILL_RESEND if isinstance(changes[0], Remove) else intents.WILL_CHECK)
        changes = changes[1:]
        rows = rows[1:]
    if changes:
        PendingChange.objects.filter(pk__in=[row.pk for row in rows]).delete()
        outcomes.audit_unapplied(stores, act, changes, Event.Outcome.FAILED, code=problem.code)


def _find_erased(changes: list[Change], rows: list[PendingChange], written: list[Outcome]) -> dict[int, Problem]:
    """Return, by index, the refusal of each add whose person's erasure began while it was on its way."""
    sent = {
        index: replace(changes[index].memory, sent_at=rows[index].at)
        for index, outcome in enumerate(written)
        if isinstance(changes[index], Add) and outcome.status is Status.DONE
    }
    refusals = zip(sent, suppression.find_erasures(list(sent.values())), strict=True)
    return {index: refusal for index, refusal in refusals if refusal}


def _record_written(
    stores: Stores, act: Act, changes: list[Change], rows: list[PendingChange], written: list[Outcome], erased: set[int]
) -> tuple[list[Outcome], list[Memory]]:
    """Record the changes that Mem0 answered, as `record_outcomes` does. A delete that it only took stays pending."""
    stored = PendingChange.objects.filter(pk__in=[row.pk for row in rows[: len(written)]])
    # Another process may have read the outcome first, and recorded it.
    recorded = dict(stored.filter(state=PendingChange.State.SUCCEEDED).values_list("pk", "added"))
    queued = [row.pk for row, outcome in zip(rows, written, strict=False) if outcome.status is Status.PENDING]
    stored.exclude(pk__in=queued).delete()
    stored.update(code="", check_at=timezone.now())
    # An earlier change in doubt that had landed gets its revision before this one does.
    changed = [outcome for change, outcome in zip(changes, written, strict=False) if not isinstance(change, Add)]
    outcomes.record_landed_changes([outcome.before or outcome.memory for outcome in changed])
    new = {
        index: (changes[index], outcome)
        for index, outcome in enumerate(written)
        if index not in erased and outcome.memory.handle not in recorded.get(rows[index].pk, [])
    }
    if erased:
        refused = [changes[index] for index in erased]
        outcomes.audit_unapplied(stores, act, refused, Event.Outcome.FAILED, code=suppression.ERASED)
    adopted, orphans = outcomes.record_outcomes(stores, act, list(new.values()))
    by_index = dict(zip(new, adopted, strict=True))
    return [by_index.get(index, outcome) for index, outcome in enumerate(written)], orphans


def _count_changed(written: Iterable[Outcome]) -> int:
    return sum(outcome.status in (Status.DONE, Status.PENDING) for outcome in written)
