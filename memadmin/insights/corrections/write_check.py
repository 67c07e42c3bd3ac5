"""Holds an agent's write for review when it says again what staff retracted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import F

from memadmin.backends.contract import Add, Change, Replace
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import load_row, to_row
from memadmin.core.secrets import keyed_hash
from memadmin.insights.corrections import retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors.claims import list_content_stems
from memadmin.insights.review.models import Item
from memadmin.memories import audit_events
from memadmin.memories.stores import Stores
from memadmin.memories.write import checks, repeats
from memadmin.memories.write.revisions import Act
from memadmin.people import directory, legal_holds, suppression
from memadmin.trail.actions import Action

_NAMED = re.compile(r"[^:\n]{1,64}: (\S.*)", re.DOTALL)


@checks.screen
def withhold_relearned(stores: Stores, act: Act, changes: Sequence[Change]) -> Iterable[int]:
    is_preview = stores.access.previews_key
    by_agent = stores.access.actor.is_agent or is_preview
    if not by_agent or act.action not in (Action.MEMORY_ADDED, Action.MEMORY_UPDATED):
        return []
    written = [(place, memory) for place, change in enumerate(changes) if (memory := _get_reworded(change))]
    if not (found := _find_restated([memory for _, memory in written])):
        return []
    held = []
    with transaction.atomic():
        suppression.require_storable([written[at][1] for at in found])
        standing = Retraction.objects.filter(undone=False).in_bulk([latest for latest, *_ in found.values()])
        for at, (latest, *_) in found.items():
            if retraction := standing.get(latest):
                if not is_preview:
                    _withhold(stores, retraction, changes[written[at][0]], written[at][1])
                held.append(written[at][0])
    return held


def _find_restated(memories: list[Memory]) -> dict[int, list[int]]:
    """Read each memory as it is, and without its speaker's name, which an add puts in front of a named message."""
    readings = list(enumerate(memories))
    for place, memory in enumerate(memories):
        if named := _NAMED.fullmatch(memory.text or ""):
            readings.append((place, replace(memory, text=named[1])))
    found = retractions.restated([memory for _, memory in readings])
    return {readings[at][0]: again for at, again in sorted(found.items(), reverse=True)}


def _get_reworded(change: Change) -> Memory | None:
    if isinstance(change, Replace):
        return change.after if change.after.wording != change.memory.wording else None
    return change.memory if isinstance(change, Add) else None


def _merge_repeat(item: Item, said: Memory) -> None:
    """Give a held add what its repeat brings. No revision keeps the old values, so a legal hold leaves it as it is."""
    if not item.snapshot or item.other or said.namespace or not legal_holds.free([said]):
        return
    held = load_row(item.project_id, item.snapshot)
    if (held.user_id, held.agent_id, held.run_id) == (said.user_id, said.agent_id, said.run_id):
        merged, _ = repeats.merge(held, said, is_backdated=said.created_at < held.created_at)
        renewed = replace(merged, created_at=max(held.created_at, said.created_at))
        Item.objects.filter(pk=item.pk).update(snapshot=to_row(renewed))


def _withhold(stores: Stores, retraction: Retraction, change: Change, memory: Memory) -> None:
    """The same words again are only counted, so an agent that insists neither floods the queue nor reopens it."""
    item, is_new = Item.objects.get_or_create(
        key=keyed_hash("relearned", retraction.pk, *list_content_stems(memory.wording)),
        defaults={
            "kind": Item.Kind.RELEARNED,
            "project_id": memory.project_id,
            "app_id": memory.app_id or "",
            "person": directory.digest_of(memory) or "",
            "handle": retraction.handle,
            "other": memory.handle if isinstance(change, Replace) else "",
            "retraction": retraction,
            "snapshot": to_row(memory),
            "writer": stores.access.actor.label,
        },
    )
    if not is_new:
        Item.objects.filter(pk=item.pk).update(times=F("times") + 1)
        if isinstance(change, Add):
            _merge_repeat(item, memory)
    audit_events.record(stores, Action.MEMORY_WITHHELD, [memory])
