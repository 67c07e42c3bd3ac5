"""Drafts a rollback, shows what it would do, and carries out no more than it showed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import CharField, Count, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.backends.contract import Add, Replace, Status
from memadmin.backends.filters import Field, equals
from memadmin.backends.memory import EDITABLE_FIELDS, Memory
from memadmin.backends.serialization import to_row
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.jobs import job_handler
from memadmin.core.unicode import compose
from memadmin.core.web.links import is_row_number
from memadmin.core.web.pagination import PAGE_SIZE, take_page
from memadmin.insights.undo import plans
from memadmin.insights.undo.models import UNDOABLE, Rollback, RollbackEntry, UndoVerdict
from memadmin.memories import audit_events
from memadmin.memories.models import HandleRedirect, PendingChange, Revision, Trashed
from memadmin.memories.read import search
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.write import edits, trash
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.memories.write.commit import commit
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.tenants import security_events
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access, list_accessible_tenants, require_same_reach
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

MOST_AGENTS = 50
RECENT = 5
DRAFT_LIFETIME = timedelta(days=1)
LIFETIME = timedelta(days=30)
NOTE = "A bad run was undone."


@dataclass(frozen=True)
class UndoPreviewRow:
    shown: DisplayedMemory
    changes: list[tuple[str, object, object]]  # A field's name, its value now, and the one it would go back to.


def list_offered_keys(access: Access, who: str) -> tuple[list[Key], bool]:
    """Return the keys to choose from, and whether that is all of them.

    Of a whole installation's, they are those of the first few agents and of `who`, which names an agent or a key.
    """
    keys = select_keys(access)
    if not access.allows(Permission.DELETE, ()):
        return list(keys), True
    agents = list(keys.order_by("agent_id").values_list("agent_id", flat=True).distinct()[: MOST_AGENTS + 1])
    is_whole = len(agents) <= MOST_AGENTS
    kind, _, pk = who.partition(":")
    if is_row_number(pk):
        agents += [int(pk)] if kind == "agent" else keys.filter(pk=pk).values_list("agent_id", flat=True)
    return list(keys.filter(agent__in=agents)), is_whole


def select_keys(access: Access) -> QuerySet[Key]:
    """Return the keys of the accessible tenants, and those of a project above that have acted in them."""
    order = ("agent__tenant__path", "agent__name", "agent", "pk")
    if access.allows(Permission.DELETE, ()):
        return Key.objects.filter(agent__tenant__deleted_at=None).select_related("agent__tenant").order_by(*order)
    homes = list_accessible_tenants(access, Permission.DELETE)
    acted = Event.objects.filter(actor=OuterRef("as_actor"), chain__in=[home.chain for home in homes])
    above = Q(Exists(acted), agent__tenant__in=[home.parent_id for home in homes])
    keys = Key.objects.alias(as_actor=Concat(Value("key:"), "pk", output_field=CharField()))
    keys = keys.filter(Q(agent__tenant__in=homes) | above).select_related("agent__tenant")
    return keys.order_by(*order)


def draft_rollback(
    access: Access, staff: Staff, *, keys: Sequence[Key] = (), run_id: str = "", since: datetime, before: datetime
) -> Rollback:
    """Fix which memories these keys, this run, or these keys in this run touched, and judge each. Nothing changes."""
    if not keys and not run_id:
        raise Invalid("Choose an agent or a key, or name a run.", field="who")
    if since >= before:
        raise Invalid("The end must come after the start.", field="until")
    stores = Stores(access, Permission.DELETE)
    rollback = Rollback(staff=staff, actors=[key.ref for key in keys], since=since, before=min(before, timezone.now()))
    rollback.of_a_run = bool(run_id)
    rollback.reach = access.paths(Permission.DELETE)
    entries = _build_entries(stores, rollback, validation.clean_id(run_id, "run") if run_id else "")
    if not entries and run_id:
        raise Invalid(
            "No agent wrote a memory with this run's id here in that time. Try an earlier start. "
            "If the run only changed or deleted older memories, choose its agent instead.",
            field="run",
        )
    if not entries:
        raise Invalid("It added, changed and deleted nothing here in that time. Try an earlier start.", field="since")
    with locked():
        rollback.total = len(entries)
        rollback.save()
        for place, entry in enumerate(entries):
            entry.rollback = rollback
            entry.place = place
        RollbackEntry.objects.bulk_create(entries, batch_size=limits.ITEMS)
    _launch(stores, rollback)
    return rollback


def get_rollback(access: Access, staff: Staff, pk: int) -> Rollback:
    rollback = Rollback.objects.filter(staff=staff, pk=pk).first()
    if not rollback:
        raise NotFound("There is no such undo of yours.")
    require_same_reach(access, staff, Permission.DELETE, rollback.reach)
    return rollback


def list_recent(staff: Staff) -> list[Rollback]:
    return list(Rollback.objects.filter(staff=staff, confirmed=True).order_by("-pk")[:RECENT])


def count_verdicts(rollback: Rollback) -> dict[UndoVerdict, int]:
    counts = dict(rollback.entries.values_list("verdict").annotate(Count("pk")))
    return {verdict: counts[verdict] for verdict in UndoVerdict if verdict in counts}


def count_changed(rollback: Rollback) -> int:
    """Return how many memories it has changed so far. Mem0 gives one that it restored a new handle."""
    handles = rollback.entries.values("handle")
    own = Q(handle__in=handles) | Q(handle__in=HandleRedirect.objects.filter(former__in=handles).values("handle"))
    revisions = Revision.objects.filter(own, actor=rollback.staff.actor.ref, note=NOTE, at__gte=rollback.created_at)
    return revisions.values("handle").distinct().count()


def count_unconfirmed(rollback: Rollback) -> dict[str, int]:
    """Return how many of its deletes Mem0 has not carried out, by their state."""
    removed = rollback.entries.filter(verdict=UndoVerdict.REMOVE).values("handle")
    changes = PendingChange.objects.filter(handle__in=removed, at__gte=rollback.created_at)
    deletes = changes.filter(action=Action.MEMORY_DELETED)
    waiting = deletes.exclude(state=PendingChange.State.SUCCEEDED).exclude(handle__in=Trashed.objects.values("handle"))
    return dict(waiting.values_list("state").annotate(Count("handle", distinct=True)))


def get_page(
    access: Access, rollback: Rollback, verdict: UndoVerdict, after: int | None
) -> tuple[list[UndoPreviewRow], str]:
    """Return a page of the memories with one verdict, and the next page's cursor."""
    stores = Stores(access)
    entries = rollback.entries.filter(verdict=verdict, place__gt=-1 if after is None else after).order_by("place")
    page, next_cursor = take_page(entries, lambda entry: entry.place, min(PAGE_SIZE, stores.chunk))
    page_plans = list(plans.build_plans(stores, rollback, page).values())
    memories = [plan.memory for plan in page_plans]
    audit_events.record(stores, Action.MEMORY_LISTED, memories, rollback=rollback.pk)
    rows = []
    for plan, shown in zip(page_plans, stores.show(memories), strict=True):
        fields = {} if shown.masked or plan.verdict is UndoVerdict.REMOVE else plan.fields
        current = to_row(plan.memory, EDITABLE_FIELDS)
        rows.append(UndoPreviewRow(shown, [(name, current[name], value) for name, value in fields.items()]))
    return rows, next_cursor


