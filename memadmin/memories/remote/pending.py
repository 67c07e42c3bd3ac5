"""Changes that are pending at Mem0, and adds whose facts it draws from messages. `settlement` follows them up."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from memadmin.backends.contract import Add, Outcome, Remove, Status
from memadmin.backends.filters import Field, all_of, exactly
from memadmin.backends.memory import Memory
from memadmin.backends.options import AddOptions
from memadmin.backends.querysets import in_scopes
from memadmin.backends.remote import writes
from memadmin.backends.remote.client import Messages, Receipt
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Problem, Unavailable
from memadmin.memories import audit_events
from memadmin.memories.models import Pending, Revision, Trashed
from memadmin.memories.remote import in_flight, intents
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks
from memadmin.memories.write.admission import admitted
from memadmin.memories.write.revisions import Act, about, remember
from memadmin.people import aliases, legal_holds, suppression
from memadmin.tenants import suspension, tree
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

Kind, State = Pending.Kind, Pending.State


def extract(
    access: Access, like: Memory, messages: Messages, *, wait: bool, options: AddOptions | None = None
) -> Pending | None:
    """Have Mem0 draw facts from messages, giving them `like`'s other fields. None where it cannot do that safely."""
    stores = Stores(access, Permission.WRITE)
    stores.require(Permission.WRITE, [like])
    [like] = aliases.resolved([like])
    suppression.require_storable([like])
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
    sent_at = timezone.now()
    like = replace(like, sent_at=sent_at)
    remote.client.add_body(like, messages, options)  # Refuses what Mem0 cannot hold.
    with transaction.atomic():
        stores.require_writable([like])
        suppression.require_storable([like])
        audit_events.record(stores, Action.MEMORY_ADDED, [like], (), Event.Outcome.INTENDED)
        adds = in_flight.begin([like])
        intent = intents.draft(stores, Act(Action.MEMORY_ADDED), Add(replace(like, text=None)))
        intent.kind, intent.at = Kind.EXTRACT, sent_at
        intent.save()
    try:
        receipt = remote.client.add(like, messages, options)
    except Problem as problem:
        in_flight.end(adds, problem)
        if not _recover(stores, intent, problem):
            raise
        return intent
    in_flight.end(adds, event=receipt.event)
    with transaction.atomic():
        tree.require_open(stores.home_of(like))  # If its deletion began meanwhile, that removes what Mem0 draws.
        Pending.objects.filter(pk=intent.pk).delete()  # An erasure may have ended or removed it meanwhile.
        if erased := suppression.find_erasures([like])[0]:
            _record(stores, intent, Event.Outcome.FAILED, erased.code)
        else:
            sent = {"kind": Kind.EXTRACT, "action": Action.MEMORY_ADDED, "account": intent.account, "at": sent_at}
            row = Pending.objects.create(**about(stores, like), **sent, event=receipt.event, added=receipt.added)
    if erased:
        with suppress(Unavailable):  # The erasure's later checks find what is left, and what Mem0 has yet to draw.
            keys = writes.wait(remote.client, receipt).added
            remove_unrecorded(stores, legal_holds.free(stores.get_many(f"{like.project_id}.{key}" for key in keys)))
        raise erased
    with suppress(Unavailable):  # Mem0 has taken it, so the answer is "pending", and it is asked again later.
        _settle_receipt(stores, row, writes.wait(remote.client, receipt) if wait else receipt)
    if row.state == State.FAILED:
        Pending.objects.filter(pk=row.pk).update(notice_at=None)  # The caller is told now.
        raise Unavailable(f"{remote.capabilities.title} failed to store the memory.", code="backend_failed")
    return row


def count(stores: Stores, **narrowed: str) -> int:
    if not stores.remotes:
        return 0
    return Pending.objects.filter(in_scopes(stores.scopes), state=State.PENDING, **narrowed).count()


def deletes_of(handles: Iterable[str]) -> list[Pending]:
    rows = Pending.objects.filter(action=Action.MEMORY_DELETED, state=State.PENDING).defer("snapshot")
    return [row for some in chunks(handles) for row in rows.filter(handle__in=some)]


def being_restored(handles: Iterable[str]) -> set[str]:
    """Return those of the handles whose restore may yet land at Mem0."""
    rows = Pending.objects.filter(action=Action.MEMORY_RESTORED, state=State.PENDING, handle__in=handles)
    return set(rows.values_list("handle", flat=True))


def prune(lifetime: timedelta) -> None:
    Pending.objects.filter(at__lt=timezone.now() - lifetime, notice_at=None).exclude(state=State.PENDING).delete()


def confirm(deleted: list[Outcome]) -> list[Outcome]:
    """End every wait for these deletes, and return those not yet in the trash. Two can delete one memory at once."""
    handles = [each.memory.handle for each in deleted]
    deletes = Pending.objects.filter(handle__in=handles, kind=Kind.DELETE)
    # A second wait left open would put its snapshot back in the trash, even after a delete for good.
    deletes.filter(state=State.PENDING).update(state=State.SUCCEEDED, **Pending.BLANK)
    deletes.filter(state=State.FAILED).update(notice_at=None)
    there = set(Trashed.objects.filter(handle__in=handles).values_list("handle", flat=True))
    return list({each.memory.handle: each for each in deleted if each.memory.handle not in there}.values())


