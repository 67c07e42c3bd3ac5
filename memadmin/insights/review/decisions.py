"""What staff do with an item. Each change is an ordinary one, with its revision and its audit event."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from memadmin.backends.contract import Outcome, Remove, Replace, Status
from memadmin.backends.memory import Memory
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound, Problem, Unavailable
from memadmin.insights.corrections import withheld_writes
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review import detection, queue, remainders
from memadmin.insights.review.models import ReviewItem
from memadmin.memories import audit_events, hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, merges, redaction, repeats, supersessions
from memadmin.memories.write.commit import commit
from memadmin.memories.write.reasons import UNTRUE, Reason, ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.people import directory, legal_holds
from memadmin.trail.actions import Action

Kind = ReviewItem.Kind

_CHANGED = "Its memory has changed since this was shown, so nothing was done. Reload the queue."


@dataclass(frozen=True, repr=False)
class PairResolution:
    """What keeping one memory of a pair would do to the other. The queue shows it, and `keep_one` carries it out."""

    kept: Memory
    other: Memory
    remainder: str = ""  # What the other still says afterwards. With nothing left, it goes to the trash.
    obstacle: str = ""  # Why one click cannot do it.


def dismiss(access: Access, pk: int) -> None:
    """Leave the memories as they are, and never raise this again. A withheld write is dropped."""
    with _open_for_decision(access, pk, *Kind) as (stores, loaded), locked(*stores.list_lock_paths([loaded.item])):
        if loaded.item.is_write:
            legal_holds.require_no_hold(loaded.memories)
        _close(stores, loaded, "dismissed")


def accept(access: Access, pk: int) -> str:
    """Store a withheld write as the agent meant it, and end its retraction. Return sentences on what was left out."""
    with _open_for_decision(access, pk, *ReviewItem.WRITE_KINDS) as (stores, loaded):
        [written] = loaded.memories
        replaced = [] if written.namespace else stores.get_many(filter(None, [loaded.item.other]))
        outcome = withheld_writes.store_write(stores, written, replaced)
        stored = [outcome.memory] if outcome else stores.get_many(stores.locate_handles([written]))
        with locked(*stores.list_lock_paths([loaded.item])):
            # After an unlink, the retraction that withheld it may be another person's.
            family = directory.include_aliases([person.main for person in directory.find_subjects([written]).values()])
            digests = [person.digest for person in family]
            Retraction.objects.filter(pk__in=filter(None, [loaded.item.retraction_id]), person__in=digests).delete()
            for memory in stored if loaded.item.detector else ():  # Or the detector would flag what it withheld.
                detection.pass_memory(loaded.item.detector, memory)
            _close(stores, loaded, "accepted")
    return repeats.explain_unapplied(outcome) if outcome else ""


def plan_resolution(loaded: queue.LoadedItem, *, newer: bool) -> PairResolution:
    other, kept = loaded.memories if newer else reversed(loaded.memories)
    if loaded.item.kind == Kind.DUPLICATE:
        obstacle = ""
        if remainders.lists_more(other.wording, kept.wording):
            obstacle = "It names something that the other does not, so it is not merged away."
        elif not merges.can_merge(kept, other):
            obstacle = "It outlasts the other, which is immutable, so it is not merged away."
        return PairResolution(kept, other, obstacle=obstacle)
    remainder = remainders.find_remainder(other.wording, kept.wording)
    if remainder is None or (remainder and other.immutable):
        remedy = "Delete it if none of that matters." if other.immutable else "Correct it, so that the rest stays."
        return PairResolution(kept, other, obstacle=f"It says more than the part in conflict. {remedy}")
    return PairResolution(kept, other, remainder)


def keep_one(access: Access, pk: int, *, newer: bool, retract: bool = False) -> Outcome:
    """Keep one of a pair, and return what became of the other.

    A duplicate is merged into the one that stays. A rival loses only the part in conflict, which `retract` retracts.
    """
    with _open_for_decision(access, pk, Kind.DUPLICATE, Kind.CONFLICT) as (stores, loaded):
        chosen = plan_resolution(loaded, newer=newer)
        stores.require(Permission.DELETE, [chosen.other])
        legal_holds.refuse_if_held(loaded.memories)
        if chosen.obstacle:
            raise Conflict(f"Nothing was done to the {'older' if newer else 'newer'} memory. {chosen.obstacle}")
        if loaded.item.kind == Kind.DUPLICATE:
            outcome = _merge(stores, chosen)
        else:
            reason = Reason(ReasonCode.OUTDATED if newer else ReasonCode.WRONG, retract=retract)
            outcome = _trash_or_shorten(stores, chosen, reason)
        _close(stores, loaded, "merged" if loaded.item.kind == Kind.DUPLICATE else "kept")
    hooks.run_follow_ups([outcome.memory.handle])
    return outcome


def supersede(access: Access, pk: int) -> Memory:
    """Keep both of a conflict, with the older as history."""
    with _open_for_decision(access, pk, Kind.CONFLICT) as (stores, loaded):
        older, newer = loaded.memories
        superseded = supersessions.mark_superseded(access, older.handle, replacement=newer.handle)
        _close(stores, loaded, "superseded")
    return superseded


def supersede_whole(access: Access, pk: int) -> Memory:
    """Supersede the older of a conflict, unless it also says something that the newer does not contradict."""
    _, loaded = _load_item(access, pk, Kind.CONFLICT)
    resolution = plan_resolution(loaded, newer=True)
    if resolution.remainder or resolution.obstacle:
        raise Conflict("The older memory says more than the part in conflict, so decide this one by itself.")
    return supersede(access, pk)


def delete(access: Access, pk: int) -> Outcome:
    with _open_for_decision(access, pk, Kind.INJECTION, Kind.JUNK) as (stores, loaded):
        stores.require(Permission.DELETE, loaded.memories)
        outcome = _apply(stores, Act(Action.MEMORY_DELETED), Remove(loaded.memories[0]))
        _close(stores, loaded, "deleted")
    return outcome


def retract(access: Access, pk: int) -> Outcome:
    """Agree with negative feedback."""
    with _open_for_decision(access, pk, Kind.FEEDBACK) as (stores, loaded):
        stores.require(Permission.DELETE, loaded.memories)
        outcome = _apply(stores, Act(Action.MEMORY_DELETED, UNTRUE), Remove(loaded.memories[0]))
        _close(stores, loaded, "retracted")
    hooks.run_follow_ups([outcome.memory.handle])
    return outcome


def redact(access: Access, pk: int) -> None:
    stores, loaded = _load_item(access, pk, Kind.SENSITIVE)
    if not redaction.redact_memory(access, loaded.item.handle, loaded.found, reason=Reason(ReasonCode.SENSITIVE)):
        raise Conflict("It could not be taken out by itself. Correct the memory, or delete it for good.")
    _close(stores, loaded, "redacted")


@contextmanager
def _open_for_decision(access: Access, pk: int, *kinds: Kind) -> Iterator[tuple[Stores, queue.LoadedItem]]:
    """Load an item. In the local store, it is loaded again in a transaction around the whole decision."""
    stores, loaded = _load_item(access, pk, *kinds)
    if stores.is_local(loaded.memories):
        with locked(*stores.list_lock_paths([loaded.item])):
            yield _load_item(access, pk, *kinds)
    else:
        yield stores, loaded


def _load_item(access: Access, pk: int, *kinds: Kind) -> tuple[Stores, queue.LoadedItem]:
    stores = Stores(access)
    item = queue.get_open_items(stores).filter(pk=pk).first()
    if not item:
        raise NotFound("There is no such item here. Someone may have settled it just now.")
    access.require(Permission.WRITE, stores.home(item.project_id, item.app_id).parts)
    if item.kind not in kinds:
        raise Invalid("That cannot be done with this kind of item.")
    loaded_items = queue.load_items(stores, [item])
    if not loaded_items:
        raise Conflict(_CHANGED)
    if detection.find_cross_person_pairs([item], loaded_items[0].memories):
        ReviewItem.objects.filter(pk=pk).delete()
        raise Conflict("These memories now belong to two different people, so nothing was done. Reload the queue.")
    for memory in loaded_items[0].memories:
        stores.masking_policy.require_unmasked(memory)
    return stores, loaded_items[0]


def _merge(stores: Stores, chosen: PairResolution) -> Outcome:
    """Merge a duplicate into the memory that stays. It is trashed last, so that a failure at Mem0 loses nothing."""
    merges.merge_duplicate(stores, chosen.kept, chosen.other)
    try:
        return _trash_or_shorten(stores, chosen, merges.MERGE_REASON)
    except Problem as problem:
        # No transaction rolls Mem0 back. A delete in doubt may still land, and the merge must then stand.
        is_in_doubt = isinstance(problem, Unavailable) and problem.in_doubt
        if not is_in_doubt and not stores.is_local([chosen.kept]):
            with suppress(Problem):  # The first failure is the one to report.
                merges.undo_merge(stores, chosen.other, former=chosen.other.handle, into=chosen.kept.handle)
        raise


def _trash_or_shorten(stores: Stores, chosen: PairResolution, reason: Reason) -> Outcome:
    if chosen.remainder:
        shortened = Replace(chosen.other, edits.with_fields(chosen.other, {"memory": chosen.remainder}))
        return _apply(stores, Act(Action.MEMORY_CORRECTED, reason, partner=chosen.kept), shortened)
    return _apply(stores, Act(Action.MEMORY_DELETED, reason, partner=chosen.kept), Remove(chosen.other))


def _apply(stores: Stores, act: Act, change: Remove | Replace) -> Outcome:
    [outcome] = commit(stores, act, [change])
    if outcome.status is Status.STALE:
        raise Conflict(_CHANGED)
    return outcome


def _close(stores: Stores, loaded: queue.LoadedItem, decision: str) -> None:
    """Record the decision. A dismissed item stays, without its text, so that it is not raised again."""
    rows = ReviewItem.objects.filter(pk=loaded.item.pk)
    with locked(*stores.list_lock_paths([loaded.item])):
        if decision == "dismissed":
            rows.update(dismissed=True, snapshot=None)
        else:
            rows.delete()
        audit_events.record(stores, Action.MEMORY_REVIEWED, loaded.memories, kind=loaded.item.kind, decision=decision)
