"""How erasure and the access export treat this package's tables and files. See `people.data_registry`."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import Model, QuerySet

from memadmin.backends import local_tables
from memadmin.core.times import to_iso
from memadmin.memories.masking.models import Opening
from memadmin.memories.models import (
    Batch,
    Copy,
    Feedback,
    Forward,
    Lock,
    Pending,
    PeopleScan,
    Redaction,
    Revision,
    Trashed,
)
from memadmin.memories.traces import access_export, erasure
from memadmin.memories.traces.models import DailyRecall, Trace, TraceRef
from memadmin.memories.transfer import uploads
from memadmin.memories.transfer.models import Upload
from memadmin.memories.write.loose_text import rewrite_row
from memadmin.people.data_registry import Holding, Rewrite, Subject


def _by_handle(model: type[Model]) -> Callable[[Sequence[str]], object]:
    return lambda handles: model._default_manager.filter(handle__in=handles).delete()


def _rewriting(model: type[Model], *, rows: Sequence[str] = (), texts: Sequence[str] = ()) -> Callable[..., None]:
    """`rows` are the columns that hold a memory's fields, and `texts` those that hold free text."""

    def redact(handle: str, rewrite: Rewrite) -> None:
        found = list(model._default_manager.filter(handle=handle))
        for each in found:
            vars(each).update({name: rewrite_row(vars(each)[name], rewrite) for name in rows if vars(each)[name]})
            vars(each).update({name: rewrite(vars(each)[name]) for name in texts})
        model._default_manager.bulk_update(found, [*rows, *texts])

    return redact


def _revision(row: Revision) -> dict[str, Any]:
    made = {"memory_key": row.handle, "at": to_iso(row.at), "action": row.action, "by": row.actor}
    return made | {"before": row.before, "after": row.after, "reason": row.reason, "note": row.note}


def _trashed(row: Trashed) -> dict[str, Any]:
    return {"memory_key": row.handle, "deleted_at": to_iso(row.at), **row.snapshot}


def _feedback(row: Feedback) -> dict[str, Any]:
    return {"memory_key": row.handle, "at": to_iso(row.at), "rating": row.rating, "reason": row.reason}


def _lock(row: Lock) -> dict[str, Any]:
    return {"memory_key": row.handle, "at": to_iso(row.at), "by": row.actor}


def _pending(row: Pending) -> dict[str, Any]:
    sent = {"at": to_iso(row.at), "action": row.action, "by": row.actor, "state": row.state.lower()}
    return sent | {"memory": row.snapshot, "before": row.before, "reason": row.reason, "note": row.note}


def _purge_pending(handles: Sequence[str]) -> None:
    """A row that has ended holds no text, and stays for the agent's event that names it."""
    rows = Pending.objects.filter(handle__in=handles)
    rows.filter(state=Pending.State.PENDING).delete()
    rows.update(notice_at=None)


def _forwards(who: Subject) -> QuerySet[Forward]:
    return Forward.objects.filter(handle__in=who.rows(Revision).values("handle"))


HOLDINGS = [
    Holding(  # First, because it finds a memory's person through the revisions.
        "Traces of what agents asked",
        (Trace, TraceRef),
        erasure.about,
        None,
        export_part=access_export.exporter,
        erase_part=erasure.erase,
        purge=erasure.purge,
        redact=erasure.drop_checksums,
    ),
    Holding(
        "Memories in the trash",
        (Trashed,),
        lambda who: who.rows(Trashed),
        _trashed,
        purge=_by_handle(Trashed),
        redact=_rewriting(Trashed, rows=["snapshot"]),
    ),
    Holding("Former ids of memories", (Forward,), _forwards, None, purge=_by_handle(Forward)),
    Holding(
        "Revisions and notes",
        (Revision,),
        lambda who: who.rows(Revision),
        _revision,
        purge=_by_handle(Revision),
        redact=_rewriting(Revision, rows=["before", "after"], texts=["note"]),
    ),
    Holding(
        "Feedback",
        (Feedback,),
        lambda who: who.rows(Feedback),
        _feedback,
        purge=_by_handle(Feedback),
        redact=_rewriting(Feedback, texts=["reason"]),
    ),
    Holding("Locks", (Lock,), lambda who: who.rows(Lock), _lock, purge=_by_handle(Lock)),
    Holding(
        "Changes pending at Mem0",
        (Pending,),
        lambda who: who.rows(Pending),
        _pending,
        purge=_purge_pending,
        redact=_rewriting(Pending, rows=["snapshot", "before", "after"], texts=["note"]),
    ),
    Holding("Uploaded files", (Upload, "uploads"), uploads.naming, None, erase=uploads.withdraw),
]
OTHERWISE = {
    "It counts each agent's questions by day, and names nobody.": (DailyRecall,),
    "The memories themselves, with their vectors and indexes, are erased through their backend.": local_tables.MODELS,
    "They hold only private keys, counts, codes and keyed hashes.": (Batch, Copy, Opening, PeopleScan, Redaction),
}
