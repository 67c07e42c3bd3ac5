"""Gives a memory what its duplicate had, and takes that back when the duplicate is restored."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import Any

from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.memories import audit_events
from memadmin.memories.models import Lock, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.trail.actions import Action

MERGE_REASON = Reason(ReasonCode.DUPLICATE)

_LISTS = ("tags", "categories")
_EXPIRY = ("expiration_date", "expires_at")
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, repr=False)
class _MergeGains:
    """Lists what one merge gave to the memory that stayed. Fields are named as in an export."""

    labels: dict[str, set[str]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    expiry: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # Each field before the merge, and after it.

    def intersect(self, later: "_MergeGains") -> "_MergeGains":
        """Return the part of these gains that a later merge gave to yet another memory."""
        return _MergeGains(
            {name: labels & later.labels.get(name, set()) for name, labels in self.labels.items()},
            {key: value for key, value in self.metadata.items() if key in later.metadata},
            later.expiry if self.expiry else {},
        )


def can_merge(kept: Memory, duplicate: Memory) -> bool:
    """Return whether the fact would last as long as it does now. An immutable memory cannot take a later expiry."""
    return not kept.immutable or _get_expiry(kept) >= _get_expiry(duplicate)


def merge_duplicate(stores: Stores, kept: Memory, duplicate: Memory) -> None:
    """Give `kept` the tags, categories, metadata and lock of `duplicate`, and the later of their expiries."""
    if not can_merge(kept, duplicate):
        raise Conflict("That copy expires sooner and is immutable, so the fact would be lost. Merge the other way.")
    if not kept.immutable:
        act = Act(Action.MEMORY_CORRECTED, MERGE_REASON, partner=duplicate)
        if not edits.apply_edit(stores, act, [kept], lambda memory: _add_details(memory, duplicate)):
            raise Conflict("The copy to keep has just been deleted, so nothing was merged. Reload the queue.")
    with locked(*stores.list_lock_paths([kept, duplicate])):
        lock = Lock.objects.filter(handle=duplicate.handle).first()
        if lock and not Lock.objects.filter(handle=kept.handle).exists():
            # The copy keeps the time and the name of the original, which is how `undo_merge` knows it.
            lock.pk, lock.handle = None, kept.handle
            lock.save()
            audit_events.record(stores, Action.MEMORY_LOCKED, [kept])


def find_merge_target(handle: str) -> str:
    """Return the handle of the memory that this trashed one was merged into, or else a blank."""
    deleted = Revision.objects.filter(handle=handle, action=Action.MEMORY_DELETED).order_by("pk").last()
    return deleted.partner if deleted and deleted.reason == MERGE_REASON.code else ""


def undo_merge(stores: Stores, duplicate: Memory, *, former: str, into: str) -> None:
    """Take from the memory `into` what it gained from `duplicate`, whose handle was then `former`.

    What anyone has changed since stays. If that memory has itself been merged away, its gains are followed.
    """
    into = stores.find_forwards([into]).get(into, into)
    gains = _read_gains(into, former)
    visited = {into}
    while not (found := stores.get_many([into])):
        former = into
        into = find_merge_target(into)
        if not into or into in visited:
            return
        visited.add(into)
        gains = gains.intersect(_read_gains(into, former))
    [kept] = found
    if not kept.immutable:
        act = Act(Action.MEMORY_REVERTED, partner=duplicate)
        edits.apply_edit(stores, act, [kept], lambda memory: _remove_gains(memory, gains))
    with locked(*stores.list_lock_paths([kept, duplicate])):
        for lock in Lock.objects.filter(handle=duplicate.handle):
            removed, _ = Lock.objects.filter(handle=kept.handle, actor=lock.actor, at=lock.at).delete()
            if removed:
                audit_events.record(stores, Action.MEMORY_UNLOCKED, [kept])


def _get_expiry(memory: Memory) -> datetime:
    last_day = datetime.combine(memory.expiration_date, time.max, UTC) if memory.expiration_date else _NEVER
    return min(last_day, memory.expires_at or _NEVER)


def _add_details(kept: Memory, duplicate: Memory) -> Memory:
    labels = {name: list(dict.fromkeys(getattr(kept, name) + getattr(duplicate, name))) for name in _LISTS}
    fields: dict[str, Any] = {**labels, "metadata": duplicate.metadata | kept.metadata}
    if _get_expiry(duplicate) > _get_expiry(kept):
        fields |= to_row(duplicate, _EXPIRY)
    return edits.with_fields(kept, fields)


def _read_gains(handle: str, partner: str) -> _MergeGains:
    """Return the gains of the latest merge from `partner`. A merge that has been undone has none."""
    revision = Revision.objects.filter(handle=handle, partner=partner).order_by("pk").last()
    if not revision or revision.action != Action.MEMORY_CORRECTED:
        return _MergeGains()
    before, after = revision.before, revision.after
    return _MergeGains(
        {name: set(after[name]) - set(before[name]) for name in _LISTS if name in after},
        {key: value for key, value in after.get("metadata", {}).items() if key not in before["metadata"]},
        {name: (before[name], after[name]) for name in _EXPIRY if name in after},
    )


def _remove_gains(kept: Memory, gains: _MergeGains) -> Memory:
    fields: dict[str, Any] = {
        name: [label for label in getattr(kept, name) if label not in gained] for name, gained in gains.labels.items()
    }
    fields["metadata"] = {
        key: value
        for key, value in kept.metadata.items()
        if key not in gains.metadata or to_canonical_json(value) != to_canonical_json(gains.metadata[key])
    }
    expiry = to_row(kept, _EXPIRY)
    if all(expiry[name] == merged for name, (_, merged) in gains.expiry.items()):
        fields |= {name: earlier for name, (earlier, _) in gains.expiry.items()}
    return edits.with_fields(kept, fields)
