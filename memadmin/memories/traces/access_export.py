"""Words a trace for a person's access export: what they asked, and that they were served."""

from functools import partial
from typing import Any

from memadmin.core.times import to_iso
from memadmin.memories.read import scopes
from memadmin.memories.traces import participants
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question, ServedHit, format_filter
from memadmin.people.data_registry import DataSubject, RowExporter
from memadmin.people.models import Person, fold_text, person_digest

NOT_ASKED = "The question is left out, because it is not known to be yours."
SHARED = "The question is left out, because it is about other people too."


def build_exporter(subject: DataSubject) -> RowExporter:
    ids = {person.user_id for person in subject.people}
    namesakes = Person.objects.filter(folded_id__in=map(fold_text, ids), user_id__in=ids).exclude(
        digest__in=subject.digests
    )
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
