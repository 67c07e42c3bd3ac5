"""How traces are found for a person, erased, and dropped when their days are up."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from memadmin.backends.contract import Scope
from memadmin.backends.querysets import in_scopes
from memadmin.core.db.chunks import chunks
from memadmin.core.secrets import keyed_hash
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.terms import BLANK
from memadmin.memories.traces import participants
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.memories.traces.queries import Served
from memadmin.people.data_registry import Rewrite, Subject
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant


def any_app(project_id: int, user_id: str) -> str:
    """The ref of an id that was asked about before it was anyone's, by a key that did not say in which app."""
    return keyed_hash("id", project_id, user_id)


def with_refs(refs: Iterable[str]) -> Q:
    return Q(pk__in=TraceRef.objects.filter(ref__in=refs).values("trace"))


def person_refs(people: Iterable[Person]) -> list[str]:
    return [ref for person in people for ref in (person.digest, any_app(person.project_id, person.user_id))]


def refs_of(handles: Sequence[str]) -> set[str]:
    """Return where the traces that served these memories are, with all others about their people, under any id."""
    digests = set(Revision.objects.filter(handle__in=handles).exclude(person="").values_list("person", flat=True))
    return {*handles, *digests, *person_refs(families(digests))}


def families(digests: Iterable[str]) -> list[Person]:
    """Return these people under each of their ids."""
    mains = Person.objects.filter(digest__in=digests).values(main=Coalesce("alias_of", "pk"))
    return list(Person.objects.filter(Q(pk__in=mains) | Q(alias_of__in=mains)))


def family_digests(digest: str) -> list[str]:
    """Return a digest, whether or not its person is listed, with those of the person's other ids."""
    return [digest, *(person.digest for person in families([digest]))]


def of_people_in(scopes: Sequence[Scope]) -> QuerySet[Trace]:
    return Trace.objects.filter(with_refs(Person.objects.filter(in_scopes(scopes)).values_list("digest", flat=True)))


def about(who: Subject) -> QuerySet[Trace]:
    found = Trace.objects.filter(with_refs(person_refs(who.people)))
    return found | of_people_in(who.scopes) | Trace.objects.filter(in_scopes(who.scopes)) if who.scopes else found


def delete(traces: QuerySet[Trace]) -> None:
    for chunk in chunks(list(traces.values_list("pk", flat=True))):
        Trace.objects.filter(pk__in=chunk).only("pk").delete()


def erase(who: Subject) -> None:
    """Delete these people's own traces, and take them out of the traces that are someone else's."""
    if who.scopes:
        delete(Trace.objects.filter(in_scopes(who.scopes)))
    digests, refs = participants.digests_of(who), set(person_refs(who.people))
    for chunk in chunks(list(about(who).values_list("pk", flat=True))):
        traces = list(Trace.objects.filter(pk__in=chunk))
        held, emptied = participants.held(traces), []
        for trace in traces:
            gone = (digests & set(trace.people)) | _people_in(trace, who.scopes)
            gone -= held.difference(who.digests)  # An id with no app may have meant a namesake who is held.
            if participants.take_out(trace, gone, held):
                trace.save(update_fields=["people", "askers", "owners", "served", "question"])
                trace.refs.filter(ref__in=gone | refs).delete()
            else:
                emptied.append(trace.pk)
        delete(Trace.objects.filter(pk__in=emptied))


def purge(handles: Sequence[str]) -> None:
    """Take memories out of the traces that served them. A query that was saved as one of them goes too."""
    gone, refs = set(handles), refs_of(handles)
    texts = set(Trashed.objects.filter(handle__in=gone).values_list("snapshot__memory", flat=True))
    for trace in _with_any(refs):
        served = [["", score, None] if key in gone else [key, score, seen] for key, score, seen in trace.served]
        saved = trace.question["query"] in texts and _may_be_saved(trace, refs)
        _save(trace, served, trace.question | ({"query": BLANK} if saved else {}))
    TraceRef.objects.filter(ref__in=gone).delete()


def drop_checksums(handle: str, rewrite: Rewrite) -> None:
    """Forget what a redacted memory's text added up to, which would confirm a guess at the terms."""
    for trace in _with_any(refs_of([handle])):
        _save(trace, without_checksum(trace.served, handle), trace.question)


def without_checksum(served: Iterable[Any], handle: str) -> list[Any]:
    return [[key, score, None if key == handle else seen] for key, score, seen in served]


def hand_over(former: str, handle: str) -> None:
    for trace in _with_any(refs_of([former, handle])):
        served = (Served(*hit) for hit in trace.served)
        _save(trace, [[handle if hit.handle == former else hit.handle, *hit[1:]] for hit in served], trace.question)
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
    traces = list(Trace.objects.filter(pk__in=pks).only("project", "people", "question"))
    held = participants.held(traces)
    free = [trace.pk for trace in traces if held.isdisjoint(trace.people)]
    delete(Trace.objects.filter(pk__in=free))
    return len(free)


def _people_in(trace: Trace, scopes: Sequence[Scope]) -> set[str]:
    people = trace.people.items()
    return {digest for digest, app_id in people if any(scope.holds(trace.project_id, app_id) for scope in scopes)}


def _may_be_saved(trace: Trace, refs: set[str]) -> bool:
    """Say whether a query with a memory's text may be blanked: the same words from someone else are their own."""
    is_nobodys = not any(digest in refs for digest in trace.people)
    from_its_person = not trace.askers or not refs.isdisjoint(trace.askers)
    return (is_nobodys or from_its_person) and not participants.is_text_held(trace, participants.held([trace]))


def _with_any(refs: set[str]) -> Iterator[Trace]:
    pks = {pk for some in chunks(refs) for pk in TraceRef.objects.filter(ref__in=some).values_list("trace", flat=True)}
    for some in chunks(pks):
        yield from Trace.objects.filter(pk__in=some).only("project", "people", "askers", "served", "question")


def _save(trace: Trace, served: list[Any], question: dict[str, Any]) -> None:
    if (served, question) != (trace.served, trace.question):
        Trace.objects.filter(pk=trace.pk).update(served=served, question=question)
