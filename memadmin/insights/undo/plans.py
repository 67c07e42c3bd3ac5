"""Works out from the revisions which changes were a run's, what undoing them takes, and whether it may be done."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet

from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.memory import EDITABLE_FIELDS, Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.serialization import to_row
from memadmin.core.db.chunks import chunks
from memadmin.insights.corrections import retractions
from memadmin.insights.undo.models import UNDOABLE, Rollback, RollbackEntry, UndoVerdict
from memadmin.memories.models import Lock, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, trash
from memadmin.people import directory, suppression
from memadmin.people.models import Person
from memadmin.trail.actions import STATE_CHANGES, Action

PAUSE = timedelta(minutes=10)  # A run that has added nothing for this long is taken to have ended.
_ARRIVALS_AND_DELETES = (Action.MEMORY_ADDED, Action.MEMORY_IMPORTED, Action.MEMORY_RESTORED, Action.MEMORY_DELETED)
_WORDING = ("memory", "content")

Step = tuple[Revision, bool]  # A revision, and whether it is to be undone.
Conversation = tuple[str, str]  # A key, and the digest of a person's main id.


@dataclass(frozen=True)
class UndoPlan:
    memory: Memory
    in_trash: bool
    verdict: UndoVerdict
    fields: dict[str, Any] = field(default_factory=dict)  # Those to set back, named as in an export.

    def block(self, verdict: UndoVerdict) -> "UndoPlan":
        return replace(self, verdict=verdict, fields={})


def match_keys(rollback: Rollback) -> Q:
    return Q(actor__in=rollback.actors) if rollback.actors else Q(actor__startswith="key:")


def match_bad_revisions(rollback: Rollback) -> Q:
    """Return the condition for the revisions to undo. An entry may narrow it."""
    return match_keys(rollback) & Q(at__gte=rollback.since, at__lt=rollback.before)


def select_revisions(stores: Stores) -> QuerySet[Revision]:
    """Return the accessible revisions. Those of one app are written under its lock, so their keys give their order."""
    return stores.hidden.narrow_rows(_select_undoable().filter(in_scopes(stores.scopes))).order_by("pk")


def _select_undoable() -> QuerySet[Revision]:
    """Leave out supersessions. They end by themselves when the replacement is removed, and confirm nothing."""
    return Revision.objects.exclude(action__in=STATE_CHANGES)


def build_plans(stores: Stores, rollback: Rollback, entries: Sequence[RollbackEntry]) -> dict[str, UndoPlan]:
    """Return the plans by their entries' handles. A memory that is gone, or not accessible, has none."""
    handles = [entry.handle for entry in entries]
    moved = stores.find_forwards(handles)
    current = [moved.get(handle, handle) for handle in handles]
    narrowed = {handle: entry.revisions for handle, entry in zip(current, entries, strict=True)}
    trashed = {row.handle: row.memory for row in trash.list_trashed(stores).filter(handle__in=current)}
    memories = [*trashed.values(), *stores.get_many(handle for handle in current if handle not in trashed)]
    histories: dict[str, list[Step]] = defaultdict(list)
    marked = _select_undoable().annotate(bad=ExpressionWrapper(match_bad_revisions(rollback), BooleanField()))
    for revision in marked.filter(handle__in=current).order_by("-pk"):
        only = narrowed[revision.handle]
        histories[revision.handle].append((revision, revision.bad and (only is None or revision.pk in only)))
    drafts = [_build_plan(memory, memory.handle in trashed, histories[memory.handle]) for memory in memories]
    found = {plan.memory.handle: plan for plan in _block_forbidden(stores, _block_retracted(drafts))}
    return {asked: found[handle] for asked, handle in zip(handles, current, strict=True) if handle in found}


