"""Stores buffered traces app by app, in transactions that also check that nothing has since ruled one out."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property, partial

from django.db import OperationalError
from django.db.models import F, Min

from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import LONG_WAIT, LockBusy, locked_if_free
from memadmin.core.db.locking import LockPath, locked
from memadmin.memories.models import Redaction, Revision
from memadmin.memories.terms import HashedTerms, Terms
from memadmin.memories.traces import participants, recorder
from memadmin.memories.traces.erasure import drop_checksum, hash_appless_id
from memadmin.memories.traces.models import DailyRecall, Trace, TraceRef
from memadmin.memories.traces.queries import list_free_text
from memadmin.memories.traces.recorder import PendingTrace, TraceBatch
from memadmin.memories.write import checks, loose_text
from memadmin.people.data_registry import Rewrite
from memadmin.people.models import Person, Suppression, fold_text, person_digest
from memadmin.tenants.models import Tenant
from memadmin.tenants.row_locks import lock_project_rows
from memadmin.tenants.suspension import DeletedApps

TraceDraft = tuple[Trace, set[str]]  # With its refs.

_TRACES_AT_ONCE = 50  # They keep a transaction open for some 20 ms.
_FIRST_WAIT = 0.01  # Seconds. The apps that are free come first, and the others then share one long wait.


@dataclass
class _AppBatch:
    """Holds what one app has yet to store. Each of its parts takes a transaction."""

    project_id: int
    lock_path: LockPath
    parts: deque[TraceBatch]


def flush(*, wait_for: Collection[LockPath] = ()) -> None:
    """Store what this process has buffered. What cannot be stored now waits for the next flush.

    That is everything if the database is unavailable, and the traces of an app that is locked and not in `wait_for`.
    """
    batch = recorder.buffer.drain()
    if not batch.asked:
        return
    try:
        apps = _split_by_app(batch)
    except OperationalError:
        recorder.put_back(batch)
        raise
    try:
        for app in apps:
            _store_app(app, partial(locked_if_free, seconds=_FIRST_WAIT))
        busy = [app for app in apps if app.parts]
        for app in busy:
            patiently = partial(locked_if_free, seconds=max(LONG_WAIT / len(busy), _FIRST_WAIT))
            _store_app(app, locked if app.lock_path in wait_for else patiently)
    finally:
        for app in apps:
            for part in reversed(app.parts):
                recorder.put_back(part)


def _split_by_app(batch: TraceBatch) -> list[_AppBatch]:
    """Split a batch by the app that was asked. The counts go with an app's first part."""
    tenants = Tenant.objects.in_bulk({asker.tenant_id for asker in batch.asked})
    apps: dict[tuple[int, str], _AppBatch] = {}
    parts_of: dict[recorder.AgentDay, deque[TraceBatch]] = {}
    for asker in (asker for asker in batch.asked if asker.tenant_id in tenants):
        project = tenants[asker.tenant_id].project
        empty = _AppBatch(project.pk, project.get_app_lock_path(asker.app_id), deque([TraceBatch()]))
        parts = parts_of[asker] = apps.setdefault((project.pk, asker.app_id), empty).parts
        parts[0].asked[asker] = batch.asked[asker]
        parts[0].empty[asker] = batch.empty[asker]
    for pending in (pending for pending in batch.traces if pending.asker in parts_of):
        parts = parts_of[pending.asker]
        if len(parts[-1].traces) == _TRACES_AT_ONCE:
            parts.append(TraceBatch())
        parts[-1].asked[pending.asker] += 0  # A part that is put back must still name who asked.
        parts[-1].add([pending])
    return list(apps.values())


def _store_app(app: _AppBatch, lock: Callable[[LockPath], AbstractContextManager[None]]) -> None:
    """Store an app's parts in order, and leave those that a lock or an outage has stopped."""
    while app.parts:
        part = app.parts.popleft()
        try:
            traces = list(_apply_censors(part))  # First, so that no writer waits for it.
            with lock(app.lock_path):
                _store_part(app.project_id, part, traces)
        except LockBusy:
            app.parts.appendleft(part)
            return
        except OperationalError:  # Any other error would come again, and block all later traces.
            app.parts.appendleft(part)
            raise


def _store_part(project_id: int, part: TraceBatch, traces: list[PendingTrace]) -> None:
    tenants = _BatchTenants(part)
    drafter = _TraceDrafter(traces, tenants)
    if any(map(drafter.may_be_shared, drafter.traces)):
        lock_project_rows([project_id])
        drafter = _TraceDrafter(traces, _BatchTenants(part))  # An app may have been deleted during the wait.
    _insert(list(drafter.build_allowed()))
    _add_daily_counts(part, tenants)


