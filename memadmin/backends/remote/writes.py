"""Writes to Mem0, one memory at a time. Each write has a fresh read before it, and another that confirms it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from django.conf import settings

from memadmin.backends.contract import Add, Change, Outcome, Remove, Replace, Status
from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import EDITABLE_FIELDS, STATE_FIELDS, Memory
from memadmin.backends.remote import wire
from memadmin.backends.remote.client import AddReceipt, Mem0Client
from memadmin.backends.serialization import to_row
from memadmin.core.errors import Unavailable
from memadmin.core.unicode import compose

POLL_SECONDS = 0.3


def stage_changes(client: Mem0Client, changes: Sequence[Change]) -> Callable[[], Iterator[Outcome]]:
    for change in changes:  # Refuse what Mem0 cannot store before anything is sent.
        if not isinstance(change, Remove):
            client.build_add_body(change.after if isinstance(change, Replace) else change.memory, None)
    return lambda: (_write(client, change) for change in changes)


def wait_for_add(client: Mem0Client, receipt: AddReceipt) -> AddReceipt:
    """Poll a pending add until it ends, or for as long as one call may take."""
    deadline = time.monotonic() + settings.OUTBOUND_SECONDS
    while receipt.event and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        receipt = client.poll_event(receipt.event)
    return receipt


def _write(client: Mem0Client, change: Change) -> Outcome:
    if isinstance(change, Add):
        return _add(client, change)
    with mark_failures(in_doubt=False):
        current = client.get(change.memory.key)
    if current is None or current.app_id != change.memory.app_id:  # Mem0 does not know whose it is, so we check.
        return Outcome(Status.STALE, change.memory)
    if isinstance(change, Remove):
        client.delete(current.key)
        return Outcome(Status.PENDING if _read_back(client, current.key) else Status.DONE, current)
    if current.fingerprint != change.memory.fingerprint:
        return Outcome(Status.STALE, current)
    after = change.keep_state(change.after, current)
    client.update(current, after)
    stored = _read_back(client, current.key)
    if stored is None:
        return Outcome(Status.STALE, current)
    if _serialize_editable(stored) == _serialize_editable(current) != _serialize_editable(after):
        raise _make_unconfirmed_error(client, "took the change, but does not show it")
    return Outcome(Status.DONE, stored, before=current)


def _add(client: Mem0Client, change: Add) -> Outcome:
    # Mem0 makes its own ids. One that matters is carried along, so that adding the memory again can be noticed.
    keeps_id = change.memory.namespace or not change.once
    memory = replace(change.memory, key="", origin=change.memory.id if keeps_id else None, sent_at=None)
    with mark_failures(in_doubt=False):
        existing = _find_existing(client, memory)
    if existing:
        return Outcome(Status.EXISTS, existing)
    receipt = client.add(memory)
    with mark_failures(in_doubt=True, event=receipt.event):
        receipt = wait_for_add(client, receipt)
        if receipt.event:
            raise _make_unconfirmed_error(client, "has not confirmed the memory yet")
    if receipt.failed:
        raise Unavailable(f"{client.title} failed to store the memory.", code="backend_failed")
    read_back = [_read_back(client, key) for key in receipt.added]
    stored = [added for added in read_back if added and added.app_id == memory.app_id]
    if stored and stored[0].origin == memory.origin:
        return Outcome(Status.DONE, stored[0])
    # Mem0 Platform keeps the same text once in a scope, and does not document what it answers then.
    with mark_failures(in_doubt=True):
        candidates = client.find_copies(replace(memory, origin=None))
    duplicate = _find_duplicate([*stored, *candidates], memory)
    if duplicate:
        return Outcome(Status.EXISTS, duplicate)
    raise _make_unconfirmed_error(client, "took the memory, but does not show it")


def _find_existing(client: Mem0Client, memory: Memory) -> Memory | None:
    if not memory.origin:
        current = [other for other in client.find_copies(memory) if other.is_current and not other.expired]
        return _find_duplicate(current, memory)
    for other in filter(None, [client.get(memory.origin), *client.find_copies(memory)]):
        is_same_place = (other.app_id, other.namespace) == (memory.app_id, memory.namespace)
        if is_same_place and memory.origin in (other.origin, other.key):
            return other
    return None


def _find_duplicate(candidates: list[Memory], memory: Memory) -> Memory | None:
    return next((other for other in candidates if _make_duplicate_key(other) == _make_duplicate_key(memory)), None)


def _make_duplicate_key(memory: Memory) -> tuple[object, ...]:
    names = (memory.namespace, memory.user_id, memory.agent_id, memory.run_id, memory.wording.strip())
    return memory.app_id, *(compose(name) if name else name for name in names)


def _serialize_editable(memory: Memory) -> str:
    """Serialize the fields that an edit can change, without the detail that Mem0 may trim."""
    text = wire.encode_text(memory).strip()
    trimmed = replace(memory, text=text, created_at=memory.created_at.replace(microsecond=0))
    return to_canonical_json(to_row(trimmed, (*EDITABLE_FIELDS, *STATE_FIELDS)))


def _read_back(client: Mem0Client, key: str) -> Memory | None:
    with mark_failures(in_doubt=True):
        return client.get(key)


@contextmanager
def mark_failures(*, in_doubt: bool, event: str = "") -> Iterator[None]:
    """Mark a failure as certain, if nothing has been sent that could change the memory, or else as in doubt."""
    try:
        yield
    except Unavailable as failure:
        failure.in_doubt = in_doubt
        failure.event = event
        raise


def _make_unconfirmed_error(client: Mem0Client, problem: str) -> Unavailable:
    return Unavailable(f"{client.title} {problem}.", code="unconfirmed", status=504, in_doubt=True)
