"""Withholds an agent's write for review when it repeats what staff retracted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import F

from memadmin.backends.contract import Add, Change, Replace
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.secrets import keyed_hash
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors.claims import list_content_stems
from memadmin.insights.review.models import ReviewItem
from memadmin.memories import audit_events
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks, repeats
from memadmin.memories.write.revisions import Act
from memadmin.people import directory, legal_holds, suppression
from memadmin.trail.actions import Action

_NAMED = re.compile(r"[^:\n]{1,64}: (\S.*)", re.DOTALL)  # An add puts the speaker's name in front of a named message.


@checks.register_screen
def withhold_relearned(stores: Stores, act: Act, changes: Sequence[Change]) -> Iterable[int]:
    is_preview = stores.access.previews_key
    by_agent = stores.access.actor.is_agent or is_preview
    if not by_agent or act.action not in (Action.MEMORY_ADDED, Action.MEMORY_UPDATED):
        return []
    written = {}
    for index, change in enumerate(changes):
        if isinstance(change, Add):
            written[index] = change.memory
        elif isinstance(change, Replace) and change.after.wording != change.memory.wording:
            written[index] = change.after
    retraction_pks = _find_restated(written)
    if not retraction_pks:
        return []
    with transaction.atomic():
        suppression.require_storable([written[index] for index in retraction_pks])
        in_force = Retraction.objects.filter(undone=False).in_bulk(retraction_pks.values())
        withheld = [index for index, pk in retraction_pks.items() if pk in in_force]
        for index in [] if is_preview else withheld:
            _withhold(stores, in_force[retraction_pks[index]], changes[index], written[index])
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


def _withhold(stores: Stores, retraction: Retraction, change: Change, memory: Memory) -> None:
    """Queue the write. A repeat is only counted, so an agent that insists neither floods the queue nor reopens it."""
    item, is_new = ReviewItem.objects.get_or_create(
        key=keyed_hash("relearned", retraction.pk, *list_content_stems(memory.wording)),
        defaults={
            "kind": ReviewItem.Kind.RELEARNED,
            "project_id": memory.project_id,
            "app_id": memory.app_id or "",
            "person": directory.get_subject_digest(memory) or "",
            "handle": retraction.handle,
            "other": memory.handle if isinstance(change, Replace) else "",
            "retraction": retraction,
            "snapshot": to_row(memory),
            "writer": stores.access.actor.label,
        },
    )
    if not is_new:
        ReviewItem.objects.filter(pk=item.pk).update(times=F("times") + 1)
        if isinstance(change, Add):
            _merge_repeat(item, memory)
    audit_events.record(stores, Action.MEMORY_WITHHELD, [memory])
