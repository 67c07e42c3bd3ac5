"""Drafts a rollback, shows what it would do, and carries out no more than it showed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import CharField, Count, Exists, OuterRef, Q, Value
from django.db.models.functions import Concat
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.backends.contract import Add, Replace, Status
from memadmin.backends.filters import Field, equals
from memadmin.backends.local.sql import in_scopes
from memadmin.backends.memory import EDITABLE
from memadmin.backends.rows import to_row
from memadmin.core import limits, values
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.insights.undo.models import UNDOABLE, Entry, Rollback, Verdict
from memadmin.insights.undo.planning import Plan, blamed, plans
from memadmin.memories import editing, events, finding, trash
from memadmin.memories.commit import commit
from memadmin.memories.ledger import Act
from memadmin.memories.models import Revision
from memadmin.memories.reasons import Reason, ReasonCode
from memadmin.memories.stores import Shown, Stores
from memadmin.tenants import events as actor_events
from memadmin.tenants.models import Staff
from memadmin.tenants.reach import access_for, covered
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

PAGE_SIZE = 50
RECENT = 5
DRAFT_LIFETIME, LIFETIME = timedelta(days=1), timedelta(days=30)
NOTE = "A bad run was undone."


@dataclass(frozen=True)
class Row:
    entry: Entry
    shown: Shown
    changes: list[tuple[str, object, object]]  # A field's name, its value now, and the one it would go back to.


def suspects(access: Access) -> list[Key]:
    """The keys of the tenants in reach, and those of a project above that have acted in them."""
    homes = covered(access, Permission.DELETE)
    acted = Event.objects.filter(actor=OuterRef("as_actor"), chain__in=[home.chain for home in homes])
    above = Q(Exists(acted), agent__tenant__in=[home.parent_id for home in homes])
    keys = Key.objects.alias(as_actor=Concat(Value("key:"), "pk", output_field=CharField()))
    keys = keys.filter(Q(agent__tenant__in=homes) | above).select_related("agent__tenant")
    return list(keys.order_by("agent__tenant__path", "agent__name", "pk"))


def draft(
    access: Access, staff: Staff, *, keys: Sequence[Key] = (), run_id: str = "", since: datetime, before: datetime
) -> Rollback:
    """Fix which memories these keys, this run, or these keys in this run touched, and judge each. Nothing changes."""
    if not keys and not run_id:
        raise Invalid("Choose an agent or a key, or name a run.", field="who")
    if since >= before:
        raise Invalid("The end must come after the start.", field="until")
    stores = Stores(access, Permission.DELETE)
    rollback = Rollback(staff=staff, actors=[key.ref for key in keys], since=since, before=min(before, timezone.now()))
    handles = _touched(stores, rollback, run_id and values.clean_id(run_id, "run"))
    if not handles:
        raise Invalid("It added, changed and deleted nothing here in that time. Try an earlier start.", field="since")
    with transaction.atomic():
        rollback.total = len(handles)
        rollback.save()
        entries = (Entry(rollback=rollback, place=place, handle=handle) for place, handle in enumerate(handles))
        Entry.objects.bulk_create(entries, batch_size=limits.ITEMS)
    _launch(stores, rollback)
    return rollback


def get_rollback(staff: Staff, pk: int) -> Rollback:
    if rollback := Rollback.objects.filter(staff=staff, pk=pk).first():
        return rollback
    raise NotFound("There is no such undo of yours.")


def recent(staff: Staff) -> list[Rollback]:
    return list(Rollback.objects.filter(staff=staff, confirmed=True).order_by("-pk")[:RECENT])


def tally(rollback: Rollback) -> dict[Verdict, int]:
    counts = dict(rollback.entries.values_list("verdict").annotate(Count("pk")))
    return {verdict: counts[verdict] for verdict in Verdict if verdict in counts}


def page(access: Access, rollback: Rollback, verdict: Verdict, *, after: int | None = None) -> tuple[list[Row], str]:
    """Some of the memories with one verdict, and the cursor of the next."""
    stores = Stores(access)
    entries = rollback.entries.filter(verdict=verdict, place__gt=-1 if after is None else after).order_by("place")
    size = min(PAGE_SIZE, stores.chunk)
    some = list(entries[: size + 1])
    found = plans(stores, rollback, [entry.handle for entry in some[:size]])
    listed = [(entry, found[entry.handle]) for entry in some[:size] if entry.handle in found]
    memories = [plan.memory for _, plan in listed]
    events.record(stores, Action.MEMORY_LISTED, memories, rollback=rollback.pk)
    rows = [
        Row(entry, shown, [] if shown.masked else _changes(plan))
        for (entry, plan), shown in zip(listed, stores.show(memories), strict=True)
    ]
    return rows, str(some[size - 1].place) if some[size:] else ""


def confirm(access: Access, rollback: Rollback, *, ticket: str = "") -> None:
    access.require(Permission.DELETE)
    reason = Reason(ticket=ticket)
    with transaction.atomic():
        judged = Rollback.objects.filter(pk=rollback.pk, confirmed=False, state=Rollback.State.DONE)
        if not judged.update(confirmed=True, ticket=reason.ticket, state=Rollback.State.DRAFT, position=0):
            raise Conflict("This undo is not ready, or has been started already.")
        actor_events.record(access, Action.RUN_UNDONE, rollback=rollback.pk, keys=rollback.actors, ticket=ticket)
        rollback.start()
    _launch(Stores(access), rollback)


def retry(access: Access, rollback: Rollback) -> None:
    access.require(Permission.DELETE)
    _launch(Stores(access), rollback)


def work(rollback: Rollback) -> Iterator[int]:
    position = rollback.position
    while position < rollback.total:
        # Read afresh for each chunk, so that taking a role away stops the work too.
        access = access_for(Staff.objects.get(pk=rollback.staff_id))
        access.require(Permission.DELETE)
        stores = Stores(access, Permission.DELETE)
        entries = list(rollback.entries.filter(place__gte=position).order_by("place")[: stores.chunk])
        position += len(entries)
        if rollback.confirmed:
            _carry_out(stores, rollback, [entry for entry in entries if entry.verdict in UNDOABLE])
        else:
            found = plans(stores, rollback, [entry.handle for entry in entries])
            _judge({entry: found[entry.handle].verdict if entry.handle in found else Verdict.GONE for entry in entries})
        yield position


def drop_old() -> None:
    now = timezone.now()
    unwanted = Q(confirmed=False, created_at__lt=now - DRAFT_LIFETIME) | Q(created_at__lt=now - LIFETIME)
    Rollback.objects.filter(unwanted).delete()


def _touched(stores: Stores, rollback: Rollback, run_id: str) -> list[str]:
    revisions = Revision.objects.filter(in_scopes(stores.scopes), blamed(rollback)).order_by("pk")
    in_run = _in_run(stores, run_id) if run_id else None
    handles: dict[str, None] = {}
    for handle in revisions.values_list("handle", flat=True).iterator():
        if in_run is None or handle in in_run:
            handles[handle] = None
        if len(handles) > limits.BULK_MEMORIES:
            raise Invalid(f"One undo takes up to {limits.BULK_MEMORIES:,} memories. Shorten the time.", field="since")
    return list(handles)


def _in_run(stores: Stores, run_id: str) -> set[str]:
    live = finding.handles(stores, finding.Query(where=equals(Field.RUN_ID, run_id)), limit=limits.BULK_MEMORIES + 1)
    if len(live) > limits.BULK_MEMORIES:
        raise Invalid(f"This run has over {limits.BULK_MEMORIES:,} memories. Choose its agent instead.", field="run")
    trashed = trash.in_trash(stores).values_list("handle", "snapshot").iterator()
    return {*live, *(handle for handle, snapshot in trashed if snapshot.get("run_id") == run_id)}


def _launch(stores: Stores, rollback: Rollback) -> None:
    rollback.start()
    if rollback.total <= stores.chunk:  # Quicker done than waited for.
        rollback.run()
        rollback.refresh_from_db()


def _carry_out(stores: Stores, rollback: Rollback, entries: list[Entry]) -> None:
    """Each memory is judged again, since it may have changed after the preview."""
    found = plans(stores, rollback, [entry.handle for entry in entries])
    wanted: dict[Entry, Plan] = {}
    left: dict[Entry, Verdict] = {}
    for entry in entries:
        if not (plan := found.get(entry.handle)):
            left[entry] = Verdict.GONE
        elif plan.verdict in (entry.verdict, Verdict.REVERT):  # The second is the rest of a restore that was cut off.
            wanted[entry] = plan
        elif plan.verdict is not Verdict.UNCHANGED:
            left[entry] = Verdict.OVERTAKEN if plan.verdict in UNDOABLE else plan.verdict
    reason = Reason(ReasonCode.OTHER, rollback.ticket, NOTE)
    memories = {entry: plan.memory for entry, plan in wanted.items()}
    for action in (Action.MEMORY_RESTORED, Action.MEMORY_REVERTED):
        changes: dict[Entry, Add | Replace] = {}
        for entry, memory in memories.items():
            if action is Action.MEMORY_RESTORED and wanted[entry].in_trash:
                changes[entry] = Add(memory)
            elif action is Action.MEMORY_REVERTED and wanted[entry].fields:
                changes[entry] = Replace(memory, editing.edited(memory, wanted[entry].fields))
        for entry, outcome in zip(changes, commit(stores, Act(action, reason), [*changes.values()]), strict=True):
            memories[entry] = outcome.memory
            if outcome.status is not Status.DONE:
                left[entry] = Verdict.OVERTAKEN
                del memories[entry]
    going = [memory for entry, memory in memories.items() if wanted[entry].verdict is Verdict.REMOVE]
    trash.discard(stores, Act(Action.MEMORY_DELETED, reason), going)
    _judge(left)


@transaction.atomic
def _judge(verdicts: dict[Entry, Verdict]) -> None:
    for verdict in set(verdicts.values()):
        Entry.objects.filter(pk__in=[entry.pk for entry in verdicts if verdicts[entry] is verdict]).update(
            verdict=verdict
        )


def _changes(plan: Plan) -> list[tuple[str, object, object]]:
    now = to_row(plan.memory, EDITABLE)
    return [(name, now[name], value) for name, value in plan.fields.items() if plan.verdict is not Verdict.REMOVE]