@transaction.atomic
def fail(stores: Stores, row: Pending, code: str) -> bool:
    """End a change as failed, with an audit event and a notice. Return whether it was still open."""
    if has_ended := intents.end(row, State.FAILED, code=code, added=[], notice_at=timezone.now()):
        _record(stores, row, Event.Outcome.FAILED, code)
    return has_ended


def settle_extraction(stores: Stores, row: Pending) -> None:
    """Record the facts that Mem0 has drawn from an add's messages, if it has finished."""
    if row.event:
        _settle_receipt(stores, row, stores.remotes[0].client.event(row.event))
    elif not row.code:
        _settle_receipt(stores, row, Receipt(tuple(row.added)))
    elif suspension.closed([stores.home_of(row.memory)]):
        fail(stores, row, "closed")
    elif facts := _find_facts(stores, row):
        _record_facts(stores, row, facts)


def _recover(stores: Stores, intent: Pending, problem: Problem) -> bool:
    """Return whether an add whose call failed has landed all the same. One still in doubt is left to the worker."""
    row = Pending.objects.filter(pk=intent.pk)
    if not (isinstance(problem, Unavailable) and problem.in_doubt):
        with transaction.atomic():
            row.delete()
            _record(stores, intent, Event.Outcome.FAILED, problem.code)
        return False
    row.update(code=problem.code, check_at=timezone.now())
    with suppress(Problem):  # The first failure is the one to report.
        settle_extraction(stores, intent)
    if intent.state == State.SUCCEEDED:
        return bool(row.update(notice_at=None))
    problem.extend_message(intents.CHECKING)
    return False


def _find_facts(stores: Stores, row: Pending) -> list[Memory]:
    """Return the facts of an unanswered add: its owners' new memories that carry the time when it was sent."""
    sent = row.memory
    owner = exactly(Field.USER_ID, sent.user_id)
    if not sent.user_id:  # With a `user_id`, Mem0 Platform is not sent the agent's.
        owner = all_of(owner, exactly(Field.AGENT_ID, sent.agent_id))
    where = all_of(owner, exactly(Field.APP_ID, sent.app_id), exactly(Field.RUN_ID, sent.run_id))
    # Mem0 Platform dates the facts of a backdated add as it is told, in whole seconds.
    backdated = sent.created_at.replace(microsecond=0) if row.at - sent.created_at > timedelta(minutes=1) else None
    return [
        memory
        for part in stores.backend_of(row.project_id).walk(where)
        for memory in part
        if memory.sent_at == row.at
        # Some versions of Mem0 also give an add's metadata to an older memory that they revise.
        and (memory.created_at >= row.at - intents.CLOCK_SKEW or memory.created_at == backdated)
    ]


def _settle_receipt(stores: Stores, row: Pending, receipt: Receipt) -> None:
    if receipt.failed:
        fail(stores, row, "backend_failed")
    elif not receipt.event:
        found = stores.get_many(f"{row.project_id}.{key}" for key in receipt.added)
        _record_facts(stores, row, [memory for memory in found if (memory.app_id or "") == row.app_id])


def _record_facts(stores: Stores, row: Pending, drawn: list[Memory]) -> None:
    facts = _screened(stores, drawn)
    handles = [memory.handle for memory in facts]
    news = {"handle": handles[0], "notice_at": timezone.now()} if row.was_in_doubt and facts else {}
    with transaction.atomic():
        if not intents.end(row, State.SUCCEEDED, added=handles, **news):
            return
        claimed = Revision.objects.filter(handle__in=handles, action=Action.MEMORY_ADDED)
        recorded = set(claimed.values_list("handle", flat=True))
        new = [Outcome(Status.DONE, memory) for memory in facts if memory.handle not in recorded]
        remember(stores, Act(Action.MEMORY_ADDED), new)
        if not new:
            _record(stores, row, Event.Outcome.DONE, "no_facts")


def _screened(stores: Stores, drawn: list[Memory]) -> list[Memory]:
    """Mem0's facts are seen only once it has stored them, so one that is withheld has to be taken back."""
    aside = checks.withheld(stores, Act(Action.MEMORY_ADDED), [Add(memory) for memory in drawn])
    remove_unrecorded(stores, [drawn[place] for place in aside])
    return [memory for place, memory in enumerate(drawn) if place not in aside]


def remove_unrecorded(stores: Stores, memories: Iterable[Memory]) -> None:
    """Delete from Mem0 memories that were never recorded here, and so need no trash or audit event."""
    for memory in memories:
        list(stores.backend_of(memory.project_id).stage([Remove(memory)])())


def _record(stores: Stores, row: Pending, outcome: Event.Outcome, code: str) -> None:
    chains.append(
        stores.home(row.project_id, row.app_id).chain,
        stores.access.actor,
        Action(row.action),
        outcome=outcome,
        people=filter(None, [row.person]),
        memories=[row.handle] if row.has_memory and row.handle else [],
        code=code,
        reason=row.reason,
        batch=row.batch_id,
    )
