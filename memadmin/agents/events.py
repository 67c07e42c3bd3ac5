"""Mem0's events: receipts for adds and bulk deletes. Their memories are read afresh, so none is copied here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.agents.models import Call, Traffic
from memadmin.backends.contract import Outcome, Status
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.db.sql import insert_later
from memadmin.core.errors import NotFound
from memadmin.memories import agent_memories
from memadmin.memories.models import PendingChange
from memadmin.memories.remote import pending, reconciliation
from memadmin.memories.write.trash import DeleteCounts
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants

LIFETIME = timedelta(days=7)


@dataclass(frozen=True)
class CallEvent:
    call: Call
    outcomes: list[Outcome]  # Of an add: its memories that still exist, as they now stand.


def record_add(call: Call, tenant: Tenant, outcomes: Sequence[Outcome]) -> None:
    """Complete and save a call that has only its start time."""
    call.kind = Call.Kind.ADD
    call.project = tenant.project
    call.completed_at = timezone.now()
    call.app_id = (outcomes[0].memory.app_id if outcomes else tenant.app_id) or ""
    add_outcomes(call, outcomes)
    insert_later([call])


def add_outcomes(call: Call, outcomes: Sequence[Outcome]) -> None:
    """Put memories on a receipt, without saving it. Each is there once, with the most that was done to it."""
    entries = {entry[0]: entry for entry in call.results}
    for outcome in outcomes:
        if outcome.status is Status.WITHHELD:
            continue
        handle = outcome.memory.handle
        if handle not in entries or (_read_status(entries[handle]), outcome.status) == (Status.EXISTS, Status.RENEWED):
            entries[handle] = [handle, outcome.status is Status.DONE, outcome.status, *outcome.unapplied]
    call.results = list(entries.values())
    call.count = sum(_read_status(entry) is Status.DONE for entry in call.results)


def count_renewed(call: Call) -> int:
    return sum(_read_status(entry) is Status.RENEWED for entry in call.results)


def record_pending(access: Access, row: PendingChange, *, started_at: datetime) -> CallEvent:
    scope = {"project_id": row.project_id, "app_id": row.app_id}
    call = Call.objects.create(
        **scope, kind=Call.Kind.ADD, actor=access.actor.ref, count=0, pending=row, started_at=started_at
    )
    return load_event(access, call)


def load_event(access: Access, call: Call) -> CallEvent:
    return _load_events(access, [call])[0]


def record_delete(
    access: Access, tenant: Tenant, kind: Call.Kind, counts: DeleteCounts, *, app_id: str | None, started_at: datetime
) -> Call:
    call = Call(project=tenant.project, kind=kind, actor=access.actor.ref, count=counts.count, started_at=started_at)
    call.app_id = tenant.app_id or app_id or ""
    call.skipped_suspended = counts.skipped_suspended and not call.app_id
    if not counts.pending:
        call.save()
        return call
    # An erasure must not remove a pending delete between finding it and pointing to it.
    with locked(tenant.get_app_lock_path(call.app_id) if call.app_id else tenant.lock_path):
        call.save()
        call.deletes.add(*pending.find_pending_deletes(counts.pending))
    return call


def get_event(access: Access, event_id: str, *, app_id: str | None = None) -> CallEvent:
    try:
        call = _get_visible_calls(access, app_id).get(pk=UUID(event_id.strip()))
    except (ValueError, Call.DoesNotExist):
        raise NotFound(f"There is no such event here. Events are kept for {LIFETIME.days} days.") from None
    # The worker reconciles the rest, and all of them if nobody asks.
    unconfirmed = [row for row in call.pending_writes if row.state == PendingChange.State.PENDING]
    for row in unconfirmed[: limits.REMOTE_CHUNK]:
        reconciliation.reconcile(row)
    return load_event(access, call)


def list_events(access: Access, *, limit: int, offset: int, app_id: str | None = None) -> tuple[list[CallEvent], int]:
    """Return a page of events, newest first, and how many there are in all."""
    calls = _get_visible_calls(access, app_id).order_by("-completed_at", "pk").prefetch_related("deletes")
    return _load_events(access, list(calls[offset : offset + limit])), calls.count()


def prune_events() -> int:
    """Delete the events that are past their lifetime, and return how many."""
    pruned = delete_unlocked(Call.objects.filter(completed_at__lt=timezone.now() - LIFETIME))
    delete_unlocked(Traffic.objects.filter(start__lt=timezone.now() - Traffic.LIFETIME))
    pending.prune_ended(LIFETIME)
    return pruned


def _get_visible_calls(access: Access, app_id: str | None) -> QuerySet[Call]:
    scopes = AccessibleTenants(access, Permission.READ).scopes
    calls = Call.objects.filter(in_scopes(scopes)).select_related("pending", "extraction")
    if access.confinement:
        calls = calls.filter(actor=access.actor.ref)
    return calls.filter(app_id=app_id) if app_id else calls


def _load_events(access: Access, calls: list[Call]) -> list[CallEvent]:
    memories = agent_memories.find_by_handle(access, [entry[0] for call in calls for entry in call.handles])
    events = []
    for call in calls:
        entries: list[Sequence[Any]] = [entry for entry in call.handles if entry[0] in memories]
        outcomes = [Outcome(_read_status(entry), memories[entry[0]], unapplied=tuple(entry[3:])) for entry in entries]
        events.append(CallEvent(call, outcomes))
    return events


def _read_status(entry: Sequence[Any]) -> Status:
    """Read a receipt's entry: a handle, whether it was new and, if it has them, its status and what was left out."""
    if len(entry) > 2:
        return Status(entry[2])
    return Status.DONE if entry[1] else Status.EXISTS
