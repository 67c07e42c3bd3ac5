"""Stores a `PendingChange` while a change is on its way to Mem0, and recognises it in what Mem0 shows later.

An add in flight also has a `RemoteAdd`, so that a tenant's deletion is not verified before it lands.
"""

import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from memadmin.backends.contract import Add, Change, Outcome, Remove, Replace, Status
from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import EDITABLE_FIELDS, STATE_FIELDS, Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.remote import writes
from memadmin.backends.serialization import ATTRIBUTES, load_row, to_row
from memadmin.core.access import on_behalf_of
from memadmin.core.errors import Problem, Unavailable
from memadmin.core.unicode import compose
from memadmin.memories.models import PendingChange, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write.reasons import Reason
from memadmin.memories.write.revisions import Act, build_row_fields, diff_fields
from memadmin.people import directory
from memadmin.tenants.models import RemoteAdd
from memadmin.trail.actions import Action

Kind, State = PendingChange.Kind, PendingChange.State

LEASE = timedelta(minutes=5)  # After this, a process that has not said how its change went is taken for dead.
INTERRUPTED = "interrupted"  # A row's code until its process says how the call went.
WILL_CHECK = "The change may still go through. memadmin will check, and show the outcome in the list of memories."
WILL_RESEND = "The delete is pending. memadmin will send it again, and show the outcome in the list of memories."

CLOCK_SKEW = timedelta(minutes=1)
UNANSWERED_TIMEOUT = timedelta(minutes=15)  # By then, an add that Mem0 never answered has landed or failed.
QUEUED_TIMEOUT = timedelta(hours=24)  # The same limit for an add that Mem0 says it is still working on.
_POLLS = 10
_SENT_FIELDS = (*EDITABLE_FIELDS, *STATE_FIELDS)


def build_intent(stores: Stores, act: Act, change: Change) -> PendingChange:
    """Return an unsaved row with all that is needed to record the change, should this process not live to do so."""
    connection = stores.projects[change.memory.project_id].remote
    row = PendingChange(
        **build_row_fields(stores, change.memory),
        kind=Kind.DELETE,
        action=act.action,
        code=INTERRUPTED,
        check_at=timezone.now() + LEASE,
        account=connection.account if connection else "",
        snapshot=to_row(change.after if isinstance(change, Replace) else change.memory),
        reason=act.reason.code,
        ticket=act.reason.ticket,
        note=act.reason.note,
        retract=act.reason.retract,
        wholesale=act.wholesale,
        forgets=act.forgets,
        partner=act.partner.handle if act.partner else "",
        batch=act.batch,
        marks=list(act.marks),
        with_copies=act.with_copies,
    )
    if isinstance(change, Replace):
        row.kind = Kind.EDIT
        row.before, row.after = diff_fields(change.memory, change.after, _SENT_FIELDS)
        if act.action is Action.MEMORY_REDACTED:
            row.before = {}
    elif isinstance(change, Add):
        row.kind, row.once = Kind.ADD, change.once
        if act.action is not Action.MEMORY_RESTORED:
            row.handle = f"{row.project_id}.{uuid.uuid4()}"  # It has no key yet, and a redaction goes by handle.
    return row


def open_stores(row: PendingChange) -> Stores:
    """Open the row's project in the name of whoever asked for the change."""
    return Stores(on_behalf_of(row.actor, row.actor_label).within(row.project.parts))


def load_act(row: PendingChange, partner: Memory | None = None) -> Act:
    reason = Reason(row.reason, row.ticket, row.note, retract=row.retract)
    action = Action(row.action)
    return Act(action, reason, row.batch, wholesale=row.wholesale, forgets=row.forgets, partner=partner, at=row.at)


def load_change(row: PendingChange) -> Change:
    if row.kind == Kind.EDIT:
        return Replace(row.memory, row.memory)
    return Remove(row.memory) if row.kind == Kind.DELETE else Add(row.memory, once=row.once)


def read_outcome(stores: Stores, row: PendingChange) -> Outcome | None:
    """Ask Mem0 whether the change has landed. Return None if it has not, and a stale outcome if it never can."""
    remote = stores.get_remote(row.project_id)
    if row.kind == Kind.ADD:
        candidates = remote.client.find_copies(replace(row.memory, key="", origin=_get_origin(row)))
        outcomes = list(filter(None, (match_outcome(row, candidate) for candidate in candidates)))
        recorded = find_recorded(outcome.memory for outcome in outcomes)
        return min(outcomes, key=lambda outcome: outcome.memory.handle in recorded, default=None)
    found = remote.get([row.memory.key])
    if row.kind == Kind.DELETE:
        return None if found else Outcome(Status.DONE, row.memory)
    return match_outcome(row, found[0]) if found else Outcome(Status.STALE, row.memory)


def match_outcome(row: PendingChange, memory: Memory) -> Outcome | None:
    """Return the outcome of an add or an edit, if this memory is what it would have made."""
    if row.kind == Kind.ADD:
        return Outcome(Status.DONE, memory) if _is_added(row, memory) else None
    if row.handle != memory.handle or not _is_edited(row, memory):
        return None
    earlier = load_row(row.project_id, to_row(row.memory) | row.before)
    before = replace(memory, **{ATTRIBUTES[name]: getattr(earlier, ATTRIBUTES[name]) for name in row.before})
    return Outcome(Status.DONE, memory, before=before)


