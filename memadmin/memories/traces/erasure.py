"""Finds a person's traces, erases them, and deletes the traces that are past their retention."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from memadmin.backends.contract import Scope
from memadmin.backends.querysets import in_scopes
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import LONG_WAIT, LockBusy, locked_if_free
from memadmin.core.secrets import keyed_hash
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.terms import REDACTED
from memadmin.memories.traces import participants
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.people import directory
from memadmin.people.data_registry import DataSubject, Rewrite
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.tenants.row_locks import lock_project_rows


def hash_appless_id(project_id: int, user_id: str) -> str:
    """Return the ref of an id that was asked about before it was anyone's, by a key that did not name an app."""
    return keyed_hash("id", project_id, user_id)


def match_refs(refs: Iterable[str]) -> Q:
    return Q(pk__in=TraceRef.objects.filter(ref__in=refs).values("trace"))


def list_person_refs(people: Iterable[Person]) -> list[str]:
    return [ref for person in people for ref in (person.digest, hash_appless_id(person.project_id, person.user_id))]


def find_memory_refs(handles: Sequence[str]) -> set[str]:
    """Return the refs that lead to the traces that served these memories, and to all others about their people."""
    digests = set(Revision.objects.filter(handle__in=handles).exclude(person="").values_list("person", flat=True))
    return {*handles, *digests, *list_person_refs(find_with_aliases(digests))}


def find_with_aliases(digests: Iterable[str]) -> list[Person]:
    """Return these people under each of their ids."""
    return list(directory.select_families(Person.objects.filter(digest__in=digests)))


def list_alias_digests(digest: str) -> list[str]:
    """Return a digest, whether or not its person is listed, with those of the person's other ids."""
    return [digest, *(person.digest for person in find_with_aliases([digest]))]


def find_by_people_in(scopes: Sequence[Scope]) -> QuerySet[Trace]:
    return Trace.objects.filter(match_refs(Person.objects.filter(in_scopes(scopes)).values_list("digest", flat=True)))


def find_traces(subject: DataSubject) -> QuerySet[Trace]:
    found = Trace.objects.filter(match_refs(list_person_refs(subject.people)))
    if subject.scopes:
        return found | find_by_people_in(subject.scopes) | Trace.objects.filter(in_scopes(subject.scopes))
    return found


def delete_traces(traces: QuerySet[Trace]) -> None:
    for chunk in chunks(list(traces.values_list("pk", flat=True))):
        Trace.objects.filter(pk__in=chunk).only("pk").delete()


def erase_people(subject: DataSubject, found: QuerySet[Trace]) -> None:
    """Of the traces that were found, delete these people's own, and take them out of those that are someone else's."""
    _lock_shared(found)
    if subject.scopes:
        delete_traces(found.filter(in_scopes(subject.scopes)))
    digests = participants.find_digests(subject)
    refs = set(list_person_refs(subject.people))
    for chunk in chunks(list(found.values_list("pk", flat=True))):
        traces = list(Trace.objects.filter(pk__in=chunk))
        held = participants.find_held(traces)
        emptied = []
        for trace in traces:
            removed = (digests & set(trace.people)) | _find_people_in(trace, subject.scopes)
            removed -= held.difference(subject.digests)  # An id with no app may have meant a namesake who is held.
            if participants.remove_people(trace, removed, held):
                trace.save(update_fields=["people", "askers", "owners", "served", "question"])
                trace.refs.filter(ref__in=removed | refs).delete()
            else:
                emptied.append(trace.pk)
        delete_traces(Trace.objects.filter(pk__in=emptied))


def purge_memories(handles: Sequence[str]) -> None:
    """Take memories out of the traces that served them. A query that was saved as one of them goes too."""
    purged = set(handles)
    refs = find_memory_refs(handles)
    texts = set(Trashed.objects.filter(handle__in=purged).values_list("snapshot__memory", flat=True))
    for trace in _find_by_refs(refs):
        served = [["", hit[1], None] if hit[0] in purged else hit for hit in trace.served]
        saved = trace.question["query"] in texts and _may_be_saved(trace, refs)
        _save_if_changed(trace, served, trace.question | ({"query": REDACTED} if saved else {}))
    TraceRef.objects.filter(ref__in=purged).delete()


