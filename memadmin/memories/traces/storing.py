"""Stores gathered traces in one transaction, which also checks that nothing has since ruled one out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property

from django.db import OperationalError, transaction
from django.db.models import F, Min

from memadmin.core.chunks import chunks
from memadmin.core.prepared import insert
from memadmin.memories import checks, terms
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.traces import recording
from memadmin.memories.traces.forgetting import any_app, refs_of, rewrite_one
from memadmin.memories.traces.models import DailyRecall, Trace, TraceRef
from memadmin.memories.traces.recording import Gathered, Note
from memadmin.people.models import Marker, Person, fold, person_digest
from memadmin.tenants.models import Tenant

Draft = tuple[Trace, set[str]]  # With its refs.


def flush() -> None:
    """Store what this process has gathered. If the database is away, that waits for the next flush."""
    gathered = recording.drain()
    if not gathered.asked:
        return
    try:
        notes = list(_censored(gathered))  # First, so that no writer waits for it.
        with transaction.atomic():
            homes = _Homes(gathered)
            _count(gathered, homes)
            _insert(list(_Batch(notes, homes).allowed()))
    except OperationalError:  # Any other error would come again, and hold up all later traces.
        recording.put_back(gathered)
        raise


class _Homes:
    """The tenants as they stand now."""

    def __init__(self, gathered: Gathered) -> None:
        self.of_keys = Tenant.objects.in_bulk({asker.tenant_id for asker in gathered.asked})
        self._find = cache(lambda path: Tenant.objects.filter(path=path).first())

    def of(self, tenant_id: int, app_id: str) -> Tenant:
        own = self.of_keys[tenant_id]
        return own if own.app_id or not app_id else self._find(f"{own.path}/{app_id}") or own


class _Batch:
    def __init__(self, notes: Iterable[Note], homes: _Homes) -> None:
        self.notes, self.homes = [each for each in notes if each.asker.tenant_id in homes.of_keys], homes
        self.digest = cache(person_digest)
        self.marked_apps = cache(lambda pk: set(Marker.objects.filter(project=pk).values_list("app_id").distinct()))

    def allowed(self) -> Iterator[Draft]:
        drafts = [(each, *self._draft(each)) for each in self.notes]
        digests = {digest for _, trace, _, namesakes in drafts for digest in (*trace.people, *namesakes)}
        markers = {each.digest: each for some in chunks(digests) for each in Marker.objects.filter(digest__in=some)}
        returned = _returned([digest for digest, marker in markers.items() if marker.erased_at])
        for each, trace, refs, namesakes in drafts:
            homes = (self.homes.of(each.asker.tenant_id, app_id) for app_id in {trace.app_id, *trace.people.values()})
            if any(home.closed or not home.days_of_traces for home in homes):
                continue
            marked = [markers[digest] for digest in (*trace.people, *namesakes) if digest in markers]
            if any(marker.stopped_at or marker.erasing or _precedes(trace.at, marker.erased_at) for marker in marked):
                continue
            # A search made while an erasure ran is dated after its start. So traces wait for a new memory of theirs.
            erased = (m.digest for m in marked if m.erased_at and (m.digest in trace.people or refs - {*trace.people}))
            if not any(digest not in returned or trace.at < returned[digest] for digest in erased):
                yield trace, refs.union(each.nobodys)

    def _draft(self, each: Note) -> tuple[Trace, set[str], set[str]]:
        """The trace, its people's refs, and the digests of others whom its ids could have meant."""
        tenant, app_id = self.homes.of_keys[each.asker.tenant_id], each.asker.app_id
        project_id, owners = tenant.project.pk, set(each.owners)
        refs, namesakes = set[str](), set[str]()
        for user_id in each.named:
            if app_id:
                owners.add((app_id, user_id))
            elif not any(subject == user_id for _, subject in each.owners):
                apps = self._apps_with[project_id, user_id]
                owners.update((app, user_id) for app in apps or [""])
                refs.update([] if apps else [any_app(project_id, user_id)])
                namesakes.update(self.digest(project_id, app, user_id) for (app,) in self.marked_apps(project_id))
        trace = Trace(
            at=each.at,
            kind=each.kind,
            agent=each.asker.agent,
            key_app=tenant.app_id or "",
            project_id=project_id,
            app_id=app_id,
            count=each.count,
            people={self.digest(project_id, app, user_id): app for app, user_id in sorted(owners)},
            served=each.served,
            question=each.question.dump(),
        )
        return trace, refs.union(trace.people), namesakes

    @cached_property
    def _apps_with(self) -> dict[tuple[int, str], list[str]]:
        """Where each id that was named without an app is known."""
        ids, found = {name for each in self.notes if not each.asker.app_id for name in each.named}, defaultdict(list)
        for some in chunks(ids):
            people = Person.objects.filter(folded_id__in=map(fold, some), user_id__in=some)
            for project_id, user_id, app_id in people.values_list("project_id", "user_id", "app_id"):
                found[project_id, user_id].append(app_id)
        return found


def _censored(gathered: Gathered) -> Iterator[Note]:
    censors = {pk: checks.censors(tenant.project) for pk, tenant in _Homes(gathered).of_keys.items()}
    for note in gathered.notes:
        for rewrite in censors.get(note.asker.tenant_id, []):
            note = replace(note, question=note.question.rewritten(rewrite))
        yield note


def _precedes(at: datetime, moment: datetime | None) -> bool:
    return moment is not None and at <= moment


def _returned(digests: Sequence[str]) -> dict[str, datetime]:
    """When something was first remembered again of each of these erased people."""
    firsts = Revision.objects.values_list("person").annotate(Min("at"))
    return {digest: at for some in chunks(digests) for digest, at in firsts.filter(person__in=some)}


def _insert(drafts: list[Draft]) -> None:
    if not drafts:
        return
    _redact_late(drafts)
    insert(trace for trace, _ in drafts)
    insert(TraceRef(trace_id=trace.pk, ref=ref) for trace, refs in drafts for ref in refs)


def _redact_late(drafts: list[Draft]) -> None:
    """Repeat the redactions that were made while these waited."""
    for redaction in Redaction.objects.filter(at__gte=drafts[0][0].at):
        reached = refs_of([redaction.handle])
        for trace in (trace for trace, refs in drafts if refs & reached and trace.at <= redaction.at):
            found = terms.marked_in(trace.question, map(tuple, redaction.marks))
            rewrite_one(trace, redaction.handle, terms.Terms(found).take_out)


def _count(gathered: Gathered, homes: _Homes) -> None:
    for asker, count in gathered.asked.items():
        if asker.tenant_id in homes.of_keys:
            names = {"tenant": homes.of(asker.tenant_id, asker.app_id), "day": asker.day, "agent": asker.agent}
            empty = gathered.empty[asker]
            if not DailyRecall.objects.filter(**names).update(count=F("count") + count, empty=F("empty") + empty):
                DailyRecall.objects.create(**names, count=count, empty=empty)
