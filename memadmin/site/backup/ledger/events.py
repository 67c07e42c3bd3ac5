"""Carries the audit events made since a backup over its restore, or else says which were lost."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby

from django.db.models import Q, QuerySet

from memadmin.core import signatures
from memadmin.core.access import SYSTEM, Access
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.site.backup.ledger.document import Ledger
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Chain, Event

LOST_HEAD = "lost_head"


def dump_events_after(heads: Mapping[str, tuple[int, str]]) -> Iterator[str]:
    """Yield the events past these heads, as lines of JSON."""
    for name in Chain.objects.values_list("name", flat=True):
        length, _ = heads.get(name, (0, ""))
        for event in Event.objects.filter(chain=name, seq__gt=length).order_by("seq").iterator():
            yield json.dumps(event.body() | {"hash": event.hash}) + "\n"


@locked(EVERYTHING)
def append_events(lines: Iterable[str]) -> int:
    """Add the events that continue their chains, exactly as they were, and return how many there were."""
    kept = 0
    for name, events in groupby(map(_parse_event, lines), key=lambda event: event.chain_id):
        tip, _ = Chain.objects.get_or_create(name=name)
        for batch in chunks(_advance_chain(tip, events)):
            Event.objects.bulk_create(batch)
            kept += len(batch)
        tip.save()
    return kept


def select_unseen_events(ledger: Ledger) -> QuerySet[Event]:
    """Return the events that came too late for the ledger.

    Time alone does not tell: one that was stamped before the ledger was made may have been committed after.
    """
    lengths = {tip["name"]: tip["length"] for tip in ledger["heads"]}
    committed_late: list[int] = []
    for name, length in Chain.objects.values_list("name", "length"):
        if length > lengths.get(name, 0):
            past_head = Event.objects.filter(chain=name, seq__gt=lengths.get(name, 0))
            committed_late += past_head.filter(at__lte=ledger["made_at"]).values_list("pk", flat=True)
    return Event.objects.filter(Q(at__gt=ledger["made_at"]) | Q(pk__in=committed_late))


def has_activity_after(ledger: Ledger) -> bool:
    """Say whether anyone has acted on this database since the ledger was made, other than to restore it."""
    return select_unseen_events(ledger).exclude(actor=SYSTEM.actor.ref).exclude(action=Action.BACKUP_RESTORED).exists()


def record_lost_heads(access: Access, ledger: Ledger) -> int:
    """Append a signed event to each chain that no longer reaches the head it had, and return their number."""
    lost = 0
    for tip in ledger["heads"]:
        name, length, head = tip["name"], tip["length"], tip["head"]
        events = Event.objects.filter(chain=name)
        if not length or events.filter(seq=length, hash=head).exists():
            continue
        if not events.filter(action=Action.AUDIT_LOST, details__head=head).exists():
            signed = signatures.sign(LOST_HEAD, {"chain": name, "length": length, "head": head})
            halves = [signed["signature"][:64], signed["signature"][64:]]  # The log takes no longer values.
            proof = {"public_key": signed["public_key"], "signature": halves}
            chains.append_event(name, access.actor, Action.AUDIT_LOST, length=length, head=head, **proof)
            lost += 1
    return lost


def _parse_event(line: str) -> Event:
    fields = json.loads(line)
    fields["version"] = fields.pop("v")
    fields["chain_id"] = fields.pop("chain")
    fields["at"] = datetime.fromisoformat(fields["at"])
    return Event(**fields)


def _advance_chain(tip: Chain, events: Iterable[Event]) -> Iterator[Event]:
    for event in events:
        if (event.seq, event.prev) == (tip.length + 1, tip.head):
            tip.length = event.seq
            tip.head = event.hash
            yield event