def drop_checksums(handle: str, rewrite: Rewrite) -> None:
    """Drop the checksums of a redacted memory's text, which would confirm a guess at the terms."""
    for trace in _find_by_refs(find_memory_refs([handle])):
        _save_if_changed(trace, drop_checksum(trace.served, handle), trace.question)


def drop_checksum(served: Iterable[Any], handle: str) -> list[Any]:
    return [[key, score, None if key == handle else checksum] for key, score, checksum in served]


def replace_handle(former: str, handle: str) -> None:
    for trace in _find_by_refs(find_memory_refs([former, handle])):
        served = [[handle if key == former else key, *rest] for key, *rest in trace.served]
        _save_if_changed(trace, served, trace.question)
    TraceRef.objects.filter(ref=former).update(ref=handle)


def delete_expired() -> int:
    """Delete the traces that are past their tenant's retention, unless someone in them is under a legal hold."""
    oldest = list(Trace.objects.values_list("project", "app_id").annotate(Min("at")))
    project_ids = {project_id for project_id, _, _ in oldest}
    tenants = Tenant.objects.filter(Q(pk__in=project_ids) | Q(parent__in=project_ids), deleted_at=None)
    homes = {(tenant.project.pk, tenant.app_id or ""): tenant for tenant in tenants}
    now = timezone.now()
    deleted = 0
    for project_id, app_id, first_at in oldest:
        home = homes.get((project_id, app_id)) or homes.get((project_id, ""))
        if home and first_at <= now - timedelta(days=home.days_of_traces):
            deleted += _delete_until(home, app_id, now - timedelta(days=home.days_of_traces))
    return deleted


def _delete_until(home: Tenant, app_id: str, cutoff: datetime) -> int:
    """Delete one app's old traces, and return how many. If it is locked, the rest is left for the next run."""
    due = Trace.objects.filter(project=home.project, app_id=app_id, at__lte=cutoff)
    deleted = 0
    with suppress(LockBusy):
        for pks in chunks(list(due.values_list("pk", flat=True))):
            with locked_if_free(home.get_app_lock_path(app_id), seconds=LONG_WAIT):
                lock_project_rows([] if app_id else [home.project.pk])
                deleted += _delete_unheld(pks)
    return deleted


def _delete_unheld(pks: Sequence[int]) -> int:
    traces = list(Trace.objects.filter(pk__in=pks).only("project", "people", "question"))
    held = participants.find_held(traces)
    free = [trace.pk for trace in traces if held.isdisjoint(trace.people)]
    delete_traces(Trace.objects.filter(pk__in=free))
    return len(free)


def _find_people_in(trace: Trace, scopes: Sequence[Scope]) -> set[str]:
    people = trace.people.items()
    return {digest for digest, app_id in people if any(scope.contains(trace.project_id, app_id) for scope in scopes)}


def _may_be_saved(trace: Trace, refs: set[str]) -> bool:
    """Say whether a query with a memory's text may be blanked: the same words from someone else are their own."""
    is_nobodys = not any(digest in refs for digest in trace.people)
    from_its_person = not trace.askers or not refs.isdisjoint(trace.askers)
    return (is_nobodys or from_its_person) and not participants.is_text_held(trace, participants.find_held([trace]))


def _find_by_refs(refs: set[str]) -> Iterator[Trace]:
    trace_ids = TraceRef.objects.values_list("trace", flat=True)
    pks = {pk for chunk in chunks(refs) for pk in trace_ids.filter(ref__in=chunk)}
    for chunk in chunks(pks):
        _lock_shared(Trace.objects.filter(pk__in=chunk))
        yield from Trace.objects.filter(pk__in=chunk).only("project", "people", "askers", "served", "question")


def _lock_shared(traces: QuerySet[Trace]) -> None:
    """Keep other apps from changing these traces too. Call it before they are read."""
    lock_project_rows(traces.filter(app_id="").values_list("project", flat=True))


def _save_if_changed(trace: Trace, served: list[Any], question: dict[str, Any]) -> None:
    if (served, question) != (trace.served, trace.question):
        Trace.objects.filter(pk=trace.pk).update(served=served, question=question)
