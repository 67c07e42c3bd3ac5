"""Looks for terms in all that a tenant holds. No index finds every spelling, so it reads everything, cheaply."""

from collections.abc import Iterator
from contextlib import suppress

from django.db.models import Q

from memadmin.agents.extraction.models import SourceMessage
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes, scan_columns
from memadmin.backends.serialization import ATTRIBUTES, to_row
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import NotFound
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Terms
from memadmin.memories.write import trash
from memadmin.memories.write.loose_text import WRITTEN, written
from memadmin.people import directory


def mentioning(stores: Stores, wanted: Terms, theirs: set[str]) -> Iterator[tuple[Memory, bool, bool]]:
    """Each memory of others' that holds a term, whether it is in the trash, and whether the term is in its past."""
    for memory in stores.scan([ATTRIBUTES[name] for name in WRITTEN], wanted):
        if directory.digest_of(memory) not in theirs and wanted.occur_in(written(to_row(memory))):
            yield memory, False, False
    for keys in chunks(scan_columns(trash.in_trash(stores).exclude(person__in=theirs), "handle", ["snapshot"], wanted)):
        for row in trash.in_trash(stores).filter(handle__in=keys):
            if wanted.occur_in(written(row.snapshot)):
                yield row.memory, True, False
    for handle in sorted(_in_the_past(stores, wanted, theirs)):
        with suppress(NotFound):  # It was deleted straight at Mem0.
            memory, trashed = trash.live_or_trashed(stores, handle)
            yield memory, bool(trashed), True


def _in_the_past(stores: Stores, wanted: Terms, theirs: set[str]) -> set[str]:
    others = Q(in_scopes(stores.scopes), ~Q(person__in=theirs))
    changes = Revision.objects.filter(others).exclude(before={}, note="").values_list("handle", "before", "note")
    return {
        *(handle for handle, before, note in changes.iterator() if wanted.occur_in([written(before), note])),
        *scan_columns(Feedback.objects.filter(others), "handle", ["reason"], wanted),
        *filter(None, scan_columns(SourceMessage.objects.filter(others), "facts__handle", ["text"], wanted)),
    }