def _build_plan(memory: Memory, in_trash: bool, history: list[Step]) -> UndoPlan:
    """Plan to undo, field by field, what nobody has changed since. `history` is latest first."""
    state = to_row(memory, EDITABLE_FIELDS)
    earlier = {name: _find_earlier_value(name, value, history) for name, value in state.items()}
    fields = {name: value for name, value in earlier.items() if not _is_same(value, state[name])}
    moves = _take_latest_bad(step for step in history if step[0].action in _ARRIVALS_AND_DELETES)
    if moves and moves[-1].action != Action.MEMORY_DELETED and _is_untouched(moves[-1], state, history):
        if in_trash:
            return UndoPlan(memory, in_trash, UndoVerdict.UNCHANGED)
        # One that it took out of the trash goes back there as it was.
        was_restored = moves[-1].action == Action.MEMORY_RESTORED
        return UndoPlan(memory, in_trash, UndoVerdict.REMOVE, fields if was_restored else {})
    if in_trash and moves:
        return UndoPlan(memory, in_trash, UndoVerdict.RESTORE, fields)
    if fields and not in_trash:
        return UndoPlan(memory, in_trash, UndoVerdict.REVERT, fields)
    as_it_was = _is_as_before(state, in_trash, history)
    return UndoPlan(memory, in_trash, UndoVerdict.UNCHANGED if as_it_was else UndoVerdict.OVERTAKEN)


def _is_same(first: Any, second: Any) -> bool:
    return to_canonical_json(first) == to_canonical_json(second)


def _take_latest_bad(steps: Iterable[Step]) -> list[Revision]:
    return [revision for revision, _ in takewhile(lambda step: step[1], steps)]


def _is_untouched(arrival: Revision, state: dict[str, Any], history: list[Step]) -> bool:
    """Return whether nobody else has changed the memory since. Redacting a secret does not confirm the rest."""
    others = (revision for revision, bad in history if not bad and revision.action != Action.MEMORY_REDACTED)
    recorded = {name: value for revision, _ in reversed(history) for name, value in revision.after.items()}
    return all(revision.pk < arrival.pk for revision in others) and _is_same(state | recorded, state)


def _find_earlier_value(name: str, value: Any, history: list[Step]) -> Any:
    for revision in _take_latest_bad(step for step in history if name in step[0].after):
        if not _is_same(revision.after[name], value):  # It was changed directly at Mem0.
            break
        value = revision.before[name]
    return value


def _is_as_before(state: dict[str, Any], in_trash: bool, history: list[Step]) -> bool:
    """Return whether the memory is as it was before the first revision to undo."""
    undone = [revision for revision, bad in history if bad]
    if undone and undone[-1].action in (Action.MEMORY_ADDED, Action.MEMORY_RESTORED):
        return in_trash
    before = {name: value for revision in undone for name, value in revision.before.items()}
    return not in_trash and _is_same(state | before, state)


def _block_retracted(plans: list[UndoPlan]) -> list[UndoPlan]:
    """Block the plans that bring back what staff retracted from another memory, which would undo their correction."""
    reworded = (plan for plan in plans if plan.verdict is UndoVerdict.REVERT and plan.fields.keys() & _WORDING)
    returning = [*reworded, *(plan for plan in plans if plan.verdict is UndoVerdict.RESTORE)]
    results = [edits.with_fields(plan.memory, plan.fields) if plan.fields else plan.memory for plan in returning]
    wrong = {returning[index].memory.handle for index in retractions.find_restated(results)}
    return [plan.block(UndoVerdict.OVERTAKEN) if plan.memory.handle in wrong else plan for plan in plans]


def _block_forbidden(stores: Stores, plans: list[UndoPlan]) -> Iterator[UndoPlan]:
    """Block the plans that a lock, a legal hold or a person's wish forbids."""
    memories = [plan.memory for plan in plans]
    locked, held = find_locked_and_held(stores, memories)
    for plan, refusal in zip(plans, suppression.find_refusals(memories), strict=True):
        if plan.verdict is UndoVerdict.RESTORE:
            yield plan.block(UndoVerdict.REFUSED) if refusal else plan
        elif plan.verdict in UNDOABLE and plan.memory.handle in locked:
            yield plan.block(UndoVerdict.LOCKED)
        elif plan.verdict is UndoVerdict.REMOVE and plan.memory.handle in held:
            yield plan.block(UndoVerdict.HELD)
        else:
            yield plan