class _BatchTenants:
    """The tenants of a batch's traces, as they are now."""

    def __init__(self, batch: TraceBatch) -> None:
        self.of_keys = Tenant.objects.in_bulk({asker.tenant_id for asker in batch.asked})
        self._find = cache(lambda path: Tenant.objects.filter(path=path).first())

    def get_home(self, tenant_id: int, app_id: str) -> Tenant:
        """Return the app, if a project's key named a registered one, or else the key's tenant."""
        tenant = self.of_keys[tenant_id]
        if tenant.app_id or not app_id:
            return tenant
        return self._find(f"{tenant.path}/{app_id}") or tenant


class _TraceDrafter:
    def __init__(self, traces: Iterable[PendingTrace], tenants: _BatchTenants) -> None:
        self.traces = [pending for pending in traces if pending.asker.tenant_id in tenants.of_keys]
        self.tenants = tenants
        self.digest = cache(person_digest)
        self.deletions = DeletedApps()
        app_ids = Suppression.objects.values_list("app_id", flat=True).distinct()
        self.suppressed_apps = cache(lambda pk: set(app_ids.filter(project=pk)))

    def build_allowed(self) -> Iterator[TraceDraft]:
        """Yield the traces without the people who may not be traced, as their erasure would have left them."""
        drafts = [(pending, *self._draft(pending)) for pending in self.traces]
        digests = {digest for _, trace, _, namesakes in drafts for digest in (*trace.people, *namesakes)}
        rows = (row for chunk in chunks(digests) for row in Suppression.objects.filter(digest__in=chunk))
        suppressions = {row.digest: row for row in rows}
        returned_at = _find_first_revisions([row.digest for row in suppressions.values() if row.erased_at])
        held = participants.find_held([trace for _, trace, _, _ in drafts]) if suppressions else set()
        for pending, trace, unplaced, namesakes in drafts:
            app_ids = {trace.app_id, *trace.people.values()}
            if any(self.deletions.includes_record(trace.project_id, app_id, trace.at) for app_id in app_ids):
                continue
            homes = (self.tenants.get_home(pending.asker.tenant_id, app_id) for app_id in app_ids)
            if any(home.deletion_started or not home.days_of_traces for home in homes):
                continue
            suppressed = set()
            for digest in suppressions.keys() & {*trace.people, *namesakes}:
                is_meant = digest in trace.people or namesakes[digest] <= set(unplaced)
                if _is_suppressed(suppressions[digest], trace.at, returned_at.get(digest), is_meant=is_meant):
                    suppressed.add(digest)
            # An id that may have meant one of them goes too, unless a hold keeps the person who has it now.
            in_doubt = {namesake for digest in suppressed for namesake in namesakes.get(digest, ())}
            removed = suppressed | (in_doubt - held)
            if removed.isdisjoint(trace.people) or participants.remove_people(trace, removed, held):
                refs = {ref for digest, ref in unplaced.items() if digest in trace.people}
                yield trace, refs.union(trace.people, pending.ownerless, participants.list_run_refs(trace))

    def _draft(self, pending: PendingTrace) -> tuple[Trace, dict[str, str], dict[str, set[str]]]:
        """Return the trace, the extra ref of each id in it that is nobody's yet, and whom else its ids could mean.

        The last gives, for each such digest, those in the trace who stand for the same id.
        """
        tenant = self.tenants.of_keys[pending.asker.tenant_id]
        project_id = tenant.project.pk
        app_id = pending.asker.app_id
        people = set(pending.owners)
        askers, unplaced, namesakes = set[str](), dict[str, str](), dict[str, set[str]]()
        for user_id in pending.named:
            apps = [app_id] if app_id else [app for app, subject in pending.owners if subject == user_id]
            is_guess = not apps
            if is_guess or self._spans_apps(pending):  # Which namesake had a hit does not say which of them asked.
                apps = sorted({*apps, *self._apps_by_user_id[project_id, user_id]})
            if not apps:
                apps = [""]
                unplaced[self.digest(project_id, "", user_id)] = hash_appless_id(project_id, user_id)
            meant = {self.digest(project_id, app, user_id) for app in apps}
            people.update((app, user_id) for app in apps)
            askers.update(meant if user_id in pending.askers else ())
            if is_guess:
                others = {self.digest(project_id, app, user_id) for app in self.suppressed_apps(project_id)}
                namesakes.update(dict.fromkeys(others - meant, meant))
        trace = Trace(
            at=pending.at,
            kind=pending.kind,
            agent=pending.asker.agent,
            key_app=tenant.app_id or "",
            project_id=project_id,
            app_id=app_id if all(app == app_id for app, _ in people) else "",
            count=pending.count,
            people={self.digest(project_id, app, user_id): app for app, user_id in sorted(people)},
            askers=sorted(askers),
            owners={self.digest(project_id, *owner): places for owner, places in pending.owners.items()},
            served=pending.served,
            question=pending.question.dump(),
        )
        return trace, unplaced, namesakes

    def may_be_shared(self, pending: PendingTrace) -> bool:
        """Say whether the trace may turn out to keep to no one app."""
        return not pending.asker.app_id or self._spans_apps(pending)

    def _spans_apps(self, pending: PendingTrace) -> bool:
        """Say whether neither the key nor the question kept to one app. A recall of records always does."""
        key_app = self.tenants.of_keys[pending.asker.tenant_id].app_id
        return not (key_app or pending.question.requires_app or pending.question.for_records)

    @cached_property
    def _apps_by_user_id(self) -> dict[tuple[int, str], list[str]]:
        """Return, by project and id, the apps in which each id that was named without an app is known."""
        unplaced = filter(self.may_be_shared, self.traces)
        ids = {user_id for pending in unplaced for user_id in pending.named}
        found = defaultdict(list)
        for chunk in chunks(ids):
            people = Person.objects.filter(folded_id__in=map(fold_text, chunk), user_id__in=chunk)
            for project_id, user_id, app_id in people.values_list("project_id", "user_id", "app_id"):
                found[project_id, user_id].append(app_id)
        return found