def confirm_rollback(access: Access, rollback: Rollback, *, ticket: str = "", retract: bool = False) -> None:
    access.require(Permission.DELETE)
    options = {"ticket": Reason(ticket=ticket).ticket, "retract": retract}
    with locked():
        ready = Rollback.objects.filter(pk=rollback.pk, confirmed=False, state=Rollback.State.DONE)
        if not ready.update(**options, confirmed=True, state=Rollback.State.DRAFT, position=0):
            raise Conflict("This undo is not ready, or has been started already.")
        details = {"rollback": rollback.pk, "keys": rollback.actors, "ticket": ticket, "retract": retract or None}
        security_events.record_event(access, Action.RUN_UNDONE, **details)
        rollback.start()
    _launch(Stores(access), rollback)


def retry(access: Access, rollback: Rollback) -> None:
    access.require(Permission.DELETE)
    _launch(Stores(access), rollback)


@job_handler(Rollback)
def run_rollback(rollback: Rollback) -> Iterator[int]:
    position = rollback.position
    while position < rollback.total:
        # Read afresh for each chunk, so that taking a role away stops the work too.
        access = get_access(Staff.objects.get(pk=rollback.staff_id))
        access.require(Permission.DELETE)
        stores = Stores(access, Permission.DELETE)
        entries = list(rollback.entries.filter(place__gte=position).order_by("place")[: stores.chunk])
        position += len(entries)
        if rollback.confirmed:
            _carry_out(stores, rollback, [entry for entry in entries if entry.verdict in UNDOABLE])
        else:
            entries = [entry for entry in entries if entry.verdict != UndoVerdict.DOUBTFUL]
            by_handle = plans.build_plans(stores, rollback, entries)
            verdicts = {handle: plan.verdict for handle, plan in by_handle.items()}
            _save_verdicts({entry: verdicts.get(entry.handle, UndoVerdict.GONE) for entry in entries})
        yield position