def find_locked_and_held(stores: Stores, memories: list[Memory]) -> tuple[set[str], set[str]]:
    handles = {memory.handle for memory in memories}
    locked = set(Lock.objects.filter(handle__in=handles).values_list("handle", flat=True))
    return locked, handles - {memory.handle for memory in trash.filter_deletable(stores, memories)}


def attribute_changes(stores: Stores, rollback: Rollback, in_run: Collection[str]) -> list[RollbackEntry]:
    """Return an unsaved entry for each memory outside `in_run` that the run may have changed in the rollback's time."""
    revisions = select_revisions(stores).filter(match_keys(rollback))
    adds = revisions.filter(action=Action.MEMORY_ADDED)
    own_adds = [row for handles in chunks(in_run) for row in _read_rows(adds.filter(handle__in=handles))]
    if not own_adds:
        return []
    mains = _get_main_digests({row.person for row in own_adds if row.person})
    own_times: dict[Conversation, list[datetime]] = defaultdict(list)
    for row in sorted(own_adds):
        own_times[row.actor, mains.get(row.person, "")].append(row.at)
    start = min(row.at for row in own_adds) - PAUSE
    end = max(row.at for row in own_adds) + PAUSE
    by_keys = Q(actor__in={row.actor for row in own_adds})
    other_runs = _find_other_runs(stores, adds.filter(by_keys, at__range=(start, end + PAUSE)), mains, in_run)

    entries: dict[str, RollbackEntry] = {}
    changes = revisions.filter(by_keys, at__gte=rollback.since, at__lt=rollback.before)
    for pk, handle, actor, person, at in _read_rows(changes.exclude(action=Action.MEMORY_ADDED)):
        if handle in in_run or not (person in mains or start <= at <= end):
            continue
        entry = entries.setdefault(handle, RollbackEntry(handle=handle, revisions=[], verdict=UndoVerdict.DOUBTFUL))
        conversation = actor, mains.get(person, "")
        if person in mains and _belongs_to_run(at, own_times.get(conversation, []), other_runs[conversation].values()):
            entry.revisions = [*(entry.revisions or []), pk]
            entry.verdict = ""  # It is judged by these revisions.
        else:
            entry.doubtful = True
    return list(entries.values())


def _read_rows(revisions: QuerySet[Revision]) -> Iterable[Any]:
    return revisions.values_list("pk", "handle", "actor", "person", "at", named=True).iterator()


def _get_main_digests(digests: Collection[str]) -> dict[str, str]:
    """Return the digest of the main id, for every id that these people have."""
    mains = {digest: digest for digest in digests}
    for chunk in chunks(digests):
        people = [person.main for person in Person.objects.filter(digest__in=chunk).select_related("alias_of")]
        by_key = {person.pk: person.digest for person in people}
        family = directory.include_aliases(people)
        mains |= {person.digest: by_key[person.alias_of_id or person.pk] for person in family}
    return mains


def _find_other_runs(
    stores: Stores, adds: QuerySet[Revision], mains: dict[str, str], in_run: Collection[str]
) -> dict[Conversation, dict[str, list[datetime]]]:
    """Return when each other run of these people added a memory."""
    rows = [row for row in _read_rows(adds) if row.person in mains and row.handle not in in_run]
    times: dict[Conversation, dict[str, list[datetime]]] = defaultdict(lambda: defaultdict(list))
    for chunk in chunks(rows):
        memories = retractions.get_live_or_trashed(stores, list({row.handle for row in chunk}))
        runs = {memory.handle: memory.run_id for memory in memories}
        for row in chunk:
            run_id = runs.get(row.handle)
            if run_id:
                times[row.actor, mains[row.person]][run_id].append(row.at)
    return times


def _belongs_to_run(at: datetime, own: list[datetime], other_runs: Iterable[list[datetime]]) -> bool:
    """Return whether a change at this time was the run's. Each list has the times of a run's adds, in order."""
    earlier = bisect_right(own, at)
    if not earlier or at - own[earlier - 1] > PAUSE:
        return False
    # Another run may edit before its first add, unless this one is seen to go on first.
    until = min([at + PAUSE, *own[earlier : earlier + 1]])
    return not any(times[0] <= until and times[-1] >= own[0] for times in other_runs)
