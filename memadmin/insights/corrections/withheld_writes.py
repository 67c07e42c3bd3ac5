"""Stores a withheld write, or drops it when it would have ended had it been stored. A legal hold keeps its text."""

from collections.abc import Iterator, Sequence

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.contract import Add, Outcome
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.serialization import to_row
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review.models import HAS_WRITE, ReviewItem
from memadmin.memories import audit_events, hooks, records
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.people import directory, legal_holds
from memadmin.trail.actions import Action


def store_write(stores: Stores, written: Memory, replaced: list[Memory]) -> Outcome | None:
    """Make a withheld write as the agent meant it. Return the outcome if it was made as an add."""
    if written.namespace:
        records.remember(stores.access, written)
    elif replaced:
        fields = to_row(written, ("text", "metadata", "categories"))
        edits.apply_edit(stores, Act(Action.MEMORY_UPDATED), replaced, lambda memory: edits.with_fields(memory, fields))
    else:
        # What it would have replaced may be in the trash, under the same id.
        row = {**to_row(written), "id": None, "updated_at": timezone.now()}
        add = Add(edits.build_memory(stores.get_tenant_of(written), row), once=True)
        return commit(stores, Act(Action.MEMORY_ADDED), [add])[0]
    return None


def drop_matching(stores: Stores, where: Filter, narrow: hooks.MemorySelector) -> None:
    """Drop the writes that a delete-all or a retention rule matches."""
    for items in _load_in_chunks(ReviewItem.objects.filter(HAS_WRITE, in_scopes(stores.scopes), dismissed=False)):
        matching = [item.withheld_memory for item in items if matches(where, item.withheld_memory)]
        if matching:
            due = narrow(matching)
            _drop(stores, [item for item in items if item.withheld_memory in due], "forgotten")


def drop_expired() -> None:
    """Drop the writes that nobody decided within the trash window, and those that only a legal hold has kept."""
    stores = Stores(SYSTEM)
    now = timezone.now()

    def is_due(item: ReviewItem) -> bool:
        return item.dismissed or (
            not item.recheck and item.at + stores.get_tenant_of(item.withheld_memory).undo_window <= now
        )

    for items in _load_in_chunks(ReviewItem.objects.filter(HAS_WRITE, project__in=list(stores.projects))):
        due = list(filter(is_due, items))
        if due:
            _drop(stores, due, "expired")


def replace_handle(former: str, handle: str) -> None:
    Retraction.objects.filter(handle=former).update(handle=handle)
    withheld = ReviewItem.objects.filter(kind=ReviewItem.Kind.RELEARNED)
    withheld.filter(handle=former).update(handle=handle)
    withheld.filter(other=former).update(other=handle)


def record_decision(stores: Stores, memories: Sequence[Memory], decision: str) -> None:
    audit_events.record(
        stores, Action.MEMORY_REVIEWED, memories, kind=ReviewItem.Kind.RELEARNED.value, decision=decision
    )


def _load_in_chunks(rows: QuerySet[ReviewItem]) -> Iterator[list[ReviewItem]]:
    after = 0
    while items := list(rows.filter(pk__gt=after).order_by("pk")[: limits.CHUNK]):
        yield items
        after = items[-1].pk


@transaction.atomic
def _drop(stores: Stores, items: list[ReviewItem], decision: str) -> None:
    """Delete the writes. Under a legal hold, an agent's delete-all only dismisses one, for `drop_expired` to delete."""
    existing = set(
        ReviewItem.objects.filter(HAS_WRITE, pk__in=[item.pk for item in items]).values_list("pk", flat=True)
    )
    items = [item for item in items if item.pk in existing]
    free = set(map(directory.get_subject_digest, legal_holds.exclude_held([item.withheld_memory for item in items])))
    dropped = [item for item in items if directory.get_subject_digest(item.withheld_memory) in free]
    ReviewItem.objects.filter(pk__in=[item.pk for item in dropped]).delete()
    if stores.access.actor.is_agent:
        ReviewItem.objects.filter(pk__in=existing).update(dismissed=True, recheck=False)
        dropped = items
    if dropped:
        record_decision(stores, [item.withheld_memory for item in dropped], decision)


hooks.DELETE_ALL_HOOKS.append(drop_matching)
hooks.EXPIRY_HOOKS.append(drop_expired)
hooks.MOVE_HOOKS.append(replace_handle)