def _apply_censors(batch: TraceBatch) -> Iterator[PendingTrace]:
    tenants = _BatchTenants(batch).of_keys

    @cache
    def list_censors(tenant_id: int) -> list[Rewrite]:
        """A project's key may be asking for a person of any of its apps, so the strictest of their rules apply."""
        tenant = tenants.get(tenant_id)
        if not tenant:
            return []
        stricter = [] if tenant.app_id else Tenant.objects.filter(parent=tenant).exclude(review_rules={})
        return [rewrite for home in (tenant, *stricter) for rewrite in checks.list_censors(home)]

    for pending in batch.traces:
        for rewrite in list_censors(pending.asker.tenant_id):
            pending = replace(pending, question=pending.question.rewrite_text(rewrite))
        yield pending


def _is_suppressed(suppression: Suppression, at: datetime, returned_at: datetime | None, *, is_meant: bool) -> bool:
    if suppression.stopped_at or suppression.erasing:
        return True
    if not suppression.erased_at:
        return False
    # A search made while an erasure ran is dated after its start. So traces wait for a new memory of theirs.
    has_returned = returned_at is not None and returned_at <= at
    return at <= suppression.erased_at or (is_meant and not has_returned)


def _find_first_revisions(digests: Sequence[str]) -> dict[str, datetime]:
    """Return when something was first remembered again of each of these erased people."""
    firsts = Revision.objects.values_list("person").annotate(Min("at"))
    return {digest: at for chunk in chunks(digests) for digest, at in firsts.filter(person__in=chunk)}


def _insert(drafts: list[TraceDraft]) -> None:
    if not drafts:
        return
    _redact_late(drafts)
    Trace.objects.bulk_create(trace for trace, _ in drafts)
    TraceRef.objects.bulk_create(TraceRef(trace_id=trace.pk, ref=ref) for trace, refs in drafts for ref in refs)


def _redact_late(drafts: list[TraceDraft]) -> None:
    """Repeat the redactions that were made while these waited."""
    for redaction in Redaction.objects.filter(at__gte=min(trace.at for trace, _ in drafts)).exclude(marks=[]):
        extent = loose_text.find_extent(redaction.handle)
        if not extent:
            continue
        affected = [trace for trace, refs in drafts if trace.at <= redaction.at and extent.includes(trace, refs)]
        marked = HashedTerms(redaction.marks)
        held = participants.find_held(affected)
        for trace in affected:
            trace.served = drop_checksum(trace.served, redaction.handle)
            if not participants.is_text_held(trace, held) and marked.occur_in(list_free_text(trace.question)):
                loose_text.rewrite_question(trace, Terms(marked.found).redact)


def _add_daily_counts(batch: TraceBatch, tenants: _BatchTenants) -> None:
    """Add to the counts in one order, since the apps that are not registered share their project's rows."""
    for asker, count in sorted(batch.asked.items(), key=lambda item: (item[0].day, item[0].agent)):
        if count and asker.tenant_id in tenants.of_keys:
            names = {"tenant": tenants.get_home(asker.tenant_id, asker.app_id), "day": asker.day, "agent": asker.agent}
            DailyRecall.objects.bulk_create([DailyRecall(**names)], ignore_conflicts=True)
            DailyRecall.objects.filter(**names).update(count=F("count") + count, empty=F("empty") + batch.empty[asker])
