"""Writes the events that the page shows as a spreadsheet."""

import json
from array import array
from collections.abc import Iterator

from django.db.models import QuerySet

from memadmin.audit.actors import names_of
from memadmin.audit.log import Log, Wanted, matching
from memadmin.core import spreadsheets
from memadmin.core.access import Access
from memadmin.core.db.chunks import chunks
from memadmin.core.times import to_iso
from memadmin.tenants import security_events
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

COLUMNS = (
    "at",
    "tenant",
    "actor",
    "actor_name",
    "action",
    "outcome",
    "people",
    "memories",
    "details",
    "chain",
    "seq",
    "hash",
)


def export(access: Access, wanted: Wanted) -> Iterator[str]:
    """Newest first. People stay hashes, whoever asks, so the file is as safe to pass on as the log."""
    log = Log(access)
    found = matching(log, wanted)
    security_events.record(access, Action.AUDIT_EXPORTED, Event.Outcome.DONE, format="csv")
    return spreadsheets.write(COLUMNS, _rows(log, found))


def _rows(log: Log, found: QuerySet[Event]) -> Iterator[list[object]]:
    # Sorted once, at eight bytes an event. A query for each chunk would sort all that match again.
    pks = array("q", found.order_by("-pk").values_list("pk", flat=True).iterator())
    for some in chunks(pks):
        chunk = list(Event.objects.filter(pk__in=some).order_by("-pk"))
        names = names_of(event.actor for event in chunk)
        for event in chunk:
            yield [
                *(to_iso(event.at), log.path_of(event.chain_id), event.actor, names[event.actor]),
                *(event.action, event.outcome, " ".join(event.people), " ".join(event.memories)),
                *(json.dumps(event.details) if event.details else "", event.chain_id, event.seq, event.hash),
            ]
