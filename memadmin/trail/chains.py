"""Appends events to the audit log's hash chains, and verifies a chain."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import rfc8785
from django.db.models import Exists, OuterRef
from django.utils import timezone

from memadmin.core import limits
from memadmin.core.access import Actor
from memadmin.core.db.locking import write_last
from memadmin.core.db.pipelining import Statement, send_later
from memadmin.core.db.sql import fetch_rows, insert_later
from memadmin.core.signatures import hash_document
from memadmin.trail.actions import Action
from memadmin.trail.format import CODE, GENESIS
from memadmin.trail.mentions import find_first_hidden
from memadmin.trail.models import Chain, Event
from memadmin.trail.sources import store_sources

INSTALLATION = "installation"

Detail = str | int | bool | list[str] | None

_MOVE_HEAD_SQL = "UPDATE trail_chain SET length = %s, head = %s WHERE name = %s"


def append_event(chain: str, actor: Actor, action: Action, /, **facts: Any) -> None:
    """Record an event from the arguments of `draft_event`. Call it in the transaction of the change itself."""
    append_drafts([draft_event(chain, actor, action, **facts)])


def draft_event(
    chain: str,
    actor: Actor,
    action: Action,
    /,
    *,
    outcome: Event.Outcome = Event.Outcome.DONE,
    people: Iterable[str] = (),
    memories: Iterable[str] = (),
    **details: Detail,
) -> Event:
    """Build an unsaved event, and refuse any value that could be personal text."""
    event = Event(
        chain_id=chain,
        actor=actor.ref,
        action=action.value,
        outcome=outcome.value,
        people=sorted(set(people)),
        memories=sorted(set(memories)),
        details={name: value for name, value in details.items() if value not in (None, "", [])},
    )
    for value in [event.actor, event.people, event.memories, *event.details.values()]:
        items = value if isinstance(value, list) else [value]
        if not all(CODE.fullmatch(str(item)) for item in items):
            raise ValueError("The audit log takes only codes, counts and hashes.")
    return event


def append_drafts(drafts: Sequence[Event]) -> None:
    """Put each draft at the end of its chain, as the last thing that the transaction does.

    A chain is guarded by its own row. So a staff read waits only for a commit, and never for the work before it.
    """
    write_last(_append_now, drafts, rank=1)


def _append_now(drafts: list[Event]) -> None:
    if not drafts:
        return
    tips = _lock_chains({event.chain_id for event in drafts})
    for event in drafts:
        tip = tips[event.chain_id]
        event.seq = tip.length + 1
        event.prev = tip.head
        event.at = timezone.now()
        event.hash = hash_document(event.body())
        tip.length = event.seq
        tip.head = event.hash
    insert_later(drafts)
    store_sources(drafts)
    for tip in tips.values():
        send_later(Statement(_MOVE_HEAD_SQL, (tip.length, tip.head, tip.name)))


def _lock_chains(names: set[str]) -> dict[str, Chain]:
    """Lock the chains' rows in one order, creating any that is missing, and return them."""
    values = ", ".join(["(%s, 0, %s)"] * len(names))
    sql = f"""INSERT INTO trail_chain (name, length, head) VALUES {values}
        ON CONFLICT (name) DO UPDATE SET length = trail_chain.length RETURNING name, length, head"""
    rows = fetch_rows(sql, [value for name in sorted(names) for value in (name, GENESIS)])
    return {name: Chain(name=name, length=length, head=head) for name, length, head in rows}


@dataclass(frozen=True)
class ChainVerdict:
    chain: str
    whole: int  # How many events, from the first, are sound.
    fault: str = ""  # What is wrong with the next one.
    head: str = field(default=GENESIS, compare=False)  # Where there is no fault: the hash to go on from.
    partial: bool = False  # It stopped short of the end, as asked.


def verify_chain(name: str, *, after: int = 0, prev: str = GENESIS, most: int | None = None) -> ChainVerdict:
    """Verify a whole chain, or at most `most` events after one that is known to be sound."""
    # One statement reads the head and looks past it, so that an append in between does not pass for an overrun.
    past_head = Event.objects.filter(chain=name, seq__gt=OuterRef("length"))
    stored = Chain.objects.filter(name=name).annotate(overrun=Exists(past_head)).first()
    tip = stored or Chain(name=name)
    overrun = stored.overrun if stored else Event.objects.filter(chain=name).exists()
    last_sound = after
    head = prev
    until = tip.length if most is None else min(tip.length, after + most)
    for event in iter_events(name, after=after or -1, until=until):
        fault = _find_fault(event, seq=last_sound + 1, prev=head)
        if fault:
            return ChainVerdict(name, last_sound, fault)
        last_sound = event.seq
        head = event.hash
    if hidden := find_first_hidden(name, after=after, until=last_sound):
        return ChainVerdict(name, hidden - 1, "is hidden from the person and memory filters")
    if last_sound != until or (not last_sound and _must_have_begun(name)):
        return ChainVerdict(name, min(last_sound, until), "is missing")
    if until < tip.length:
        return ChainVerdict(name, last_sound, head=head, partial=True)
    if overrun:
        return ChainVerdict(name, last_sound, "lies past the chain's recorded head")
    if head != tip.head:
        return ChainVerdict(name, max(last_sound - 1, 0), "is not the chain's recorded head")
    return ChainVerdict(name, last_sound, head=head)


def iter_events(name: str, *, until: int, after: int = -1) -> Iterator[Event]:
    """Yield a chain's events in order, read in short queries."""
    rows = Event.objects.filter(chain=name, seq__lte=until).order_by("seq")
    while chunk := list(rows.filter(seq__gt=after)[: limits.CHUNK]):
        yield from chunk
        after = chunk[-1].seq


def _find_fault(event: Event, *, seq: int, prev: str) -> str:
    if event.seq != seq:
        return "is missing"
    try:
        is_intact = event.hash == hash_document(event.body())
    except (rfc8785.CanonicalizationError, AttributeError):  # A number that JSON cannot express, or a missing time.
        is_intact = False
    if not is_intact:
        return "was changed"
    if event.prev != prev:
        return "does not follow the event before it"
    return ""


def _must_have_begun(name: str) -> bool:
    """Return whether a chain must have an event. A tenant's begins with it, the installation's with the first org."""
    return name != INSTALLATION or Chain.objects.exclude(name=INSTALLATION).exists()
