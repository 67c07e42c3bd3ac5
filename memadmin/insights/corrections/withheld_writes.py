"""Withholds an agent's write for review when it repeats what staff retracted, or is unfit to be remembered.

Staff store it or drop it. It is also dropped when it would have ended had it been stored. A legal hold keeps its
text.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from django.db.models import F, QuerySet
from django.utils import timezone

from memadmin.backends.contract import Add, Change, Outcome, Replace
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.serialization import to_row
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.core.db.locking import locked
from memadmin.core.secrets import keyed_hash
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors.claims import list_content_stems
from memadmin.insights.review import rules
from memadmin.insights.review.detection import hash_finding
from memadmin.insights.review.models import HAS_WRITE, ReviewItem, announce_items
from memadmin.memories import audit_events, hooks, records
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks, edits, repeats
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.people import directory, legal_holds, suppression
from memadmin.trail.actions import Action

_NAMED = re.compile(r"[^:\n]{1,64}: (\S.*)", re.DOTALL)  # An add puts the speaker's name in front of a named message.


def _list_new_texts(stores: Stores, act: Act, changes: Sequence[Change]) -> dict[int, Memory]:
    """Return, by index, what an agent is adding or rewording."""
    by_agent = stores.access.actor.is_agent or stores.access.previews_key
    if not by_agent or act.action not in (Action.MEMORY_ADDED, Action.MEMORY_UPDATED):
        return {}
    written = {}
    for index, change in enumerate(changes):
        if isinstance(change, Add):
            written[index] = change.memory
        elif isinstance(change, Replace) and change.after.wording != change.memory.wording:
            written[index] = change.after
    return written


@checks.register_message_screen
def withhold_unfit(stores: Stores, act: Act, changes: Sequence[Change]) -> Iterator[int]:
    for index, memory in _list_new_texts(stores, act, changes).items():
        in_force = rules.get_rules(stores.get_tenant_of(memory))
        found = rules.find_unfit(memory, [name for name in rules.UNFIT if in_force[name] == rules.ReviewRule.WITHHOLD])
        if not found or repeats.is_stored(stores, memory):  # Staff have accepted it, or can see it flagged.
            continue
        yield index
        if not stores.access.previews_key:
            target = memory.handle if isinstance(changes[index], Replace) else memory.namespace and memory.id
            owners = (memory.project_id, memory.app_id, memory.subject or memory.run_id, target)
            key = keyed_hash("withheld", *owners, memory.wording)
            with locked(*stores.list_lock_paths([memory])):
                stores.require_writable([memory])
                suppression.require_storable([memory])
                _withhold(stores, key, changes[index], memory, kind=ReviewItem.Kind.WITHHELD, detector=found[0])


@checks.register_screen
def withhold_relearned(stores: Stores, act: Act, changes: Sequence[Change]) -> Iterable[int]:
    is_preview = stores.access.previews_key
    written = _list_new_texts(stores, act, changes)
    if not written:
        return []
    retraction_pks = _find_restated(written)
    if not retraction_pks:
        return []
    with locked(*stores.list_lock_paths(written[index] for index in retraction_pks)):
        suppression.require_storable([written[index] for index in retraction_pks])
        in_force = Retraction.objects.filter(undone=False).in_bulk(retraction_pks.values())
        withheld = [index for index, pk in retraction_pks.items() if pk in in_force]
        for index in [] if is_preview else withheld:
            retraction = in_force[retraction_pks[index]]
            key = keyed_hash("relearned", retraction.pk, *list_content_stems(written[index].wording))
            fields = {"kind": ReviewItem.Kind.RELEARNED, "handle": retraction.handle, "retraction": retraction}
            _withhold(stores, key, changes[index], written[index], **fields)
    return withheld


def _find_restated(memories: dict[int, Memory]) -> dict[int, int]:
    """Return, by index, the latest retraction that each memory repeats, with or without its speaker's name."""
    readings = list(memories.items())
    for index, memory in memories.items():
        named = _NAMED.fullmatch(memory.text or "")
        if named:
            readings.append((index, replace(memory, text=named[1])))
    found = retractions.find_restated([memory for _, memory in readings])
    return {readings[position][0]: pks[0] for position, pks in sorted(found.items(), reverse=True)}


