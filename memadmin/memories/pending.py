"""Adds and deletes that Mem0 finishes later. Each stays pending until its event, or a fresh read, confirms it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from memadmin.backends.contract import Add, Outcome, Remove, Status
from memadmin.backends.local.sql import in_scopes
from memadmin.backends.memory import Memory
from memadmin.backends.options import AddOptions
from memadmin.backends.remote import writing
from memadmin.backends.remote.client import Messages, Receipt
from memadmin.backends.rows import load_row
from memadmin.core import limits
from memadmin.core.access import Access, Permission, on_behalf
from memadmin.core.chunks import chunks
from memadmin.core.errors import Problem, Unavailable
from memadmin.memories import checks, events, in_flight
from memadmin.memories.admitting import admitted
from memadmin.memories.ledger import Act, about, remember
from memadmin.memories.models import Pending, Trashed
from memadmin.memories.reasons import Reason
from memadmin.memories.stores import Stores
from memadmin.people import aliases, holds, markers
from memadmin.tenants import tree
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

State = Pending.State
DOUBT = timedelta(minutes=5)  # After this, whoever asked for a delete and has not said how it went is taken for dead.
PATIENCE: dict[str, timedelta] = {Action.MEMORY_ADDED: timedelta(hours=24), Action.MEMORY_DELETED: 3 * DOUBT}


def extract(
    access: Access, like: Memory, messages: Messages, *, wait: bool, options: AddOptions | None = None
) -> Pending | None:
    """Have Mem0 draw facts from messages, giving them `like`'s other fields. None where it cannot do that safely."""
    stores = Stores(access, Permission.WRITE)
    stores.require(Permission.WRITE, [like])
    [like] = aliases.resolved([like])
    markers.require_storable([like])
    [remote] = [each for each in stores.remotes if each.client.project_id == like.project_id]
    if not (remote.capabilities.extracts_for_apps if like.app_id else remote.capabilities.extracts):
        return None
    # Mem0 keeps the messages, and serves what it draws from them, so they pass the same checks as memories.
    # An image or a document cannot be read here, so only the fields beside it are checked.
    texts = [message["content"] if isinstance(message["content"], str) else "Attachment" for message in messages]
    passed = admitted(stores, [replace(like, text=text) for text in texts])
    kept = [(message, memory) for message, memory in zip(messages, passed, strict=True) if memory]
    if not kept:
        return None
    like = kept[0][1]
    messages = [
        {**message, "content": memory.wording} if isinstance(message["content"], str) else message
        for message, memory in kept
    ]
    remote.client.add_body(like, messages, options)  # Refuses what Mem0 cannot hold.
    with transaction.atomic():
        stores.require_writable([like])
        markers.require_storable([like])
        events.record(stores, Action.MEMORY_ADDED, [like], (), Event.Outcome.INTENDED)
        adds = in_flight.begin([like])
    try:
        receipt = remote.client.add(like, messages, options)
    except Problem as problem:
        in_flight.end(adds, problem)
        events.record(stores, Action.MEMORY_ADDED, [like], (), Event.Outcome.FAILED, code=problem.code)
        raise
    in_flight.end(adds, event=receipt.event)
    with transaction.atomic():
        tree.require_open(stores.home_of(like))  # If its deletion began meanwhile, that removes what Mem0 draws.
        row = Pending.objects.create(
            **about(stores, like), action=Action.MEMORY_ADDED, event=receipt.event, added=receipt.added
        )
    with suppress(Unavailable):  # Mem0 has taken it, so the answer is "pending", and it is asked again later.
        _settle_add(stores, row, writing.wait(remote.client, receipt) if wait else receipt)
    if row.state == State.FAILED:
        raise Unavailable(f"{remote.capabilities.title} failed to store the memory.", code="backend_failed")
    return row


def count(stores: Stores, **narrowed: str) -> int:
    if not stores.remotes:
        return 0
    return Pending.objects.filter(in_scopes(stores.scopes), state=State.PENDING, **narrowed).count()


def deletes_of(handles: Iterable[str]) -> list[Pending]:
    rows = Pending.objects.filter(action=Action.MEMORY_DELETED, state=State.PENDING).defer("snapshot")
    return [row for some in chunks(handles) for row in rows.filter(handle__in=some)]


def settle(row: Pending) -> None:
    """Ask Mem0 how it went. What is found is recorded in the name of whoever asked for it."""
    stores = Stores(on_behalf(row.actor, row.actor_label).within(row.project.parts))
    if not stores.remotes:
        _fail(stores, row, "disconnected")
    elif row.action == Action.MEMORY_ADDED:
        _settle_add(stores, row, stores.remotes[0].client.event(row.event) if row.event else Receipt(tuple(row.added)))
    elif not stores.get_many([row.handle]):
        partners = stores.get_many([row.partner] if row.partner else [])
        _settle_delete(stores, row, next(iter(partners), None))
    if row.state == State.PENDING and row.at < timezone.now() - PATIENCE[row.action]:
        _fail(stores, row, "unconfirmed")


