"""Gives a SIEM each event of a tenant's chains exactly once, in the order in which they were written."""

import re
import time
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.db.models import Max, OuterRef, Q, Subquery

from memadmin.audit.log import AuditLog, get_actor_names
from memadmin.core.access import Access
from memadmin.core.db.sql import fetch_rows
from memadmin.core.errors import Invalid
from memadmin.core.times import EPOCH, MICROSECOND
from memadmin.tenants import security_events
from memadmin.trail.actions import Action
from memadmin.trail.models import Chain, Event
from memadmin.trail.sources import find_sources

START = "0"
_FEED = "feed"
_CURSOR = re.compile(r"([a-z]+(?::\d{1,18})?\.\d{1,18})\.(\d{1,17})", re.ASCII)  # An event's address, and its time.
_WAIT_SECONDS = 2
_WRITERS_SQL = """SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'trail_event'::regclass AND mode = 'RowExclusiveLock' AND granted AND pid <> pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


@dataclass(frozen=True)
class FeedPage:
    events: list[dict[str, Any]]
    next: str  # With no events, it is the cursor that was given.


def read_feed(access: Access, *, after: str, limit: int) -> FeedPage:
    log = AuditLog(access)
    is_later = _match_later(log, after)
    last_pk = _find_settled_end(log)
    events = list(log.events.filter(is_later, pk__lte=last_pk).order_by("pk")[:limit])
    # Reading the feed is an event too. If reading that one were another, the feed would never run dry.
    if any(event.details.get("format") != _FEED for event in events):
        security_events.record_event(access, Action.AUDIT_EXPORTED, format=_FEED, count=len(events))
    return FeedPage(_describe(log, events), _make_cursor(events[-1]) if events else after or START)


def _match_later(log: AuditLog, cursor: str) -> Q:
    if cursor in ("", START):
        return Q()
    parts = _CURSOR.fullmatch(cursor)
    if not parts:
        raise Invalid(f"`after` is not a cursor that the feed gave. To start at the beginning, give {START}.")
    last = log.find_event(parts[1])
    if last and _make_cursor(last) == cursor:
        return Q(pk__gt=last.pk)
    return Q(at__gt=EPOCH + int(parts[2]) * MICROSECOND)  # A restore has lost that event.


def _find_settled_end(log: AuditLog) -> int:
    """Return the key of the reader's last event, once no event with a lower key can still be committed."""
    head = Event.objects.filter(chain=OuterRef("name"), seq=OuterRef("length")).values("pk")
    last_pk = Chain.objects.filter(log.match_chains("name")).aggregate(pk=Max(Subquery(head)))["pk"] or 0
    if connection.vendor == "postgresql":  # It gives out keys before the commit. SQLite has one writer.
        deadline = time.monotonic() + _WAIT_SECONDS
        writers = set(fetch_rows(_WRITERS_SQL, []))
        while writers:
            if time.monotonic() > deadline:
                return 0
            time.sleep(0.01)
            writers &= set(fetch_rows(_WRITERS_SQL, []))
    return last_pk


def _describe(log: AuditLog, events: list[Event]) -> list[dict[str, Any]]:
    names = get_actor_names(event.actor for event in events)
    tenants = log.find_tenants({event.chain_id for event in events})
    sources = find_sources(events)
    described = []
    for event in events:
        tenant = tenants[event.chain_id]
        source = sources.get(event.pk)
        beside = {
            "hash": event.hash,
            "actor_name": names[event.actor],
            "tenant": tenant and tenant.path,
            "tenant_name": tenant and tenant.name,
            "request_id": source and source.request_id,
            "source_address": (source and source.address) or None,
            "cursor": _make_cursor(event),
        }
        described.append(event.body() | beside)
    return described


def _make_cursor(event: Event) -> str:
    """Return the event's cursor. It has no key in it, which would show how busy other tenants are."""
    return f"{event.chain_id}.{event.seq}.{(event.at - EPOCH) // MICROSECOND}"
