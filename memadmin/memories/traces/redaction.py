"""Takes terms out of traces, and says which traces a redaction reaches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from memadmin.backends.contract import Scope
from memadmin.backends.querysets import in_scopes
from memadmin.core.db.chunks import chunks
from memadmin.memories.terms import TermFinder
from memadmin.memories.traces import erasure
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question, list_free_text
from memadmin.people.data_registry import Rewrite


@dataclass(frozen=True)
class PersonTraces:
    """The traces that may have what one person said: those that they are in, and those whose asker is not known.

    A search by a run or by an agent alone names nobody, and what it asks is still somebody's words.
    """

    project_id: int
    app_id: str
    refs: frozenset[str]

    def rows(self) -> QuerySet[Trace]:
        unclaimed = Q(project=self.project_id, app_id__in={self.app_id, ""}, askers=[])
        return Trace.objects.filter(erasure.match_refs(self.refs) | unclaimed)

    def includes(self, trace: Trace, refs: set[str]) -> bool:
        nearby = trace.project_id == self.project_id and trace.app_id in (self.app_id, "")
        return not self.refs.isdisjoint(refs) or (nearby and not trace.askers)


@dataclass(frozen=True)
class TenantTraces:
    """All of a tenant's traces."""

    scopes: Sequence[Scope]

    def rows(self) -> QuerySet[Trace]:
        # A project's key may ask about an app's people without naming the app.
        about_people = erasure.find_by_people_in([scope for scope in self.scopes if scope.apps is not None])
        return Trace.objects.filter(in_scopes(self.scopes) | Q(pk__in=about_people.values("pk")))

    def includes(self, trace: Trace, refs: set[str]) -> bool:
        apps = [trace.app_id] if trace.app_id else ["", *trace.people.values()]
        return any(scope.contains(trace.project_id, app_id) for scope in self.scopes for app_id in apps)


TraceSelection = PersonTraces | TenantTraces


def find_with_terms(rows: QuerySet[Trace], wanted: TermFinder) -> list[int]:
    """Return the keys of the traces that have a term in their question."""
    questions = rows.values_list("pk", "question").iterator()
    return [pk for pk, question in questions if wanted.occur_in(list_free_text(question))]


def fetch_in_chunks(pks: Iterable[int]) -> Iterator[list[Trace]]:
    for chunk in chunks(pks):
        yield list(Trace.objects.filter(pk__in=chunk))


def rewrite_question(trace: Trace, rewrite: Rewrite) -> None:
    trace.question = Question.load(trace.question).rewrite_text(rewrite).dump()
