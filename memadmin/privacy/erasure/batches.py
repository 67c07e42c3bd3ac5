"""Erases the bulk of a subject's related data in short transactions, so that the one that ends a round is short too."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.db.models import Q

from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.memories.traces.models import Trace
from memadmin.memories.write import trash
from memadmin.people import data_registry, legal_holds
from memadmin.people.data_registry import DataSource, DataSubject
from memadmin.privacy.erasure import hold_waits, related_data
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.erasure.related_data import SparedData


class BatchEraser:
    """Each method yields after each transaction, and is safe to repeat."""

    def __init__(self, erasure: Erasure, subject: DataSubject, collect_spared: Callable[[], SparedData]) -> None:
        self._erasure = erasure
        self._subject = subject
        self._collect_spared = collect_spared
        self._lock_paths = hold_waits.list_lock_paths(erasure)
        self._harmless_holds: set[int] = set()

    def erase_traces(self) -> Iterator[None]:
        """Erase the traces. Removing a memory reads all the traces of its person, so this comes first."""
        where = Q()
        if self._erasure.rounds:  # They may have come back since the first round.
            where = Q(at__lt=self._erasure.created_at)
        else:
            related_data.note_shared_data(self._erasure, self._subject)
        for source in data_registry.list_data_sources():
            if Trace in source.stores:
                yield from self._erase_source(source, where)

    def erase_sources(self) -> Iterator[None]:
        """Erase what may be plentiful or slow to find. A person's own rows and requests wait for the round's end."""
        related_data.note_shared_data(self._erasure, self._subject)
        spared = self._collect_spared()
        if spared.handles:  # A row that pairs an old memory with a new one must go with the old.
            yield from self._run_in_batches(related_data.list_old_handles(self._subject, spared), _purge_unspared)
        for source in data_registry.list_data_sources():
            if source.purge or source.reads_files or self._erasure.everyone:
                yield from self._erase_source(source)

    def _erase_source(self, source: DataSource, *where: Q) -> Iterator[None]:
        found = related_data.exclude_spared(source.find(self._subject).filter(*where), self._collect_spared())
        keys = list(found.values_list("pk", flat=True))
        related_data.save_count(self._erasure, source, len(keys))

        def erase(batch: list[Any], spared: SparedData) -> None:
            rows = found.model._default_manager.filter(pk__in=batch)
            source.erase_rows(self._subject, related_data.exclude_spared(rows, spared))

        yield from self._run_in_batches(keys, erase)

    def _run_in_batches(self, keys: Iterable[Any], erase: Callable[[list[Any], SparedData], None]) -> Iterator[None]:
        for batch in chunks(keys, limits.WRITE_CHUNK):
            self._require_no_hold()  # It is slow only the first time, so that is spent outside the transaction.
            with locked(*self._lock_paths):
                self._require_no_hold()
                erase(batch, self._collect_spared())
            yield

    def _require_no_hold(self) -> None:
        """Refuse if a hold covers the subject. That reads all of a tenant's people, so each hold is judged once."""
        holds = set(legal_holds.select_active_holds().values_list("pk", flat=True))
        if holds - self._harmless_holds:
            related_data.require_no_hold(self._subject)
            self._harmless_holds = holds


def _purge_unspared(handles: list[str], spared: SparedData) -> None:
    trash.purge_related_data(list(set(handles) - spared.handles))
