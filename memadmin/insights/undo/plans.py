"""Works out, from a memory's revisions, what undoing some of them takes, and whether it may be done."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, Q

from memadmin.backends.filter_evaluation import canonical
from memadmin.backends.memory import EDITABLE, Memory
from memadmin.backends.serialization import to_row
from memadmin.insights.corrections import retractions
from memadmin.insights.undo.models import UNDOABLE, Entry, Rollback, Verdict
from memadmin.memories.models import Lock, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, trash
from memadmin.people import suppression
from memadmin.trail.actions import Action

_COMING_AND_GOING = (Action.MEMORY_ADDED, Action.MEMORY_IMPORTED, Action.MEMORY_RESTORED, Action.MEMORY_DELETED)
_WORDING = ("memory", "content")

Step = tuple[Revision, bool]  # And whether it is to be undone.


@dataclass(frozen=True)
class Plan:
    memory: Memory
    in_trash: bool
    verdict: Verdict
    fields: dict[str, Any] = field(default_factory=dict)  # Those to set back, named as in an export.


def by_its_keys(rollback: Rollback) -> Q:
    return Q(actor__in=rollback.actors) if rollback.actors else Q(actor__startswith="key:")


def blamed(rollback: Rollback) -> Q:
    """Return the condition for the revisions to undo. An entry may narrow it."""
    return by_its_keys(rollback) & Q(at__gte=rollback.since, at__lt=rollback.before)


def plans(stores: Stores, rollback: Rollback, entries: Sequence[Entry]) -> dict[str, Plan]:
    """Return the plans by their entries' handles. A memory that is gone, or out of reach, has none."""
    handles = [entry.handle for entry in entries]
    moved = stores.forwards(handles)
    current = [moved.get(handle, handle) for handle in handles]
    narrowed = {handle: entry.revisions for handle, entry in zip(current, entries, strict=True)}
    trashed = {row.handle: row.memory for row in trash.in_trash(stores).filter(handle__in=current)}
    memories = [*trashed.values(), *stores.get_many(handle for handle in current if handle not in trashed)]
    histories: dict[str, list[Step]] = defaultdict(list)
    marked = Revision.objects.annotate(bad=ExpressionWrapper(blamed(rollback), BooleanField()))
    for revision in marked.filter(handle__in=current).order_by("-pk"):
        only = narrowed[revision.handle]
        histories[revision.handle].append((revision, revision.bad and (only is None or revision.pk in only)))
    drafts = [_plan(memory, memory.handle in trashed, histories[memory.handle]) for memory in memories]
    found = {plan.memory.handle: plan for plan in _allowed(stores, _unless_retracted(drafts))}
    return {asked: found[handle] for asked, handle in zip(handles, current, strict=True) if handle in found}


def _plan(memory: Memory, in_trash: bool, history: list[Step]) -> Plan:
    """`history` is latest first. Only what nobody has changed since is undone, field by field."""
    state = to_row(memory, EDITABLE)
    earlier = {name: _earlier(name, value, history) for name, value in state.items()}
    fields = {name: value for name, value in earlier.items() if canonical(value) != canonical(state[name])}
    moves = _latest_bad(step for step in history if step[0].action in _COMING_AND_GOING)
    if moves and (arrival := moves[-1]).action != Action.MEMORY_DELETED and _untouched(arrival, state, history):
        if in_trash:
            return Plan(memory, in_trash, Verdict.UNCHANGED)
        # One that it took out of the trash goes back there as it was.
        return Plan(memory, in_trash, Verdict.REMOVE, fields if arrival.action == Action.MEMORY_RESTORED else {})
    if in_trash and moves:
        return Plan(memory, in_trash, Verdict.RESTORE, fields)
    if fields and not in_trash:
        return Plan(memory, in_trash, Verdict.REVERT, fields)
    as_it_was = _as_it_was(state, in_trash, history)
    return Plan(memory, in_trash, Verdict.UNCHANGED if as_it_was else Verdict.OVERTAKEN)


def _latest_bad(steps: Iterable[Step]) -> list[Revision]:
    return [revision for revision, _ in takewhile(lambda step: step[1], steps)]


def _untouched(arrival: Revision, state: dict[str, Any], history: list[Step]) -> bool:
    """Whether nobody else has changed the memory since. Taking a secret out of it does not vouch for the rest."""
    others = (revision for revision, bad in history if not bad and revision.action != Action.MEMORY_REDACTED)
    recorded = {name: value for revision, _ in reversed(history) for name, value in revision.after.items()}
    return all(revision.pk < arrival.pk for revision in others) and canonical(state | recorded) == canonical(state)


def _earlier(name: str, value: Any, history: list[Step]) -> Any:
    for revision in _latest_bad(step for step in history if name in step[0].after):
        if canonical(revision.after[name]) != canonical(value):  # It was changed directly at Mem0.
            break
        value = revision.before[name]
    return value


def _as_it_was(state: dict[str, Any], in_trash: bool, history: list[Step]) -> bool:
    """Whether the memory stands as it did before the first revision to undo."""
    undone = [revision for revision, bad in history if bad]
    if undone and undone[-1].action in (Action.MEMORY_ADDED, Action.MEMORY_RESTORED):
        return in_trash
    before = {name: value for revision in undone for name, value in revision.before.items()}
    return not in_trash and canonical(state | before) == canonical(state)


def _unless_retracted(drafts: list[Plan]) -> list[Plan]:
    """To bring back what staff called wrong in another memory would undo their correction."""
    returning = [
        (place, edits.edited(plan.memory, plan.fields) if plan.fields else plan.memory)
        for place, plan in enumerate(drafts)
        if plan.verdict is Verdict.RESTORE or (plan.verdict is Verdict.REVERT and plan.fields.keys() & _WORDING)
    ]
    wrong = {returning[at][0] for at in retractions.restated([memory for _, memory in returning])}
    return [
        replace(plan, verdict=Verdict.OVERTAKEN, fields={}) if place in wrong else plan
        for place, plan in enumerate(drafts)
    ]


def _allowed(stores: Stores, drafts: list[Plan]) -> list[Plan]:
    """The plans, but for what a lock, a hold or a person's wish forbids."""
    memories = [plan.memory for plan in drafts]
    locked = set(Lock.objects.filter(handle__in=[each.handle for each in memories]).values_list("handle", flat=True))
    free = {memory.handle for memory in trash.deletable(stores, memories)}

    def checked(plan: Plan, refused: bool) -> Plan:
        if plan.verdict is Verdict.RESTORE:
            return replace(plan, verdict=Verdict.REFUSED, fields={}) if refused else plan
        if plan.verdict in UNDOABLE and plan.memory.handle in locked:
            return replace(plan, verdict=Verdict.LOCKED, fields={})
        if plan.verdict is Verdict.REMOVE and plan.memory.handle not in free:
            return replace(plan, verdict=Verdict.HELD, fields={})
        return plan

    return [checked(plan, bool(refusal)) for plan, refusal in zip(drafts, suppression.refusals(memories), strict=True)]
