"""Ends a held write when it would have ended had it been stored. Under a legal hold its text stays."""

from collections.abc import Iterator, Sequence

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.serialization import load_row
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review.models import HAS_WRITE, Item
from memadmin.memories import audit_events, hooks
from memadmin.memories.stores import Stores
from memadmin.people import directory, legal_holds
from memadmin.trail.actions import Action

ItemAndWrite = tuple[Item, Memory]


def drop_matching(stores: Stores, where: Filter, narrow: hooks.Narrow) -> None:
    """Drop the writes that a delete-all or a retention rule matches."""
    for writes in _load_in_chunks(Item.objects.filter(HAS_WRITE, in_scopes(stores.scopes), dismissed=False)):
        if found := [memory for _, memory in writes if matches(where, memory)]:
            due = narrow(found)
            _drop(stores, [(item, memory) for item, memory in writes if memory in due], "forgotten")


def drop_expired() -> None:
    """Drop the writes that nobody decided within the trash window, and those that only a hold has kept."""
    stores, now = Stores(SYSTEM), timezone.now()

    def is_due(item: Item, memory: Memory) -> bool:
        return item.dismissed or (not item.recheck and item.at + stores.home_of(memory).undo_window <= now)

    for writes in _load_in_chunks(Item.objects.filter(HAS_WRITE, project__in=list(stores.projects))):
        if due := [write for write in writes if is_due(*write)]:
            _drop(stores, due, "expired")


def replace_handle(former: str, handle: str) -> None:
    Retraction.objects.filter(handle=former).update(handle=handle)
    held = Item.objects.filter(kind=Item.Kind.RELEARNED)
    held.filter(handle=former).update(handle=handle)
    held.filter(other=former).update(other=handle)


def written(item: Item) -> Memory:
    return load_row(item.project_id, item.snapshot or {})


def record_decision(stores: Stores, memories: Sequence[Memory], decision: str) -> None:
    audit_events.record(stores, Action.MEMORY_REVIEWED, memories, kind=Item.Kind.RELEARNED.value, decision=decision)


def _load_in_chunks(rows: QuerySet[Item]) -> Iterator[list[ItemAndWrite]]:
    after = 0
    while items := list(rows.filter(pk__gt=after).order_by("pk")[: limits.CHUNK]):
        yield [(item, written(item)) for item in items]
        after = items[-1].pk


@transaction.atomic
def _drop(stores: Stores, writes: list[ItemAndWrite], decision: str) -> None:
    """An agent's delete-all takes a write out of the queue even under a hold. `drop_expired` drops it after the release."""
    there = set(Item.objects.filter(HAS_WRITE, pk__in=[item.pk for item, _ in writes]).values_list("pk", flat=True))
    writes = [(item, memory) for item, memory in writes if item.pk in there]
    free = set(map(directory.digest_of, legal_holds.free([memory for _, memory in writes])))
    going = [(item, memory) for item, memory in writes if directory.digest_of(memory) in free]
    Item.objects.filter(pk__in=[item.pk for item, _ in going]).delete()
    if stores.access.actor.is_agent:
        Item.objects.filter(pk__in=there).update(dismissed=True, recheck=False)
        going = writes
    if going:
        record_decision(stores, [memory for _, memory in going], decision)


hooks.SWEEPERS.append(drop_matching)
hooks.EXPIRERS.append(drop_expired)
hooks.MOVERS.append(replace_handle)