def drop_old() -> None:
    now = timezone.now()
    unwanted = Q(confirmed=False, created_at__lt=now - DRAFT_LIFETIME) | Q(created_at__lt=now - LIFETIME)
    Rollback.objects.filter(unwanted).delete()


def _build_entries(stores: Stores, rollback: Rollback, run_id: str) -> list[RollbackEntry]:
    """Return an unsaved entry for each memory that the rollback has something to say about."""
    revisions = plans.select_revisions(stores).filter(plans.match_bad_revisions(rollback))
    in_run = _find_run_handles(stores, run_id) if run_id else None
    handles: dict[str, None] = {}
    for handle in revisions.values_list("handle", flat=True).iterator():
        if in_run is None or handle in in_run:
            handles[handle] = None
        if len(handles) > limits.BULK_MEMORIES:
            break
    entries = [RollbackEntry(handle=handle) for handle in handles]
    if in_run:
        entries += plans.attribute_changes(stores, rollback, in_run)
    if len(entries) > limits.BULK_MEMORIES:
        raise Invalid(f"One undo takes up to {limits.BULK_MEMORIES:,} memories. Shorten the time.", field="since")
    return entries


def _find_run_handles(stores: Stores, run_id: str) -> set[str]:
    query = search.SearchQuery(where=equals(Field.RUN_ID, run_id))
    live = search.find_handles(stores, query, limit=limits.BULK_MEMORIES + 1)
    if len(live) > limits.BULK_MEMORIES:
        raise Invalid(f"This run has over {limits.BULK_MEMORIES:,} memories. Choose its agent instead.", field="run")
    trashed = trash.list_trashed(stores).values_list("handle", "snapshot").iterator()
    composed = compose(run_id)
    return {*live, *(handle for handle, snapshot in trashed if compose(snapshot.get("run_id") or "") == composed)}


def _launch(stores: Stores, rollback: Rollback) -> None:
    rollback.start()
    if rollback.total <= stores.chunk:  # Quicker done than waited for.
        rollback.run()
        rollback.refresh_from_db()


