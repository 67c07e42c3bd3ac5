"""Stores gathered traces in one transaction, which also checks that nothing has since ruled one out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property

from django.db import OperationalError, transaction
from django.db.models import F, Min

from memadmin.core.db.chunks import chunks
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.terms import Marked, Terms
from memadmin.memories.traces import participants, recorder
from memadmin.memories.traces import redaction as trace_redaction
from memadmin.memories.traces.erasure import any_app, without_checksum
from memadmin.memories.traces.models import DailyRecall, Trace, TraceRef
from memadmin.memories.traces.queries import free_text
from memadmin.memories.traces.recorder import Gathered, Note
from memadmin.memories.write import checks, loose_text
from memadmin.people.models import Marker, Person, fold, person_digest
from memadmin.tenants.models import Tenant
from memadmin.tenants.suspension import Deletions

Draft = tuple[Trace, set[str]]  # With its refs.


def flush() -> None:
    """Store what this process has gathered. If the database is away, that waits for the next flush."""
    gathered = recorder.buffer.drain()
    if not gathered.asked:
        return
    try:
        notes = list(_censored(gathered))  # First, so that no writer waits for it.
        with transaction.atomic():
            homes = _Homes(gathered)
            _count(gathered, homes)
            _insert(list(_Batch(notes, homes).allowed()))
    except OperationalError:  # Any other error would come again, and hold up all later traces.
        recorder.put_back(gathered)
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
        self.digest, self.deletions = cache(person_digest), Deletions()
        self.marked_apps = cache(lambda pk: set(Marker.objects.filter(project=pk).values_list("app_id").distinct()))

    def allowed(self) -> Iterator[Draft]:
        """Yield the traces without the people who may not be traced, as their erasure would have left them."""
        drafts = [(note, *self._draft(note)) for note in self.notes]
        digests = {digest for _, trace, _, namesakes in drafts for digest in (*trace.people, *namesakes)}
        markers = {each.digest: each for some in chunks(digests) for each in Marker.objects.filter(digest__in=some)}
        returned = _returned([digest for digest, marker in markers.items() if marker.erased_at])
        held = participants.held([trace for _, trace, _, _ in drafts]) if markers else set()
        for note, trace, unplaced, namesakes in drafts:
            app_ids = {trace.app_id, *trace.people.values()}
            if any(self.deletions.took(trace.project_id, app_id, trace.at) for app_id in app_ids):
                continue
            homes = (self.homes.of(note.asker.tenant_id, app_id) for app_id in app_ids)
            if any(home.closed or not home.days_of_traces for home in homes):
                continue
            barred = set()
            for marker in (markers[digest] for digest in (*trace.people, *namesakes) if digest in markers):
                is_meant = marker.digest in trace.people or namesakes[marker.digest] <= set(unplaced)
                if _bars(marker, trace.at) or (is_meant and _is_away(marker, trace.at, returned)):
                    barred.add(marker.digest)
            # An id that may have meant one of them goes too, unless a hold keeps the person who has it now.
            gone = barred | {digest for marked in barred for digest in namesakes.get(marked, ())} - held
            if gone.isdisjoint(trace.people) or participants.take_out(trace, gone, held):
                refs = {ref for digest, ref in unplaced.items() if digest in trace.people}
                yield trace, refs.union(trace.people, note.nobodys)

    def _draft(self, note: Note) -> tuple[Trace, dict[str, str], dict[str, set[str]]]:
        """Return the trace, the extra ref of each id in it that is nobody's yet, and whom else its ids could mean.

        The last gives, for each such digest, those in the trace who stand for the same id.
        """
        tenant, app_id = self.homes.of_keys[note.asker.tenant_id], note.asker.app_id
        project_id, people = tenant.project.pk, set(note.owners)
        askers, unplaced, namesakes = set[str](), dict[str, str](), dict[str, set[str]]()
        for user_id in note.named:
            apps = [app_id] if app_id else [app for app, subject in note.owners if subject == user_id]
            is_guess = not apps
            if is_guess or self._spans_apps(note):  # Which namesake had a hit does not say which of them asked.
                apps = sorted({*apps, *self._apps_with[project_id, user_id]})
            if not apps:
                apps = [""]
                unplaced[self.digest(project_id, "", user_id)] = any_app(project_id, user_id)
            meant = {self.digest(project_id, app, user_id) for app in apps}
            people.update((app, user_id) for app in apps)
            askers.update(meant if user_id in note.askers else ())
            if is_guess:
                others = {self.digest(project_id, app, user_id) for (app,) in self.marked_apps(project_id)}
                namesakes.update(dict.fromkeys(others - meant, meant))
        trace = Trace(
            at=note.at,
            kind=note.kind,
            agent=note.asker.agent,
            key_app=tenant.app_id or "",
            project_id=project_id,
            app_id=app_id if all(app == app_id for app, _ in people) else "",
            count=note.count,
            people={self.digest(project_id, app, user_id): app for app, user_id in sorted(people)},
            askers=sorted(askers),
            owners={self.digest(project_id, *owner): places for owner, places in note.owners.items()},
            served=note.served,
            question=note.question.dump(),
        )
        return trace, unplaced, namesakes

    def _spans_apps(self, note: Note) -> bool:
        """Say whether neither the key nor the question kept to one app. A recall of records always does."""
        key_app = self.homes.of_keys[note.asker.tenant_id].app_id
        return not (key_app or note.question.requires_app or note.question.for_records)

    @cached_property
    def _apps_with(self) -> dict[tuple[int, str], list[str]]:
        """Where each id that was named without an app is known."""
        unplaced = (note for note in self.notes if not note.asker.app_id or self._spans_apps(note))
        ids, found = {user_id for note in unplaced for user_id in note.named}, defaultdict(list)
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


def _bars(marker: Marker, at: datetime) -> bool:
    return bool(marker.stopped_at or marker.erasing or (marker.erased_at and at <= marker.erased_at))


def _is_away(marker: Marker, at: datetime, returned: dict[str, datetime]) -> bool:
    """A search made while an erasure ran is dated after its start. So traces wait for a new memory of theirs."""
    return bool(marker.erased_at) and (marker.digest not in returned or at < returned[marker.digest])


def _returned(digests: Sequence[str]) -> dict[str, datetime]:
    """When something was first remembered again of each of these erased people."""
    firsts = Revision.objects.values_list("person").annotate(Min("at"))
    return {digest: at for some in chunks(digests) for digest, at in firsts.filter(person__in=some)}


def _insert(drafts: list[Draft]) -> None:
    if not drafts:
        return
    _redact_late(drafts)
    Trace.objects.bulk_create(trace for trace, _ in drafts)
    TraceRef.objects.bulk_create(TraceRef(trace_id=trace.pk, ref=ref) for trace, refs in drafts for ref in refs)


def _redact_late(drafts: list[Draft]) -> None:
    """Repeat the redactions that were made while these waited."""
    for redaction in Redaction.objects.filter(at__gte=min(trace.at for trace, _ in drafts)).exclude(marks=[]):
        if not (extent := loose_text.extent_of(redaction.handle)):
            continue
        reached = [trace for trace, refs in drafts if trace.at <= redaction.at and extent.covers(trace, refs)]
        marked, held = Marked(redaction.marks), participants.held(reached)
        for trace in reached:
            trace.served = without_checksum(trace.served, redaction.handle)
            if not participants.is_text_held(trace, held) and marked.occur_in(free_text(trace.question)):
                trace_redaction.rewrite_question(trace, Terms(marked.found).take_out)


def _count(gathered: Gathered, homes: _Homes) -> None:
    for asker, count in gathered.asked.items():
        if asker.tenant_id in homes.of_keys:
            names = {"tenant": homes.of(asker.tenant_id, asker.app_id), "day": asker.day, "agent": asker.agent}
            empty = gathered.empty[asker]
            if not DailyRecall.objects.filter(**names).update(count=F("count") + count, empty=F("empty") + empty):
                DailyRecall.objects.create(**names, count=count, empty=empty)
