"""Takes terms out of a memory, and out of all that is kept about it. There is no undo."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.backends.rows import ATTRIBUTES, to_row
from memadmin.core.access import Access, Permission
from memadmin.memories import editing, events, subjects, terms, trash
from memadmin.memories.ledger import Act
from memadmin.memories.models import Redaction
from memadmin.memories.reasons import NO_REASON, Reason
from memadmin.memories.stores import Stores
from memadmin.people import holdings, holds
from memadmin.people.holdings import Rewrite
from memadmin.trail.actions import Action

WRITTEN = ("memory", "source", "metadata", "content", "tags", "categories", "kind")


def rewrite_row(row: Mapping[str, Any], rewrite: Rewrite) -> dict[str, Any]:
    """Rewrite the fields that hold free text, and leave ids and times as they are."""
    return {name: rewrite(value) if name in WRITTEN else value for name, value in row.items()}


def written(row: Mapping[str, Any]) -> list[Any]:
    return [row[name] for name in WRITTEN if name in row]


def redact(access: Access, handle: str, words: Iterable[str], *, reason: Reason = NO_REASON) -> bool:
    """Redact a memory, live or in the trash, and say whether any of the words was found. Repeating it is safe."""
    stores, wanted = Stores(access), terms.Terms(words)
    memory, trashed = trash.live_or_trashed(stores, handle)
    stores.require(Permission.PURGE, [memory])
    holds.require_free([memory])
    after = _redacted(memory, wanted)
    changes_live = after is not memory and not trashed
    if changes_live:
        editing.apply(stores, Act(Action.MEMORY_REDACTED, reason), [memory], lambda now: _redacted(now, wanted))
    with transaction.atomic():
        for holding in holdings.everything():
            if holding.redact:
                holding.redact(memory.handle, wanted.take_out)
        if wanted.taken:
            Redaction.objects.create(handle=memory.handle, marks=sorted(set(map(terms.mark, wanted.taken))))
            subjects.forget(stores, [memory])  # Its metadata may have given its person's name or address.
        if wanted.taken and not changes_live:
            events.record(stores, Action.MEMORY_REDACTED, [memory], reason=reason.code, ticket=reason.ticket)
    return bool(wanted.taken)


def redact_again(access: Access, handle: str, marks: Sequence[Sequence[Any]]) -> bool:
    """Repeat a `Redaction` on a memory that a backup has brought back."""
    memory, _ = trash.live_or_trashed(Stores(access), handle)
    kept = written(to_row(memory))

    def collect(value: Any) -> Any:
        kept.append(value)
        return value

    for holding in holdings.everything():  # A term may be only in a revision, or in the message that it came from.
        if holding.redact:
            holding.redact(memory.handle, collect)
    found = terms.marked_in(kept, ((length, mark) for length, mark in marks))
    return redact(access, handle, found)


def _redacted(memory: Memory, wanted: terms.Terms) -> Memory:
    fields = {ATTRIBUTES[name]: wanted.take_out(getattr(memory, ATTRIBUTES[name])) for name in WRITTEN}
    return memory if replace(memory, **fields) == memory else replace(memory, updated_at=timezone.now(), **fields)
