"""Looks for terms in all of a tenant's data. No index finds every spelling, so it reads everything, cheaply."""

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
from memadmin.memories.write.loose_text import FREE_TEXT_FIELDS, list_free_text
from memadmin.people import directory


def scan_for_terms(stores: Stores, terms: Terms, own_digests: set[str]) -> Iterator[tuple[Memory, bool, bool]]:
    """Yield others' memories that contain a term, each with whether it is trashed and whether the match is old."""
    for memory in stores.scan([ATTRIBUTES[name] for name in FREE_TEXT_FIELDS], terms):
        if directory.get_subject_digest(memory) not in own_digests and terms.occur_in(list_free_text(to_row(memory))):
            yield memory, False, False
    trashed_handles = scan_columns(
        trash.list_trashed(stores).exclude(person__in=own_digests), "handle", ["snapshot"], terms
    )
    for keys in chunks(trashed_handles):
        for row in trash.list_trashed(stores).filter(handle__in=keys):
            if terms.occur_in(list_free_text(row.snapshot)):
                yield row.memory, True, False
    for handle in sorted(_scan_history(stores, terms, own_digests)):
        with suppress(NotFound):  # It was deleted straight at Mem0.
            memory, trashed = trash.get_live_or_trashed(stores, handle)
            yield memory, bool(trashed), True


def _scan_history(stores: Stores, terms: Terms, own_digests: set[str]) -> set[str]:
    others = Q(in_scopes(stores.scopes), ~Q(person__in=own_digests))
    changes = Revision.objects.filter(others).exclude(before={}, note="").values_list("handle", "before", "note")
    return {
        *(handle for handle, before, note in changes.iterator() if terms.occur_in([list_free_text(before), note])),
        *scan_columns(Feedback.objects.filter(others), "handle", ["reason"], terms),
        *filter(None, scan_columns(SourceMessage.objects.filter(others), "facts__handle", ["text"], terms)),
    }