def _carry_out(stores: Stores, rollback: Rollback, entries: list[RollbackEntry]) -> None:
    """Undo the entries. Each memory is judged again, since it may have changed after the preview."""
    by_handle = plans.build_plans(stores, rollback, entries)
    wanted: dict[RollbackEntry, plans.UndoPlan] = {}
    skipped: dict[RollbackEntry, UndoVerdict] = {}
    for entry in entries:
        plan = by_handle.get(entry.handle)
        if not plan:
            skipped[entry] = UndoVerdict.GONE
        elif plan.verdict in (entry.verdict, UndoVerdict.REVERT):  # A revert finishes a restore that was cut off.
            wanted[entry] = plan
        elif plan.verdict is not UndoVerdict.UNCHANGED:
            skipped[entry] = UndoVerdict.OVERTAKEN if plan.verdict in UNDOABLE else plan.verdict
    _save_verdicts(skipped)
    entries_by_handle = {plan.memory.handle: entry for entry, plan in wanted.items()}
    for memories in chunk_by_app([plan.memory for plan in wanted.values()]):
        app_entries = [entries_by_handle[memory.handle] for memory in memories]
        _undo_in_app(stores, rollback, {entry: wanted[entry] for entry in app_entries})


def _undo_in_app(stores: Stores, rollback: Rollback, wanted: dict[RollbackEntry, plans.UndoPlan]) -> None:
    skipped: dict[RollbackEntry, UndoVerdict] = {}
    reason = Reason(ReasonCode.OTHER, rollback.ticket, NOTE, retract=rollback.retract)
    memories = {entry: plan.memory for entry, plan in wanted.items()}
    for act in (Act(Action.MEMORY_RESTORED, replace(reason, retract=False)), Act(Action.MEMORY_REVERTED, reason)):
        changes: dict[RollbackEntry, Add | Replace] = {}
        for entry, memory in memories.items():
            if act.action is Action.MEMORY_RESTORED and wanted[entry].in_trash:
                changes[entry] = Add(memory)
            elif act.action is Action.MEMORY_REVERTED and wanted[entry].fields:
                changes[entry] = Replace(memory, edits.with_fields(memory, wanted[entry].fields))
        for entry, outcome in zip(changes, commit(stores, act, [*changes.values()]), strict=True):
            memories[entry] = outcome.memory
            if outcome.status is not Status.DONE:
                skipped[entry] = UndoVerdict.OVERTAKEN
                del memories[entry]
    _save_verdicts(skipped)
    removals = {entry: memory for entry, memory in memories.items() if wanted[entry].verdict is UndoVerdict.REMOVE}
    if removals:
        with stores.atomic_if_local(removals.values()):
            _remove(stores, removals, reason)


def _remove(stores: Stores, removals: dict[RollbackEntry, Memory], reason: Reason) -> None:
    """Trash memories after a last look for an edit, a lock or a hold, since a delete names no revision."""
    memories = list(removals.values())
    if stores.is_local(memories):
        memories = stores.get_many(memory.handle for memory in memories)
    fingerprints = {memory.handle: memory.fingerprint for memory in memories}
    locked_handles, held = plans.find_locked_and_held(stores, memories)
    skipped: dict[RollbackEntry, UndoVerdict] = {}
    for entry, memory in removals.items():
        if fingerprints.get(memory.handle) != memory.fingerprint:
            skipped[entry] = UndoVerdict.OVERTAKEN
        elif memory.handle in locked_handles:
            skipped[entry] = UndoVerdict.LOCKED
        elif memory.handle in held:
            skipped[entry] = UndoVerdict.HELD
    _save_verdicts(skipped)
    removable = [memory for entry, memory in removals.items() if entry not in skipped]
    trash.trash_memories(stores, Act(Action.MEMORY_DELETED, reason), removable)


@locked()
def _save_verdicts(verdicts: dict[RollbackEntry, UndoVerdict]) -> None:
    for verdict in set(verdicts.values()):
        pks = [entry.pk for entry in verdicts if verdicts[entry] is verdict]
        RollbackEntry.objects.filter(pk__in=pks).update(verdict=verdict)
