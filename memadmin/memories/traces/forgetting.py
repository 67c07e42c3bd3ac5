"""How traces are found for a person, exported, redacted, and dropped when their days are up."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from memadmin.backends.local.sql import in_scopes
from memadmin.core.chunks import chunks
from memadmin.core.secrets import keyed_hash
from memadmin.core.times import to_iso
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.terms import BLANK
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.memories.traces.questions import Question, Served, in_words
from memadmin.people import holds
from memadmin.people.holdings import Rewrite, Subject
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant


def any_app(project_id: int, user_id: str) -> str:
    """The ref of an id that was asked about before it was anyone's, by a key that did not say in which app."""
    return keyed_hash("id", project_id, user_id)


def with_refs(refs: Iterable[str]) -> Q:
    return Q(pk__in=TraceRef.objects.filter(ref__in=refs).values("trace"))


def refs_of(handles: Sequence[str]) -> set[str]:
    """Where the traces that served these memories are, with all the others about their people."""
    people = Revision.objects.filter(handle__in=handles).exclude(person="").values_list("person", flat=True)
    return {*handles, *people}


def about(who: Subject) -> QuerySet[Trace]:
    theirs = with_refs([*who.digests, *(any_app(each.project_id, each.user_id) for each in who.people)])
    if not who.scopes:
        return Trace.objects.filter(theirs)
    within = with_refs(Person.objects.filter(in_scopes(who.scopes)).values_list("digest", flat=True))
    return Trace.objects.filter(theirs | within | in_scopes(who.scopes))


def exported(trace: Trace) -> dict[str, Any]:
    """A trace that is about others too may hold their words, so it gives only who asked, and when."""
    asked = {"at": to_iso(trace.at), "kind": trace.kind, "agent": trace.agent}
    if len(trace.people) > 1:
        mains = list(Person.objects.filter(digest__in=trace.people).values_list(Coalesce("alias_of", "pk")))
        if len(mains) < len(trace.people) or len(set(mains)) > 1:
            return asked | {"withheld": "It is about other people too."}
    question = Question.load(trace.question)
    served = [{"memory_key": handle, "score": score} for handle, score, _ in trace.served if handle]
    return asked | {"query": question.query, "scope": in_words(question.where), "served": served}


def erase(traces: QuerySet[Trace]) -> None:
    for some in chunks(list(traces.values_list("pk", flat=True))):
        Trace.objects.filter(pk__in=some).only("pk").delete()


def purge(handles: Sequence[str]) -> None:
    """Take memories out of the traces that served them. A query that was saved as one of them goes too."""
    gone = set(handles)
    texts = set(Trashed.objects.filter(handle__in=gone).values_list("snapshot__memory", flat=True))
    for trace in _each(refs_of(handles)):
        served = [["", score, None] if each in gone else [each, score, seen] for each, score, seen in trace.served]
        _save(trace, served, trace.question | ({"query": BLANK} if trace.question["query"] in texts else {}))
    TraceRef.objects.filter(ref__in=gone).delete()


def redact(handle: str, rewrite: Rewrite) -> None:
    """In all its person's traces: what was said to an agent is a query first, and only then a memory."""
    for trace in _each(refs_of([handle])):
        after = Trace(served=trace.served, question=trace.question)
        rewrite_one(after, handle, rewrite)
        _save(trace, after.served, after.question)


def rewrite_one(trace: Trace, handle: str, rewrite: Rewrite) -> None:
    trace.question = Question.load(trace.question).rewritten(rewrite).dump()
    trace.served = [[each, score, None if each == handle else seen] for each, score, seen in trace.served]


def hand_over(former: str, handle: str) -> None:
    for trace in _each(refs_of([former, handle])):
        served = (Served(*each) for each in trace.served)
        _save(trace, [[handle if each.handle == former else each.handle, *each[1:]] for each in served], trace.question)
    TraceRef.objects.filter(ref=former).update(ref=handle)


def prune() -> int:
    """Drop the traces that are past their tenant's days, unless a legal hold stands on someone in them."""
    homes = list(Tenant.objects.filter(parent__isnull=False, deleted_at=None))
    dropped, now = 0, timezone.now()
    for home in homes:
        due = Trace.objects.filter(in_scopes([home.scope]), at__lte=now - timedelta(days=home.days_of_traces))
        due = due.exclude(app_id__in=[each.slug for each in homes if each.parent_id == home.pk])
        for some in chunks(list(due.values_list("pk", flat=True))):
            with transaction.atomic():
                dropped += _drop_unheld(some)
    return dropped


def _drop_unheld(pks: Sequence[int]) -> int:
    kept: set[int] = set()
    if standing := list(holds.standing()):
        refs = list(TraceRef.objects.filter(trace__in=pks).values_list("trace", "ref"))
        held = {digest for some in chunks({ref for _, ref in refs}) for digest in holds.held(some)}
        held.update(digest for hold in standing for digest in hold.people)  # They may have nothing but traces.
        kept = {pk for pk, ref in refs if ref in held}
    erase(Trace.objects.filter(pk__in=set(pks) - kept))
    return len(pks) - len(kept)


def _each(refs: set[str]) -> Iterator[Trace]:
    pks = {pk for some in chunks(refs) for pk in TraceRef.objects.filter(ref__in=some).values_list("trace", flat=True)}
    for some in chunks(pks):
        yield from Trace.objects.filter(pk__in=some).only("served", "question")


def _save(trace: Trace, served: list[Any], question: dict[str, Any]) -> None:
    if (served, question) != (trace.served, trace.question):
        Trace.objects.filter(pk=trace.pk).update(served=served, question=question)
