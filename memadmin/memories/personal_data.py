"""Tells erasure and the access export how to treat this package's tables and files. See `people.data_registry`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet

from memadmin.backends import local_tables
from memadmin.core.times import to_iso
from memadmin.memories import models
from memadmin.memories.masking.models import Unmasking
from memadmin.memories.read import scopes
from memadmin.memories.traces import erasure, participants
from memadmin.memories.traces.models import DailyRecall, Trace, TraceRef
from memadmin.memories.traces.queries import Question, ServedHit, format_filter
from memadmin.memories.transfer import uploads
from memadmin.memories.transfer.models import Upload
from memadmin.memories.write import supersessions
from memadmin.memories.write.loose_text import rewrite_columns
from memadmin.people.data_registry import DataSource, DataSubject, Rewrite, RowExporter
from memadmin.people.models import Person, fold_text, person_digest

NOT_ASKED = "The question is left out, because it is not known to be yours."
SHARED = "The question is left out, because it is about other people too."


def _build_source(label: str, model: type[Model], export: RowExporter, *text_columns: str) -> DataSource:
    """Return the data source of an `AboutMemory` model. A redaction rewrites its `text_columns`."""
    manager = model._default_manager

    def redact(handle: str, rewrite: Rewrite) -> None:
        rows = list(manager.filter(handle=handle))
        for row in rows:
            rewrite_columns(row, text_columns, rewrite)
        manager.bulk_update(rows, text_columns)

    source = DataSource(label, (model,), lambda subject: subject.rows(model), export, purge=partial(_purge_rows, model))
    return replace(source, redact=redact) if text_columns else source


def _purge_rows(model: type[Model], handles: Sequence[str]) -> None:
    model._default_manager.filter(handle__in=handles).delete()


def _build_trace_exporter(subject: DataSubject) -> RowExporter:
    """Return what words a trace for a person's access export: what they asked, and that they were served."""
    ids = {person.user_id for person in subject.people}
    same_ids = Person.objects.filter(folded_id__in=map(fold_text, ids), user_id__in=ids)
    namesakes = same_ids.exclude(digest__in=subject.digests)
    # An id that was asked about with no app may have meant any of those who have it now.
    in_doubt = {person_digest(person.project_id, "", person.user_id) for person in namesakes} - set(subject.digests)
    return partial(_export_trace, participants.find_digests(subject) - in_doubt, ids)


def _export_trace(digests: set[str], ids: set[str], trace: Trace) -> dict[str, Any]:
    row: dict[str, Any] = {"at": to_iso(trace.at), "kind": trace.kind, "agent": trace.agent}
    question = Question.load(trace.question)
    named_ids = participants.find_named_ids(question.where)
    only_them = ids.issuperset(named_ids) and not scopes.asks_for_everyone(question.where)
    if digests.isdisjoint(trace.askers):
        row["withheld"] = NOT_ASKED
    elif digests.issuperset(trace.askers) and only_them:
        row |= {"query": question.query, "scope": format_filter(question.where)}
    else:
        row["withheld"] = SHARED
    positions = sorted(position for digest in digests for position in trace.owners.get(digest, []))
    hits = (ServedHit(*trace.served[position]) for position in positions)
    # A score says how close their memory is to the question, so it goes only with the question.
    scored = "query" in row
    row["served"] = [{"memory_key": hit.handle, "score": hit.score if scored else None} for hit in hits if hit.handle]
    return row


def _export_revision(row: models.Revision) -> dict[str, Any]:
    header = {"memory_key": row.handle, "at": to_iso(row.at), "action": row.action, "by": row.actor}
    return header | {"before": row.before, "after": row.after, "reason": row.reason, "note": row.note}


def _export_trashed(row: models.Trashed) -> dict[str, Any]:
    return {"memory_key": row.handle, "deleted_at": to_iso(row.at), **row.snapshot}


def _export_feedback(row: models.Feedback) -> dict[str, Any]:
    return {"memory_key": row.handle, "at": to_iso(row.at), "rating": row.rating, "reason": row.reason}


def _export_lock(row: models.Lock) -> dict[str, Any]:
    return {"memory_key": row.handle, "at": to_iso(row.at), "by": row.actor}


def _export_supersession(row: models.Supersession) -> dict[str, Any]:
    return {"memory_key": row.handle, "at": to_iso(row.at), "by": row.actor, "replaced_by": row.replacement}


def _export_pending(row: models.PendingChange) -> dict[str, Any]:
    sent = {"at": to_iso(row.at), "action": row.action, "by": row.actor, "state": row.state.lower()}
    return sent | {"memory": row.snapshot, "before": row.before, "reason": row.reason, "note": row.note}


def _purge_pending(handles: Sequence[str]) -> None:
    """Delete the open rows. One that has ended has no text, and stays for the agent's event that names it."""
    rows = models.PendingChange.objects.filter(handle__in=handles)
    rows.filter(state=models.PendingChange.State.PENDING).delete()
    rows.update(notice_at=None)


def _find_redirects(subject: DataSubject) -> QuerySet[models.HandleRedirect]:
    return models.HandleRedirect.objects.filter(handle__in=subject.rows(models.Revision).values("handle"))


_purge_redirects = partial(_purge_rows, models.HandleRedirect)
_PENDING_COLUMNS = ("snapshot", "before", "after", "note")
_PENDING_SOURCE = _build_source("Changes pending at Mem0", models.PendingChange, _export_pending, *_PENDING_COLUMNS)
_SUPERSESSIONS = _build_source("Superseded memories", models.Supersession, _export_supersession)

DATA_SOURCES = [
    DataSource(  # This comes first, because it finds a memory's person through the revisions.
        "Traces of what agents asked",
        (Trace, TraceRef),
        erasure.find_traces,
        None,
        export_part=_build_trace_exporter,
        erase_part=erasure.erase_people,
        purge=erasure.purge_memories,
        redact=erasure.drop_checksums,
    ),
    _build_source("Memories in the trash", models.Trashed, _export_trashed, "snapshot"),
    DataSource("Former ids of memories", (models.HandleRedirect,), _find_redirects, None, purge=_purge_redirects),
    _build_source("Revisions and notes", models.Revision, _export_revision, "before", "after", "note"),
    _build_source("Feedback", models.Feedback, _export_feedback, "reason"),
    _build_source("Locks", models.Lock, _export_lock),
    replace(_SUPERSESSIONS, purge=supersessions.purge_decisions, unlink=supersessions.separate_people),
    replace(_PENDING_SOURCE, purge=_purge_pending),
    DataSource(
        "Uploaded files", (Upload, "uploads"), uploads.find_mentioning, None, erase=uploads.withdraw, reads_files=True
    ),
]
_WITHOUT_TEXT = (models.Batch, models.Copy, Unmasking, models.PeopleScan, models.Redaction)
EXEMPT_STORES = {
    "It counts each agent's questions by day, and names nobody.": (DailyRecall,),
    "The memories themselves, with their vectors and indexes, are erased through their backend.": local_tables.MODELS,
    "It holds the operator's choice of models.": (local_tables.SETTINGS_MODEL,),
    "They hold only private keys, counts, codes and keyed hashes.": _WITHOUT_TEXT,
}
