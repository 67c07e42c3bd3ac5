"""Tracks pending changes at Mem0, and adds whose facts Mem0 extracts. `reconciliation` follows them up."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from memadmin.backends.contract import Add, AddOptions, Outcome, Remove, Status
from memadmin.backends.filters import Field, all_of, equals_or_absent
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.remote import writes
from memadmin.backends.remote.client import AddReceipt, Messages
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem, Unavailable
from memadmin.memories import audit_events
from memadmin.memories.models import PendingChange, Revision, Trashed
from memadmin.memories.remote import intents
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks
from memadmin.memories.write.revisions import Act, build_row_fields, record_changes
from memadmin.people import aliases, legal_holds, suppression
from memadmin.tenants import suspension, tree
from memadmin.tenants.models import RemoteAdd
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

Kind, State = PendingChange.Kind, PendingChange.State


def extract_facts(
    access: Access, template: Memory, messages: Messages, *, wait: bool, options: AddOptions | None = None
) -> PendingChange | None:
    """Have Mem0 extract facts from messages, with `template`'s other fields. Return None if it cannot do so safely."""
    stores = Stores(access, Permission.WRITE)
    stores.require(Permission.WRITE, [template])
    [template] = aliases.use_main_ids([template])
    suppression.require_storable([template])
    remote = stores.get_remote(template.project_id)
    if not (remote.capabilities.extracts_for_apps if template.app_id else remote.capabilities.extracts):
        return None
    # Mem0 keeps the messages, and serves what it extracts from them, so they pass the same checks as memories.
    # An image or a document cannot be read here, so only the fields beside it are checked.
    texts = [message["content"] if isinstance(message["content"], str) else "Attachment" for message in messages]
    checked = checks.check_adds(stores, [replace(template, text=text) for text in texts])
    kept = [(message, memory) for message, memory in zip(messages, checked, strict=True) if memory]
    if not kept:
        return None
    template = kept[0][1]
    messages = [
        {**message, "content": memory.wording} if isinstance(message["content"], str) else message
        for message, memory in kept
    ]
    sent_at = timezone.now()
    template = replace(template, sent_at=sent_at)
    remote.client.build_add_body(template, messages, options)  # Refuses what Mem0 cannot store.
    with locked(*stores.list_lock_paths([template])):
        stores.require_writable([template])
        suppression.require_storable([template])
        audit_events.record(stores, Action.MEMORY_ADDED, [template], (), Event.Outcome.INTENDED)
        adds = intents.begin_adds([template])
        intent = intents.build_intent(stores, Act(Action.MEMORY_ADDED), Add(replace(template, text=None)))
        intent.kind, intent.at = Kind.EXTRACT, sent_at
        intent.save()
    try:
        receipt = remote.client.add(template, messages, options)
    except Problem as problem:
        intents.end_adds(adds, problem)
        if not _recover(stores, intent, problem):
            raise
        return intent
    intents.end_adds(adds, event=receipt.event)
    with locked(*stores.list_lock_paths([template])):
        tree.require_not_deleted(stores.get_tenant_of(template))  # A deletion begun meanwhile removes the new facts.
        PendingChange.objects.filter(pk=intent.pk).delete()  # An erasure may have ended or removed it meanwhile.
        refusal = suppression.find_erasures([template])[0]
        if refusal:
            _append_event(stores, intent, Event.Outcome.FAILED, refusal.code)
        else:
            sent = {"kind": Kind.EXTRACT, "action": Action.MEMORY_ADDED, "account": intent.account, "at": sent_at}
            fields = build_row_fields(stores, template) | sent
            row = PendingChange.objects.create(**fields, event=receipt.event, added=receipt.added)
    if refusal:
        with suppress(Unavailable):  # The erasure's later checks find what is left, and what Mem0 has yet to extract.
            keys = writes.wait_for_add(remote.client, receipt).added
            facts = stores.get_many(f"{template.project_id}.{key}" for key in keys)
            remove_unrecorded(stores, legal_holds.exclude_held(facts))
        raise refusal
    with suppress(Unavailable):  # Mem0 has taken it, so the answer is "pending", and it is asked again later.
        _reconcile_receipt(stores, row, writes.wait_for_add(remote.client, receipt) if wait else receipt)
    if row.state == State.FAILED:
        PendingChange.objects.filter(pk=row.pk).update(notice_at=None)  # The caller is told now.
        raise Unavailable(f"{remote.capabilities.title} failed to store the memory.", code="backend_failed")
    return row


def count_pending(stores: Stores, **lookups: str) -> int:
    if not stores.remotes:
        return 0
    return PendingChange.objects.filter(in_scopes(stores.scopes), state=State.PENDING, **lookups).count()


def find_pending_deletes(handles: Iterable[str]) -> list[PendingChange]:
    rows = PendingChange.objects.filter(action=Action.MEMORY_DELETED, state=State.PENDING).defer("snapshot")
    return [row for chunk in chunks(handles) for row in rows.filter(handle__in=chunk)]


def find_pending_restores(handles: Iterable[str]) -> set[str]:
    """Return those of the handles whose restore may yet land at Mem0."""
    rows = PendingChange.objects.filter(action=Action.MEMORY_RESTORED, state=State.PENDING, handle__in=handles)
    return set(rows.values_list("handle", flat=True))


def prune_ended(lifetime: timedelta) -> None:
    now = timezone.now()
    delete_unlocked(PendingChange.objects.filter(at__lt=now - lifetime, notice_at=None).exclude(state=State.PENDING))
    delete_unlocked(RemoteAdd.objects.filter(until__lt=now))


