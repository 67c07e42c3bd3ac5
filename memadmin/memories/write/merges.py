"""Gives a memory what its duplicate had, and takes that back when the duplicate is restored."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import Any

from django.db import transaction

from memadmin.backends.filter_evaluation import canonical
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.errors import Conflict
from memadmin.memories import audit_events
from memadmin.memories.models import Lock, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.trail.actions import Action

REASON = Reason(ReasonCode.DUPLICATE)

_LISTS = ("tags", "categories")
_EXPIRY = ("expiration_date", "expires_at")
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, repr=False)
class _Gains:
    """What one merge gave to the memory that stayed. Fields are named as in an export."""

    labels: dict[str, set[str]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    expiry: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # Each field before the merge, and after it.

    def passed_on(self, onward: "_Gains") -> "_Gains":
        """Return the part of these gains that a later merge gave to yet another memory."""
        return _Gains(
            {name: labels & onward.labels.get(name, set()) for name, labels in self.labels.items()},
            {key: value for key, value in self.metadata.items() if key in onward.metadata},
            onward.expiry if self.expiry else {},
        )


def can_absorb(kept: Memory, going: Memory) -> bool:
    """Return whether the fact would last as long as it does now. An immutable memory cannot take a later expiry."""
    return not kept.immutable or _end_of(kept) >= _end_of(going)


def absorb(stores: Stores, kept: Memory, going: Memory) -> None:
    """Give `kept` the tags, categories, metadata and lock of `going`, and the later of their expiries."""
    if not can_absorb(kept, going):
        raise Conflict("That copy expires sooner and is immutable, so the fact would be lost. Merge the other way.")
    if not kept.immutable:
        act = Act(Action.MEMORY_CORRECTED, REASON, partner=going)
        if not edits.apply(stores, act, [kept], lambda memory: _merged(memory, going)):
            raise Conflict("The copy to keep has just been deleted, so nothing was merged. Reload the queue.")
    with transaction.atomic():
        lock = Lock.objects.filter(handle=going.handle).first()
        if lock and not Lock.objects.filter(handle=kept.handle).exists():
            # The copy keeps the time and the name of the original, which is how `take_back` knows it.
            lock.pk, lock.handle = None, kept.handle
            lock.save()
            audit_events.record(stores, Action.MEMORY_LOCKED, [kept])


def merged_into(handle: str) -> str:
    """Return the handle of the memory that this one, which is in the trash, was merged into, or else a blank."""
    deleted = Revision.objects.filter(handle=handle, action=Action.MEMORY_DELETED).order_by("pk").last()
    return deleted.partner if deleted and deleted.reason == REASON.code else ""


def take_back(stores: Stores, given_by: Memory, *, former: str, into: str) -> None:
    """Take from the memory `into` what it gained from `given_by`, whose handle was then `former`.

    What anyone has changed since stays. If that memory has itself been merged away, its gains are followed.
    """
    into = stores.forwards([into]).get(into, into)
    gains, visited = _gains(into, former), {into}
    while not (found := stores.get_many([into])):
        former, into = into, merged_into(into)
        if not into or into in visited:
            return
        visited.add(into)
        gains = gains.passed_on(_gains(into, former))
    [kept] = found
    if not kept.immutable:
        act = Act(Action.MEMORY_REVERTED, partner=given_by)
        edits.apply(stores, act, [kept], lambda memory: _without(memory, gains))
    with transaction.atomic():
        for lock in Lock.objects.filter(handle=given_by.handle):
            removed, _ = Lock.objects.filter(handle=kept.handle, actor=lock.actor, at=lock.at).delete()
            if removed:
                audit_events.record(stores, Action.MEMORY_UNLOCKED, [kept])


def _end_of(memory: Memory) -> datetime:
    last_day = datetime.combine(memory.expiration_date, time.max, UTC) if memory.expiration_date else _NEVER
    return min(last_day, memory.expires_at or _NEVER)


def _merged(kept: Memory, going: Memory) -> Memory:
    fields: dict[str, Any] = {name: list(dict.fromkeys(getattr(kept, name) + getattr(going, name))) for name in _LISTS}
    fields["metadata"] = going.metadata | kept.metadata
    if _end_of(going) > _end_of(kept):
        fields |= to_row(going, _EXPIRY)
    return edits.edited(kept, fields)


def _gains(handle: str, partner: str) -> _Gains:
    """Read the latest merge from `partner`. One that has been taken back already gave nothing."""
    revision = Revision.objects.filter(handle=handle, partner=partner).order_by("pk").last()
    if not revision or revision.action != Action.MEMORY_CORRECTED:
        return _Gains()
    before, after = revision.before, revision.after
    return _Gains(
        {name: set(after[name]) - set(before[name]) for name in _LISTS if name in after},
        {key: value for key, value in after.get("metadata", {}).items() if key not in before["metadata"]},
        {name: (before[name], after[name]) for name in _EXPIRY if name in after},
    )


def _without(kept: Memory, gains: _Gains) -> Memory:
    fields: dict[str, Any] = {
        name: [label for label in getattr(kept, name) if label not in gained] for name, gained in gains.labels.items()
    }
    fields["metadata"] = {
        key: value
        for key, value in kept.metadata.items()
        if key not in gains.metadata or canonical(value) != canonical(gains.metadata[key])
    }
    expiry = to_row(kept, _EXPIRY)
    if all(expiry[name] == merged for name, (_, merged) in gains.expiry.items()):
        fields |= {name: earlier for name, (earlier, _) in gains.expiry.items()}
    return edits.edited(kept, fields)