def settle_due() -> int:
    """Settle a few, and say how many. One that stays pending is asked after less and less often."""
    now = timezone.now()
    due = list(
        Pending.objects.filter(state=State.PENDING, check_at__lte=now).order_by("check_at")[: limits.REMOTE_CHUNK]
    )
    for row in due:
        later = now + min(max((now - row.at) / 4, timedelta(seconds=3)), DOUBT)
        Pending.objects.filter(pk=row.pk).update(check_at=later)
        try:
            settle(row)
        except Problem:  # The one worker must not wait for a failing backend row after row.
            Pending.objects.filter(project=row.project_id, check_at__lt=later).update(check_at=now + DOUBT / 5)
            break
    return len(due)


def prune(lifetime: timedelta) -> None:
    Pending.objects.filter(at__lt=timezone.now() - lifetime).exclude(state=State.PENDING).delete()


def confirm(deleted: list[Outcome]) -> list[Outcome]:
    """End every wait for these deletes, and return those not yet in the trash. Two can delete one memory at once."""
    handles = [each.memory.handle for each in deleted]
    # A second wait left open would put its snapshot back in the trash, even after a delete for good.
    Pending.objects.filter(handle__in=handles, state=State.PENDING).update(state=State.SUCCEEDED, snapshot=None)
    there = set(Trashed.objects.filter(handle__in=handles).values_list("handle", flat=True))
    return list({each.memory.handle: each for each in deleted if each.memory.handle not in there}.values())


def _settle_add(stores: Stores, row: Pending, receipt: Receipt) -> None:
    if receipt.failed:
        _fail(stores, row, "backend_failed")
    elif not receipt.event:
        found = stores.get_many(f"{row.project_id}.{key}" for key in receipt.added)
        ours = [memory for memory in found if (memory.app_id or "") == row.app_id]
        ours = _screened(stores, ours)
        with transaction.atomic():
            if _end(row, State.SUCCEEDED, added=[memory.handle for memory in ours]):
                remember(stores, Act(Action.MEMORY_ADDED), [Outcome(Status.DONE, memory) for memory in ours])
                if not ours:
                    _record(stores, row, Event.Outcome.DONE, "no_facts")


def _screened(stores: Stores, drawn: list[Memory]) -> list[Memory]:
    """Mem0's facts are seen only once it has stored them, so one that is withheld has to be taken back."""
    aside = checks.withheld(stores, Act(Action.MEMORY_ADDED), [Add(memory) for memory in drawn])
    for memory in (drawn[place] for place in aside):
        list(stores.backend_of(memory.project_id).stage([Remove(memory)])())
    return [memory for place, memory in enumerate(drawn) if place not in aside]


@transaction.atomic
def _settle_delete(stores: Stores, row: Pending, partner: Memory | None) -> None:
    memory = replace(load_row(row.project_id, row.snapshot or {}), key=row.handle.partition(".")[2])
    if _end(row, State.SUCCEEDED):
        reason = Reason(row.reason, row.ticket, retract=row.retract)
        act = Act(Action.MEMORY_DELETED, reason, row.batch, forgets=row.forgets, partner=partner)
        remember(stores, act, confirm([Outcome(Status.DONE, memory)]))


@transaction.atomic
def _fail(stores: Stores, row: Pending, code: str) -> None:
    # Should Mem0 carry out the delete after all, the snapshot is the only copy, so a legal hold keeps the wait open.
    if code == "unconfirmed" and row.snapshot and not holds.free([load_row(row.project_id, row.snapshot)]):
        return
    if _end(row, State.FAILED):
        _record(stores, row, Event.Outcome.FAILED, code)


def _end(row: Pending, state: str, added: list[str] | None = None) -> bool:
    """Whether this call ended it. The worker and an agent that polls may both try."""
    fields = {"state": state, "added": added or [], "snapshot": None}
    ended = Pending.objects.filter(pk=row.pk, state=State.PENDING).update(**fields)
    in_flight.end_event(row.project_id, row.event)
    with suppress(Pending.DoesNotExist):  # An erasure has removed it.
        row.refresh_from_db()
    return bool(ended)


def _record(stores: Stores, row: Pending, outcome: Event.Outcome, code: str) -> None:
    chains.append(
        stores.home(row.project_id, row.app_id).chain,
        stores.access.actor,
        Action(row.action),
        outcome=outcome,
        people=filter(None, [row.person]),
        memories=[row.handle] if row.action == Action.MEMORY_DELETED else [],
        code=code,
    )
