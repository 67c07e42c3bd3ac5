"""Looks for terms in all that a tenant holds. No index finds every spelling, so it reads everything, cheaply."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from memadmin.agents.extraction.models import SourceMessage
from memadmin.backends.contract import Backend
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.local.models import Row
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.rows import ATTRIBUTES, to_row
from memadmin.core.chunks import chunks
from memadmin.core.errors import NotFound
from memadmin.memories import trash
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.scrubbing import WRITTEN, written
from memadmin.memories.stores import Stores
from memadmin.memories.terms import Terms
from memadmin.people import directory


def mentioning(stores: Stores, wanted: Terms, theirs: set[str]) -> Iterator[tuple[Memory, bool, bool]]:
    """Each memory of others' that holds a term, whether it is in the trash, and whether the term is in its past."""
    for memory in (memory for backend in stores.backends for memory in _candidates(backend, wanted)):
        if directory.digest_of(memory) not in theirs and wanted.occur_in(written(to_row(memory))):
            yield memory, False, False
    for keys in chunks(_holding(trash.in_trash(stores).exclude(person__in=theirs), "handle", ["snapshot"], wanted)):
        for row in trash.in_trash(stores).filter(handle__in=keys):
            if wanted.occur_in(written(row.snapshot)):
                yield row.memory, True, False
    for handle in sorted(_in_the_past(stores, wanted, theirs)):
        with suppress(NotFound):  # It was deleted straight at Mem0.
            memory, trashed = trash.live_or_trashed(stores, handle)
            yield memory, bool(trashed), True


def _candidates(backend: Backend, wanted: Terms) -> Iterator[Memory]:
    if backend.capabilities.remote:
        return chain.from_iterable(backend.walk(EVERYTHING, with_states=False))
    keys = _holding(Row.objects.filter(in_scopes(backend.scopes)), "key", [ATTRIBUTES[n] for n in WRITTEN], wanted)
    return chain.from_iterable(map(backend.get, chunks(keys)))


def _in_the_past(stores: Stores, wanted: Terms, theirs: set[str]) -> set[str]:
    others = Q(in_scopes(stores.scopes), ~Q(person__in=theirs))
    changes = Revision.objects.filter(others).exclude(before={}, note="").values_list("handle", "before", "note")
    return {
        *(handle for handle, before, note in changes.iterator() if wanted.occur_in([written(before), note])),
        *_holding(Feedback.objects.filter(others), "handle", ["reason"], wanted),
        *filter(None, _holding(SourceMessage.objects.filter(others), "facts__handle", ["text"], wanted)),
    }


def _holding(rows: QuerySet, key: str, columns: Sequence[str], wanted: Terms) -> Iterator[str]:
    """The keys of the rows with a term in these columns. Making a model of each row would take ten times as long."""
    is_json = [rows.model._meta.get_field(name).get_internal_type() == "JSONField" for name in columns]
    for found, *texts in rows.values_list(key, *(Cast(name, TextField()) for name in columns)).iterator():
        flat = " ".join(filter(None, texts))
        if "\\" in flat or wanted.may_be_in(flat):  # In JSON, an escape may stand for any letter.
            values = [json.loads(text) if text and parse else text for text, parse in zip(texts, is_json, strict=True)]
            if wanted.occur_in(values):
                yield found
