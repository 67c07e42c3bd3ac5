"""What staff do with an item. Each change is an ordinary one, with its revision and its audit event."""

from django.db import transaction
from django.utils import timezone

from memadmin.backends.contract import Add
from memadmin.backends.memory import Memory
from memadmin.backends.rows import to_row
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import sensitive
from memadmin.insights.review import queue
from memadmin.insights.review.models import Item
from memadmin.memories import editing, events, records, redaction, trash
from memadmin.memories.commit import commit
from memadmin.memories.ledger import Act
from memadmin.memories.models import Lock
from memadmin.memories.reasons import UNTRUE, Reason, ReasonCode
from memadmin.memories.stores import Stores
from memadmin.people import holds
from memadmin.trail.actions import Action

Kind = Item.Kind


def dismiss(access: Access, pk: int) -> None:
    """Leave the memories as they are, and never raise this again. A held write is dropped."""
    stores, case = _open(access, pk, *Kind)
    if case.item.kind == Kind.RELEARNED:
        holds.require_free(case.memories)
    with transaction.atomic():
        Item.objects.filter(pk=pk).update(dismissed=True, snapshot=None)
        _record(stores, case, "dismissed")


def accept(access: Access, pk: int) -> None:
    """Store a held write as the agent meant it. The fact is true again, so its retraction ends."""
    stores, case = _open(access, pk, Kind.RELEARNED)
    [written] = case.memories
    if written.namespace:
        records.remember(access, written)
    elif replaced := stores.get_many(filter(None, [case.item.other])):
        fields = to_row(written, ("text", "metadata", "categories"))
        editing.apply(stores, Act(Action.MEMORY_UPDATED), replaced, lambda memory: editing.edited(memory, fields))
    else:
        # What it would have replaced may be in the trash, under the same id.
        fresh = editing.placed(stores.home_of(written), {**to_row(written), "id": None, "updated_at": timezone.now()})
        commit(stores, Act(Action.MEMORY_ADDED), [Add(fresh, once=True)])
    with transaction.atomic():
        if case.item.retraction_id:
            Retraction.objects.filter(pk=case.item.retraction_id).delete()
        _close(stores, case, "accepted")


def keep(access: Access, pk: int, *, newer: bool, retract: bool = False) -> Memory:
    """Keep one of a pair, and return the other, which goes to the trash.

    Of duplicates, the one that stays gains the other's tags, categories and metadata, and its lock.
    """
    stores, case = _open(access, pk, Kind.DUPLICATE, Kind.CONFLICT)
    going, kept = case.memories if newer else reversed(case.memories)
    stores.require(Permission.DELETE, [going])
    holds.require_free(case.memories)
    merging = case.item.kind == Kind.DUPLICATE
    code = ReasonCode.DUPLICATE if merging else ReasonCode.OUTDATED if newer else ReasonCode.WRONG
    reason = Reason(code, retract=retract and not merging)
    if merging and not kept.immutable:
        editing.apply(stores, Act(Action.MEMORY_CORRECTED, reason), [kept], lambda memory: _merged(memory, going))
    trash.delete(access, going.handle, reason=reason)
    with transaction.atomic():
        retractions.spare(going, kept)
        if merging and (lock := Lock.objects.filter(handle=going.handle).first()):
            lock.pk, lock.handle = None, kept.handle
            Lock.objects.bulk_create([lock], ignore_conflicts=True)
        _close(stores, case, "merged" if merging else "kept")
    return going


def retract(access: Access, pk: int) -> Memory:
    """Agree with negative feedback."""
    stores, case = _open(access, pk, Kind.FEEDBACK)
    outcome = trash.delete(access, case.item.handle, reason=UNTRUE)
    _close(stores, case, "retracted")
    return outcome.memory


def redact(access: Access, pk: int) -> None:
    stores, case = _open(access, pk, Kind.SENSITIVE)
    terms = case.found
    if case.item.detector in ("card", "iban"):  # A query has the person's own spelling, and a memory the agent's.
        terms = {spelling for number in terms for spelling in sensitive.spellings(number)}
    if not redaction.redact(access, case.item.handle, terms, reason=Reason(ReasonCode.SENSITIVE)):
        raise Conflict("It could not be taken out by itself. Correct the memory, or delete it for good.")
    _close(stores, case, "redacted")


def _open(access: Access, pk: int, *kinds: Kind) -> tuple[Stores, queue.Case]:
    stores = Stores(access)
    if not (item := queue.open_items(stores).filter(pk=pk).first()):
        raise NotFound("There is no such item here. Someone may have settled it just now.")
    access.require(Permission.WRITE, stores.home(item.project_id, item.app_id).parts)
    if item.kind not in kinds:
        raise Invalid("That cannot be done with this kind of item.")
    if not (cases := queue.read(stores, [item])):
        raise Conflict("Its memory has changed since this was shown, so nothing was done. Reload the queue.")
    for memory in cases[0].memories:
        stores.veil.require_open(memory)
    return stores, cases[0]


def _merged(kept: Memory, going: Memory) -> Memory:
    lists = {name: list(dict.fromkeys(getattr(kept, name) + getattr(going, name))) for name in ("tags", "categories")}
    return editing.edited(kept, lists | {"metadata": going.metadata | kept.metadata})


@transaction.atomic
def _close(stores: Stores, case: queue.Case, decision: str) -> None:
    Item.objects.filter(pk=case.item.pk).delete()
    _record(stores, case, decision)


def _record(stores: Stores, case: queue.Case, decision: str) -> None:
    events.record(stores, Action.MEMORY_REVIEWED, case.memories, kind=case.item.kind, decision=decision)