def confirm_deletes(deleted: list[Outcome]) -> list[Outcome]:
    """End every wait for these deletes, and return those not yet in the trash. Two can delete one memory at once."""
    handles = [outcome.memory.handle for outcome in deleted]
    deletes = PendingChange.objects.filter(handle__in=handles, kind=Kind.DELETE)
    # A second wait left open would put its snapshot back in the trash, even after a delete for good.
    deletes.filter(state=State.PENDING).update(state=State.SUCCEEDED, **PendingChange.BLANK)
    deletes.filter(state=State.FAILED).update(notice_at=None)
    trashed = set(Trashed.objects.filter(handle__in=handles).values_list("handle", flat=True))
    unrecorded = {outcome.memory.handle: outcome for outcome in deleted if outcome.memory.handle not in trashed}
    return list(unrecorded.values())


def mark_failed(stores: Stores, row: PendingChange, code: str) -> bool:
    """End a change as failed, with an audit event and a notice. Return whether it was still open."""
    with locked(*stores.list_lock_paths([row])):
        has_ended = intents.end_intent(row, State.FAILED, code=code, added=[], notice_at=timezone.now())
        if has_ended:
            _append_event(stores, row, Event.Outcome.FAILED, code)
        return has_ended


def reconcile_extraction(stores: Stores, row: PendingChange) -> None:
    """Record the facts that Mem0 has extracted from an add's messages, if it has finished."""
    if row.event:
        _reconcile_receipt(stores, row, stores.remotes[0].client.poll_event(row.event))
    elif not row.code:
        _reconcile_receipt(stores, row, AddReceipt(tuple(row.added)))
    elif suspension.find_deleted_tenants([stores.get_tenant_of(row.memory)]):
        mark_failed(stores, row, "closed")
    elif facts := _find_facts(stores, row):
        _record_facts(stores, row, facts)


def _recover(stores: Stores, intent: PendingChange, problem: Problem) -> bool:
    """Return whether an add whose call failed has landed all the same. One still in doubt is left to the worker."""
    row = PendingChange.objects.filter(pk=intent.pk)
    if not (isinstance(problem, Unavailable) and problem.in_doubt):
        with locked(*stores.list_lock_paths([intent])):
            row.delete()
            _append_event(stores, intent, Event.Outcome.FAILED, problem.code)
        return False
    row.update(code=problem.code, check_at=timezone.now())
    with suppress(Problem):  # The first failure is the one to report.
        reconcile_extraction(stores, intent)
    if intent.state == State.SUCCEEDED:
        return bool(row.update(notice_at=None))
    problem.extend_message(intents.WILL_CHECK)
    return False


def _find_facts(stores: Stores, row: PendingChange) -> list[Memory]:
    """Return the facts of an unanswered add: its owners' new memories that carry the time when it was sent."""
    sent = row.memory
    owner = equals_or_absent(Field.USER_ID, sent.user_id)
    if not sent.user_id:  # With a `user_id`, Mem0 Platform is not sent the agent's.
        owner = all_of(owner, equals_or_absent(Field.AGENT_ID, sent.agent_id))
    where = all_of(owner, equals_or_absent(Field.APP_ID, sent.app_id), equals_or_absent(Field.RUN_ID, sent.run_id))
    # Mem0 Platform dates the facts of a backdated add as it is told, in whole seconds.
    backdated = sent.created_at.replace(microsecond=0) if row.at - sent.created_at > timedelta(minutes=1) else None
    pages = stores.get_backend(row.project_id).walk(where)
    facts = (memory for page in pages for memory in page if memory.sent_at == row.at)
    # Some versions of Mem0 also give an add's metadata to an older memory that they revise.
    return [fact for fact in facts if fact.created_at >= row.at - intents.CLOCK_SKEW or fact.created_at == backdated]


def _reconcile_receipt(stores: Stores, row: PendingChange, receipt: AddReceipt) -> None:
    if receipt.failed:
        mark_failed(stores, row, "backend_failed")
    elif not receipt.event:
        found = stores.get_many(f"{row.project_id}.{key}" for key in receipt.added)
        _record_facts(stores, row, [memory for memory in found if (memory.app_id or "") == row.app_id])


def _record_facts(stores: Stores, row: PendingChange, extracted: list[Memory]) -> None:
    # Mem0's facts are seen only once it has stored them, so one that is withheld has to be deleted there.
    withheld = checks.find_withheld(stores, Act(Action.MEMORY_ADDED), [Add(memory) for memory in extracted])
    remove_unrecorded(stores, [extracted[index] for index in withheld])
    facts = [memory for index, memory in enumerate(extracted) if index not in withheld]
    handles = [memory.handle for memory in facts]
    notice = {"handle": handles[0], "notice_at": timezone.now()} if row.was_in_doubt and facts else {}
    with locked(*stores.list_lock_paths([row, *facts])):
        if not intents.end_intent(row, State.SUCCEEDED, added=handles, **notice):
            return
        revisions = Revision.objects.filter(handle__in=handles, action=Action.MEMORY_ADDED)
        recorded = set(revisions.values_list("handle", flat=True))
        new = [Outcome(Status.DONE, memory) for memory in facts if memory.handle not in recorded]
        record_changes(stores, Act(Action.MEMORY_ADDED), new)
        if not new:
            _append_event(stores, row, Event.Outcome.DONE, "no_facts")


def remove_unrecorded(stores: Stores, memories: Iterable[Memory]) -> None:
    """Delete from Mem0 memories that were never recorded here, and so need no trash or audit event."""
    for memory in memories:
        list(stores.get_backend(memory.project_id).stage([Remove(memory)])())


def _append_event(stores: Stores, row: PendingChange, outcome: Event.Outcome, code: str) -> None:
    chains.append_event(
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
