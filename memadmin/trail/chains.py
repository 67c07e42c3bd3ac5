"""Appends to a chain, and checks one."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import rfc8785
from django.db import transaction
from django.utils import timezone

from memadmin.core import limits
from memadmin.core.access import Actor
from memadmin.trail.actions import Action
from memadmin.trail.format import GENESIS
from memadmin.trail.models import Chain, Event, Mention

INSTALLATION = "installation"

Detail = str | int | bool | list[str] | None

# No spaces and no "@": a sentence or an email address cannot reach the log by mistake.
_CODE = re.compile(r"[A-Za-z0-9_.:#/-]{1,80}")


def append(chain: str, actor: Actor, action: Action, /, **facts: Any) -> Event:
    """Record an event, as `draft` takes it. Call it inside the transaction of the change that it describes."""
    extend([event := draft(chain, actor, action, **facts)])
    return event


def draft(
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
        if not all(_CODE.fullmatch(str(item)) for item in (value if isinstance(value, list) else [value])):
            raise ValueError("The audit log takes only codes, counts and hashes.")
    return event


def extend(drafts: Sequence[Event]) -> None:
    """Put each draft at the end of its chain."""
    with transaction.atomic(savepoint=False):  # Transactions take turns.
        names = dict.fromkeys(event.chain_id for event in drafts)
        tips = {name: Chain.objects.get_or_create(name=name)[0] for name in names}
        for event in drafts:
            tip = tips[event.chain_id]
            event.seq, event.prev, event.at = tip.length + 1, tip.head, timezone.now()
            event.hash = _hash(event)
            tip.length, tip.head = event.seq, event.hash
        Event.objects.bulk_create(drafts)
        Mention.objects.bulk_create(
            Mention(event=event, ref=ref) for event in drafts for ref in event.people + event.memories
        )
        for tip in tips.values():
            tip.save(update_fields=["length", "head"])


@dataclass(frozen=True)
class Verdict:
    chain: str
    whole: int  # How many events, from the first, are sound.
    fault: str = ""  # What is wrong with the next one.
    head: str = field(default=GENESIS, compare=False)  # Where there is no fault: the hash to go on from.
    partial: bool = False  # It stopped short of the end, as asked.


def verify(name: str, *, after: int = 0, prev: str = GENESIS, most: int | None = None) -> Verdict:
    """A whole chain, or the `most` events that follow one that is known to be sound."""
    with transaction.atomic():  # Holds off writers for a moment, so that the head and the last event are of one time.
        tip = Chain.objects.select_for_update().filter(name=name).first() or Chain(name=name)
        overrun = Event.objects.filter(chain=name, seq__gt=tip.length).exists()
    whole, head, until = after, prev, tip.length if most is None else min(tip.length, after + most)
    for event in events(name, after=after or -1, until=until):
        if fault := _fault(event, seq=whole + 1, prev=head):
            return Verdict(name, whole, fault)
        whole, head = event.seq, event.hash
    if whole != until or (not whole and _must_have_begun(name)):
        return Verdict(name, min(whole, until), "is missing")
    if until < tip.length:
        return Verdict(name, whole, head=head, partial=True)
    if overrun:
        return Verdict(name, whole, "lies past the chain's recorded head")
    if head != tip.head:
        return Verdict(name, max(whole - 1, 0), "is not the chain's recorded head")
    return Verdict(name, whole, head=head)


def events(name: str, *, until: int, after: int = -1, mentions: bool = True) -> Iterator[Event]:
    """A chain's events in order, read in short queries."""
    rows = Event.objects.filter(chain=name, seq__lte=until).order_by("seq")
    rows = rows.prefetch_related("mentions") if mentions else rows
    while chunk := list(rows.filter(seq__gt=after)[: limits.CHUNK]):
        yield from chunk
        after = chunk[-1].seq


def _fault(event: Event, *, seq: int, prev: str) -> str:
    if event.seq != seq:
        return "is missing"
    if not _is_as_hashed(event):
        return "was changed"
    if event.prev != prev:
        return "does not follow the event before it"
    if {mention.ref for mention in event.mentions.all()} != {*event.people, *event.memories}:
        return "is hidden from, or wrongly shown by, the person and memory filters"
    return ""


def _must_have_begun(name: str) -> bool:
    """A tenant's chain begins when the tenant is created, and the installation's when the first org is."""
    return name != INSTALLATION or Chain.objects.exclude(name=INSTALLATION).exists()


def _is_as_hashed(event: Event) -> bool:
    try:
        return event.hash == _hash(event)
    except (rfc8785.CanonicalizationError, AttributeError):  # A number that JSON cannot hold, or a time that is none.
        return False


def _hash(event: Event) -> str:
    return hashlib.sha256(rfc8785.dumps(event.body())).hexdigest()