def find_open(memories: Sequence[Memory]) -> list[PendingChange]:
    """Return the open adds and edits that these memories may be the outcome of, oldest first."""
    edits = Q(kind=Kind.EDIT, handle__in=[memory.handle for memory in memories])
    people = {directory.get_subject_digest(memory) or "" for memory in memories}
    adds = Q(kind=Kind.ADD, person__in=people, project__in={memory.project_id for memory in memories})
    return list(PendingChange.objects.filter(edits | adds, state=State.PENDING).order_by("pk"))


def find_recorded(memories: Iterable[Memory]) -> set[str]:
    """Return the handles of those memories that have a revision. A redaction may reach a late add first."""
    revisions = Revision.objects.filter(handle__in=[memory.handle for memory in memories])
    return set(revisions.exclude(action=Action.MEMORY_REDACTED).values_list("handle", flat=True))


def end_intent(row: PendingChange, state: str, **fields: Any) -> bool:
    """End the wait and drop its text. Return whether this call did so, since several processes may try."""
    waiting = PendingChange.objects.filter(pk=row.pk, state=State.PENDING)
    ended = waiting.update(state=state, **PendingChange.BLANK, **fields)
    if row.event:
        RemoteAdd.objects.filter(project=row.project_id, event=row.event).delete()
    with suppress(PendingChange.DoesNotExist):  # An erasure has removed it.
        row.refresh_from_db()
    return bool(ended)


def abandon_adds(digests: Iterable[str]) -> None:
    """Stop waiting for these people's adds, so that one which lands late is never taken for a new memory."""
    adds = PendingChange.objects.filter(person__in=digests, kind__in=[Kind.ADD, Kind.EXTRACT], state=State.PENDING)
    adds.update(state=State.FAILED, **PendingChange.BLANK)


def begin_adds(memories: Iterable[Memory]) -> list[RemoteAdd]:
    """Record that these are about to be sent. Call it in the transaction that checks that their tenant is active."""
    apps = {(memory.project_id, memory.app_id or "") for memory in memories}
    until = timezone.now() + UNANSWERED_TIMEOUT
    return RemoteAdd.objects.bulk_create(RemoteAdd(project_id=pk, app_id=app_id, until=until) for pk, app_id in apps)


def end_adds(adds: Sequence[RemoteAdd], problem: Problem | None = None, *, event: str = "") -> None:
    """Record how Mem0 answered. The adds stay in flight if it gave an `event` to poll, or left them in doubt."""
    if not adds or (isinstance(problem, Unavailable) and problem.in_doubt):
        return
    these_adds = Q(pk__in=[add.pk for add in adds])
    if event:
        RemoteAdd.objects.filter(these_adds).update(event=event, until=timezone.now() + QUEUED_TIMEOUT)
    else:
        RemoteAdd.objects.filter(these_adds).delete()


def wait_for_adds(stores: Stores) -> Unavailable | None:
    """Wait a moment for the adds to one project, and return the fault to report if some may still land."""
    if not stores.uses_mem0:
        return None
    [backend] = stores.remotes
    adds = RemoteAdd.objects.filter(in_scopes(backend.scopes), until__gt=timezone.now())
    for _ in range(_POLLS):
        for add in adds.exclude(event=""):
            if backend.client.poll_event(add.event).event:
                break  # The others are checked in the next poll.
            add.delete()
        if not adds.exists():
            return None
        time.sleep(writes.POLL_SECONDS)
    return Unavailable(f"{backend.capabilities.title} has yet to finish an add that it was sent.", code="in_flight")


def _get_origin(row: PendingChange) -> str | None:
    return row.memory.id if row.memory.namespace or not row.once else None


def _is_added(row: PendingChange, memory: Memory) -> bool:
    sent = row.memory
    if (memory.project_id, memory.app_id, memory.origin) != (sent.project_id, sent.app_id, _get_origin(row)):
        return False
    if memory.origin:
        return memory.namespace == sent.namespace
    is_new = memory.created_at >= sent.created_at - CLOCK_SKEW
    return is_new and _list_owners_and_text(memory) == _list_owners_and_text(sent)


def _list_owners_and_text(memory: Memory) -> list[str]:
    return [compose(part or "") for part in (memory.user_id, memory.agent_id, memory.run_id, memory.wording.strip())]


def _is_edited(row: PendingChange, memory: Memory) -> bool:
    stored = to_row(memory, _SENT_FIELDS)
    unchanged = (to_canonical_json(stored[name]) == to_canonical_json(old) for name, old in row.before.items())
    if row.before and all(unchanged):
        return False
    expected = [row.after]
    if "metadata" in row.before:  # Mem0 Platform may merge metadata, and so keep a key that the edit removes.
        expected.append(row.after | {"metadata": row.before["metadata"] | row.after["metadata"]})
    return _to_comparable({name: stored[name] for name in row.after}) in map(_to_comparable, expected)


def _to_comparable(fields: dict[str, Any]) -> str:
    """Return the fields without the detail that Mem0 may drop: space around the text, and parts of a second."""
    trimmed = dict(fields)
    if fields.get("memory"):
        trimmed["memory"] = fields["memory"].strip()
    if "created_at" in fields:
        trimmed["created_at"] = fields["created_at"][: len("2000-01-01T00:00:00")]
    return to_canonical_json(trimmed)