def _merge_repeat(item: ReviewItem, repeat: Memory) -> None:
    """Merge a repeat into a withheld add. No revision keeps the old values, so a legal hold prevents it."""
    if not item.snapshot or item.other or repeat.namespace or not legal_holds.exclude_held([repeat]):
        return
    withheld = item.withheld_memory
    if (withheld.user_id, withheld.agent_id, withheld.run_id) == (repeat.user_id, repeat.agent_id, repeat.run_id):
        merged, _ = repeats.merge_repeat(withheld, repeat, is_backdated=repeat.created_at < withheld.created_at)
        renewed = replace(merged, created_at=max(withheld.created_at, repeat.created_at))
        ReviewItem.objects.filter(pk=item.pk).update(snapshot=to_row(renewed))


def _withhold(stores: Stores, key: str, change: Change, memory: Memory, **fields: object) -> None:
    """Queue the write. A repeat is only counted, so an agent that insists neither floods the queue nor reopens it."""
    item, is_new = ReviewItem.objects.get_or_create(
        key=key,
        defaults={
            **fields,
            "project_id": memory.project_id,
            "app_id": memory.app_id or "",
            "person": directory.get_subject_digest(memory) or "",
            "other": memory.handle if isinstance(change, Replace) else "",
            "snapshot": to_row(memory),
            "writer": stores.access.actor.label,
        },
    )
    if is_new and memory.subject:  # So that an erasure, a hold or an access request finds someone with no memory yet.
        directory.get_or_create_person(memory.project_id, memory.app_id, memory.subject)
    if is_new:
        announce_items(stores, [item])
    else:
        ReviewItem.objects.filter(pk=item.pk).update(times=F("times") + 1)
        if isinstance(change, Add):
            _merge_repeat(item, memory)
    audit_events.record(stores, Action.MEMORY_WITHHELD, [memory])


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
        [outcome] = commit(stores, Act(Action.MEMORY_ADDED), [add])
        hooks.retire_outdated(stores, [(outcome.memory, None)])
        return outcome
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
    withheld = ReviewItem.objects.filter(kind__in=ReviewItem.WRITE_KINDS)
    withheld.filter(handle=former).update(handle=handle)
    withheld.filter(other=former).update(other=handle)


def is_fit_for_prompt(stores: Stores, memory: Memory) -> bool:
    """Keep an injection that was imported, or is older than the rule, out of prompts until staff have passed it."""
    is_strict = rules.get_rules(stores.get_tenant_of(memory))[rules.INJECTION] in rules.KEEPS_OUT
    if not (is_strict and rules.find_unfit(memory, [rules.INJECTION])):
        return True
    return ReviewItem.objects.filter(key=hash_finding(rules.INJECTION, [memory]), dismissed=True).exists()


def record_decision(
    stores: Stores, memories: Sequence[Memory], decision: str, kind: str = ReviewItem.Kind.RELEARNED.value
) -> None:
    audit_events.record(stores, Action.MEMORY_REVIEWED, memories, kind=kind, decision=decision)


def _load_in_chunks(rows: QuerySet[ReviewItem]) -> Iterator[list[ReviewItem]]:
    after = 0
    while items := list(rows.filter(pk__gt=after).order_by("pk")[: limits.CHUNK]):
        yield items
        after = items[-1].pk


def _drop(stores: Stores, items: list[ReviewItem], decision: str) -> None:
    for app_items in chunk_by_app(items):
        with locked(*stores.list_lock_paths(app_items)):
            _drop_in_app(stores, app_items, decision)


def _drop_in_app(stores: Stores, items: list[ReviewItem], decision: str) -> None:
    """Delete the writes. Under a legal hold, an agent's delete-all only dismisses one, for `drop_expired` to delete."""
    rows = ReviewItem.objects.filter(HAS_WRITE, pk__in=[item.pk for item in items])
    existing = set(rows.values_list("pk", flat=True))
    items = [item for item in items if item.pk in existing]
    free = set(map(directory.get_subject_digest, legal_holds.exclude_held([item.withheld_memory for item in items])))
    dropped = [item for item in items if directory.get_subject_digest(item.withheld_memory) in free]
    ReviewItem.objects.filter(pk__in=[item.pk for item in dropped]).delete()
    if stores.access.actor.is_agent:
        ReviewItem.objects.filter(pk__in=existing).update(dismissed=True, recheck=False)
        dropped = items
    for kind in sorted({item.kind for item in dropped}):
        record_decision(stores, [item.withheld_memory for item in dropped if item.kind == kind], decision, kind)


hooks.DELETE_ALL_HOOKS.append(drop_matching)
hooks.EXPIRY_HOOKS.append(drop_expired)
hooks.MOVE_HOOKS.append(replace_handle)
hooks.PROMPT_HOOKS.append(is_fit_for_prompt)
