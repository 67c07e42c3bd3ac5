"""Finds out how pending changes at Mem0 ended, by reading again, and sends a delete again that did not land."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.utils import timezone

from memadmin.backends.contract import Outcome, Remove, Status
from memadmin.core import limits
from memadmin.core.access import Permission
from memadmin.core.db.contention import LONG_WAIT, LockBusy, locked_if_free
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, NotFound, Problem
from memadmin.memories.models import PendingChange, Revision
from memadmin.memories.remote import intents, outcomes, pending
from memadmin.memories.stores import Stores
from memadmin.memories.traces import erasure
from memadmin.memories.write import guards, merges, redaction, trash
from memadmin.people import legal_holds
from memadmin.tenants import suspension
from memadmin.tenants.permissions import get_access, get_acting_staff
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

Kind, State = PendingChange.Kind, PendingChange.State

FIRST_WAIT = timedelta(seconds=5)
CONFIRM_TIMEOUT = timedelta(minutes=15)  # A change that Mem0 does not show by then has failed.
QUEUE_TIMEOUT = timedelta(hours=24)  # The same limit for an add that Mem0 says it is still working on.
OUTAGE_TIMEOUT = timedelta(days=7)  # A Mem0 that cannot be read is asked again for this long.
TOO_OLD_TO_RESEND = timedelta(hours=24)  # Such a delete may have come back with a copy of the database.


def reconcile_due() -> int:
    """Reconcile a few changes and return how many. Each wait is as long as all before it, so a row costs few calls."""
    now = timezone.now()
    failing = set()
    busy = set()
    waiting = PendingChange.objects.filter(state=State.PENDING)
    due = list(waiting.filter(check_at__lte=now).order_by("check_at")[: limits.REMOTE_CHUNK])
    for row in due:
        wait = max(row.age, FIRST_WAIT)
        if row.project_id in failing:  # The worker must not wait for it row after row. These go first next time.
            _postpone(row, now + wait / 2)
        elif (row.project_id, row.app_id) in busy or not _is_app_free(row):
            busy.add((row.project_id, row.app_id))
            _postpone(row, now + FIRST_WAIT)
        elif _postpone(row, now + wait):
            try:
                reconcile(row, resend=True)
            except Problem:
                failing.add(row.project_id)
                if row.age > OUTAGE_TIMEOUT:
                    _give_up(intents.open_stores(row), row, "unreadable")
    return len(due)


def _is_app_free(row: PendingChange) -> bool:
    try:
        with locked_if_free(row.project.get_app_lock_path(row.app_id), seconds=LONG_WAIT):
            return True
    except LockBusy:
        return False


def _postpone(row: PendingChange, check_at: datetime) -> bool:
    """Set when to check the row next, unless another transaction has it or has done so. Return whether this did."""
    with locked():
        unclaimed = PendingChange.objects.filter(pk=row.pk, state=State.PENDING, check_at=row.check_at)
        is_free = unclaimed.select_for_update(skip_locked=True).exists()
        return is_free and bool(unclaimed.update(check_at=check_at))


def reconcile(row: PendingChange, *, resend: bool = False) -> None:
    """Ask Mem0 how a change went. What is found is recorded in the name of whoever asked for it."""
    stores = intents.open_stores(row)
    connection = stores.projects[row.project_id].remote if stores.remotes else None
    if not connection or row.account not in ("", connection.account):
        pending.mark_failed(stores, row, "disconnected")
    elif row.kind == Kind.REDACT:
        _repeat_redaction(stores, row)
    elif row.kind == Kind.EXTRACT:
        pending.reconcile_extraction(stores, row)
        if row.state == State.PENDING and row.age > (QUEUE_TIMEOUT if row.event else CONFIRM_TIMEOUT):
            pending.mark_failed(stores, row, "unconfirmed")
    elif row.event and (receipt := stores.remotes[0].client.poll_event(row.event)).event:
        if row.age > QUEUE_TIMEOUT:
            pending.mark_failed(stores, row, "unconfirmed")
    elif row.event and receipt.failed:
        pending.mark_failed(stores, row, "backend_failed")
    elif outcome := _read_outcome(stores, row):
        _complete_act(stores, row, outcome)
    elif row.kind == Kind.DELETE:
        if resend:
            _resend_delete(stores, row)
    elif row.age > CONFIRM_TIMEOUT:
        pending.mark_failed(stores, row, "unconfirmed")


def _read_outcome(stores: Stores, row: PendingChange) -> Outcome | None:
    """Read the outcome. A redaction rewrites the row too, so what landed is recognised only once it is redacted."""
    if row.kind != Kind.DELETE and row.age > CONFIRM_TIMEOUT:  # This is its last chance.
        repeats = PendingChange.objects.filter(kind=Kind.REDACT, state=State.PENDING, project=row.project_id)
        for repeat in repeats.filter(app_id=row.app_id, person__in=erasure.list_alias_digests(row.person)):
            _repeat_redaction(intents.open_stores(repeat), repeat)
    return intents.read_outcome(stores, row)


def _repeat_redaction(stores: Stores, row: PendingChange) -> None:
    is_last = not redaction.awaits_writes(row)  # Asked first, so that what has landed by then is read.
    try:
        redaction.redact_late_writes(stores, row)
    except Conflict:
        pending.mark_failed(stores, row, "unfinished")
        return
    if is_last:
        intents.end_intent(row, State.SUCCEEDED)


def _complete_act(stores: Stores, row: PendingChange, outcome: Outcome) -> None:
    """Record the outcome, and do the rest of the act that the change was a part of."""
    if outcome.status is Status.STALE:
        pending.mark_failed(stores, row, "gone")
        return
    if row.action == Action.MEMORY_REDACTED:  # This comes first, so that the row keeps the marks if it fails.
        reason = intents.load_act(row).reason
        try:
            redaction.resume_redaction(stores, row.handle, row.marks, reason, copies=row.with_copies)
        except Conflict:
            PendingChange.objects.filter(pk=row.pk).update(code="unfinished")
    former = row.handle
    merged_into = merges.find_merge_target(former) if row.action == Action.MEMORY_RESTORED else ""
    partner = None
    if row.partner:
        with suppress(NotFound):
            partner, _ = trash.get_live_or_trashed(stores, row.partner)
    orphans = outcomes.record_late(stores, row, outcome, partner)
    outcomes.remove_orphans(stores, orphans)
    if merged_into and not orphans:
        merges.undo_merge(stores, outcome.memory, former=former, into=merged_into)


def _resend_delete(stores: Stores, row: PendingChange) -> None:
    """Send a delete again whose memory Mem0 still shows, or give it up."""
    # A delete that Mem0 has taken gets some minutes to be carried out.
    if not row.code and row.age < intents.LEASE:
        return
    with locked(*stores.list_lock_paths([row])):
        refusal = _find_refusal(stores, row)
        is_over = row.age > CONFIRM_TIMEOUT and bool(refusal or row.resent)
        waiting = PendingChange.objects.filter(pk=row.pk, state=State.PENDING)
        may_send = not (refusal or is_over) and waiting.update(resent=True)
    if is_over:
        _give_up(stores, row, refusal or "unconfirmed")
    elif may_send:
        [outcome] = stores.remotes[0].stage([Remove(row.memory)])()
        if outcome.status is Status.PENDING:
            waiting.update(code="")
        elif outcome.status is Status.DONE:
            _complete_act(stores, row, outcome)


def _find_refusal(stores: Stores, row: PendingChange) -> str:
    """Return the code of what now forbids the delete, or a blank. Call it inside a transaction."""
    memory = row.memory
    home = stores.get_tenant_of(memory)
    try:
        guards.require_allowed(stores, intents.load_act(row), [Remove(memory)])
        if stores.access.actor.is_outsider:
            suspension.require_writable(replace(stores.access, authorised_earlier=False), (home, memory.app_id))
        elif staff := get_acting_staff(stores.access):
            get_access(staff).require(Permission.DELETE, home.parts)
    except Problem as problem:
        return problem.code
    if Revision.objects.filter(handle=row.handle, at__gt=row.at).exists():
        return "changed"
    # A restore loses what happened to the memory since its backup: the delete may have been given up, or undone.
    if Event.objects.filter(action__in=[Action.BACKUP_RESTORED, Action.LEDGER_APPLIED], at__gt=row.at).exists():
        return "restored"
    return "unconfirmed" if row.age > TOO_OLD_TO_RESEND else ""


def _give_up(stores: Stores, row: PendingChange, code: str) -> None:
    if row.kind != Kind.DELETE:
        pending.mark_failed(stores, row, code)
        return
    memory = row.memory
    with locked(*stores.list_lock_paths([row])):
        # If Mem0 carries out the delete, or has done so unseen, the snapshot is the only copy of a held memory.
        if (not row.code or code == "unreadable") and not legal_holds.exclude_held([memory]):
            return
        has_failed = pending.mark_failed(stores, row, code)
    if has_failed and code != "unreadable" and row.partner and row.reason == merges.MERGE_REASON.code:
        merges.undo_merge(stores, memory, former=row.handle, into=row.partner)
