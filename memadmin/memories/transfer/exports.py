"""Exports memories as a stream. The trash is left out."""

from collections.abc import Iterator
from enum import StrEnum, auto
from itertools import chain, islice
from typing import Any

from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Problem
from memadmin.memories import audit_events
from memadmin.memories.read import replacements, search
from memadmin.memories.read.search import SearchQuery
from memadmin.memories.stores import Stores
from memadmin.memories.transfer import csv_files, json_files
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

# Neither JSON nor a memory, so whatever reads the file stops at it.
INCOMPLETE = "THIS EXPORT IS INCOMPLETE: it failed at this point. Export again.\n"

_ALL = SearchQuery()


class ExportFormat(StrEnum):
    JSONL = auto()
    CSV = auto()


def export_rows(access: Access, query: SearchQuery = _ALL) -> Iterator[dict[str, Any]]:
    """Yield the matching memories as rows.

    Each chunk is audited before it leaves, so an export that is cut short is still on record.
    """
    stores = Stores(access, Permission.EXPORT)
    empty = True
    try:
        for memories in search.walk_matches(stores, query):
            _require_same_owners(stores, memories)
            audit_events.record(stores, Action.MEMORY_EXPORTED, memories)
            empty = False
            yield from map(to_row, replacements.update_links(stores, memories))
    except Problem as problem:
        audit_events.record(stores, Action.MEMORY_EXPORTED, (), (), Event.Outcome.FAILED, code=problem.code)
        raise
    if empty:
        audit_events.record(stores, Action.MEMORY_EXPORTED)


def format_lines(rows: Iterator[dict[str, Any]], format: ExportFormat) -> Iterator[str]:
    """Return the file's lines. A failure to start is raised at once, while it can still be the whole answer."""
    first = list(islice(rows, 1))
    write = csv_files.write if format is ExportFormat.CSV else json_files.write_lines
    return _mark_failure(write(chain(first, rows)))


def _require_same_owners(stores: Stores, memories: list[Memory]) -> None:
    """Stop an export whose app has been deleted since it began, since a new app may have that id by now."""
    apps = {stores.get_tenant_of(memory) for memory in memories if memory.app_id}
    if Tenant.objects.filter(pk__in=[app.pk for app in apps], deleted_at__isnull=False).exists():
        raise Conflict("An app was deleted during the export. Export again.", code="closed")


def _mark_failure(lines: Iterator[str]) -> Iterator[str]:
    try:
        yield from lines
    except Exception:
        yield INCOMPLETE
        raise
