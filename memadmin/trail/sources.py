"""Keeps, beside the signed events and for a limited time, which request and address each came from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.sql import insert_later
from memadmin.core.logs import request_id
from memadmin.trail.models import Event, EventSource

_WITH_SOURCE = ("staff:", "token:", "stranger")  # An address that a remembered person has used is never kept.
_address: ContextVar[str | None] = ContextVar("address", default=None)


@contextmanager
def coming_from(address: str) -> Iterator[None]:
    """Give the events of a block this address, and the current request's id."""
    token = _address.set(address)
    try:
        yield
    finally:
        _address.reset(token)


def store_sources(events: Sequence[Event]) -> None:
    address = _address.get()
    if address is not None and settings.SOURCE_DAYS:
        source = {"request_id": request_id.get(), "address": address[:64]}
        own = (event for event in events if event.actor.startswith(_WITH_SOURCE))
        insert_later(EventSource(chain=event.chain_id, seq=event.seq, at=event.at, **source) for event in own)


def find_sources(events: Sequence[Event]) -> dict[int, EventSource]:
    """Return the sources that these events still have, by each event's key."""
    keys = {(event.chain_id, event.seq): event.pk for event in events if event.actor.startswith(_WITH_SOURCE)}
    oldest = _get_oldest_kept()
    rows = EventSource.objects.filter(at__in={event.at for event in events if event.at >= oldest}) if keys else []
    return {keys[row.chain, row.seq]: row for row in rows if (row.chain, row.seq) in keys}


def prune_sources() -> None:
    delete_unlocked(EventSource.objects.filter(at__lt=_get_oldest_kept()))


def _get_oldest_kept() -> datetime:
    return timezone.now() - timedelta(days=settings.SOURCE_DAYS)
