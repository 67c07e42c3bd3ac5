"""Works out what an add changes in the memory that already has its text. `docs/api.md` has the rules."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum, auto
from functools import cached_property
from itertools import takewhile
from typing import Any

from django.utils import timezone

from memadmin.backends.contract import Add, Outcome, Status
from memadmin.backends.filter_evaluation import canonical
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of, equals, exactly
from memadmin.backends.memory import Memory
from memadmin.core import validation
from memadmin.core.errors import Conflict, TooLarge
from memadmin.core.unicode import compose
from memadmin.memories.models import Lock, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import differences
from memadmin.people import directory, suppression
from memadmin.trail.actions import Action

RETRY_WINDOW = timedelta(minutes=10)  # Mem0's Python client waits five minutes before it gives up on a call.
_PRESENT = timedelta(minutes=1)  # A time this close to the clock's was not chosen by the caller.
_PRECISION = timedelta(seconds=1)  # Mem0 Platform keeps whole seconds.
_TICK = timedelta(microseconds=1)
_ABSENT = object()
_EXPIRED_TWIN = "Mem0 keeps a text only once, and has this one as an expired memory that cannot be renewed. Delete it."


class Unapplied(StrEnum):
    """Why some of a repeat was left out."""

    LOCKED = auto()
    IMMUTABLE = auto()
    KEPT = auto()
    CORRECTED = auto()
    BACKDATED = auto()
    TOO_LARGE = auto()
    STAYS_MUTABLE = auto()
    SUPERSEDED = auto()


EXPLANATIONS: dict[str, str] = {
    Unapplied.LOCKED: "Staff have locked the stored memory, so it was not changed.",
    Unapplied.IMMUTABLE: "The stored memory is immutable, so it was not changed.",
    # An agent may repeat its answer to the person, so the legal hold is not named.
    Unapplied.KEPT: "The stored memory has to be kept as it is, so it was not changed.",
    Unapplied.CORRECTED: "Staff corrected the stored memory's expiry, metadata or categories, and their values stay.",
    Unapplied.BACKDATED: "The stored memory is newer, so it keeps its time, its expiry and its metadata values.",
    Unapplied.TOO_LARGE: "The merged metadata, categories or tags would be over the limit, so the stored ones stay.",
    Unapplied.STAYS_MUTABLE: "A memory can be made immutable only when it is first stored, so this one was not.",
    Unapplied.SUPERSEDED: "Mem0 has replaced the stored memory with another. Delete it, and add the text again.",
}


@dataclass(frozen=True, repr=False)
class Renewal:
    stored: Memory
    after: Memory
    unapplied: tuple[str, ...]

    @cached_property
    def changes(self) -> bool:
        return any(differences(self.stored, self.after))


def explain(outcome: Outcome) -> str:
    """Return sentences on what a repeat left out, or a blank."""
    return " ".join(EXPLANATIONS[code] for code in outcome.unapplied)


def is_repeat(add: Add, outcome: Outcome) -> bool:
    return add.once and outcome.status is Status.EXISTS and not add.memory.namespace


def is_stored(stores: Stores, memory: Memory) -> bool:
    """Return whether adding this memory would only repeat one that is served."""
    text = compose(memory.wording.strip())
    ids = (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID, Field.NAMESPACE)
    owners = (exactly(field, getattr(memory, field)) for field in ids)
    where = all_of(_timeline(memory), *owners, Condition(Field.TEXT, Op.CONTAINS, text[:200]))
    candidates = (found for part in stores.backend_of(memory.project_id).walk(where) for found in part)
    served = (found for found in candidates if found.is_current and not found.expired)
    return any(compose(found.wording.strip()) == text for found in served)


def plan(stores: Stores, adds: Sequence[Add], outcomes: Sequence[Outcome]) -> dict[int, Renewal]:
    """Return, by its place in the call, what each repeat changes. Each starts from what the earlier ones left."""
    twins = {
        outcome.memory.handle: outcome.memory
        for add, outcome in zip(adds, outcomes, strict=True)
        if is_repeat(add, outcome)
    }
    latest = _already_latest(stores, adds, outcomes)
    obstacles, corrections = _obstacles(list(twins.values())), _corrections(twins)
    renewals: dict[int, Renewal] = {}
    written: Memory | None = None  # The last memory that this call has added or changed.
    for place, (add, outcome) in enumerate(zip(adds, outcomes, strict=True)):
        if outcome.status is Status.DONE:
            written = outcome.memory
        if not is_repeat(add, outcome):
            continue
        handle = outcome.memory.handle
        stored = twins[handle]
        is_latest = written.handle == handle if written else handle in latest
        renewal = _renewal(stored, add.memory, corrections[handle], is_latest=is_latest, previous=written)
        if renewal.changes and handle in obstacles:
            if stored.expired and not renewal.after.expired:  # Otherwise a new fact would stay hidden.
                raise Conflict(_EXPIRED_TWIN, code="expired_twin")
            renewal = Renewal(stored, stored, (obstacles[handle],))
        if renewal.after.created_at != stored.created_at:
            renewal = replace(renewal, after=_with_current_details(stores, renewal.after, add.memory))
        if renewal.changes:
            twins[handle] = written = renewal.after
        renewals[place] = renewal
    return renewals


def merge(stored: Memory, said: Memory, *, is_backdated: bool = False) -> tuple[Memory, list[Unapplied]]:
    """Return `stored` with the expiry, metadata and labels of `said`. A backdated repeat only fills gaps."""
    unapplied = [Unapplied.BACKDATED] if is_backdated else []
    metadata = stored.metadata | said.metadata
    if is_backdated:
        metadata |= stored.metadata
    categories = tuple(dict.fromkeys(stored.categories + said.categories))
    tags = tuple(dict.fromkeys(stored.tags + said.tags))
    try:
        validation.clean_object(metadata, "metadata")
        validation.clean_labels(categories, "categories")
        validation.clean_labels(tags, "tags")
    except TooLarge:
        metadata, categories, tags = stored.metadata, stored.categories, stored.tags
        unapplied.append(Unapplied.TOO_LARGE)
    expiry = stored.expiration_date if is_backdated else said.expiration_date
    return replace(stored, metadata=metadata, categories=categories, tags=tags, expiration_date=expiry), unapplied


def _renewal(
    stored: Memory, said: Memory, corrections: list[Revision], *, is_latest: bool, previous: Memory | None
) -> Renewal:
    is_backdated = not _is_present(said) and said.created_at <= stored.created_at - _PRECISION
    merged, unapplied = merge(stored, said, is_backdated=is_backdated)
    # Other stores take the text of an expired memory as new, so no correction of it counts.
    after = merged if stored.expired else _with_corrections(stored, merged, corrections)
    if any(differences(merged, after)):
        unapplied.append(Unapplied.CORRECTED)
    if said.immutable and not stored.immutable:
        unapplied.append(Unapplied.STAYS_MUTABLE)
    if not stored.is_current:  # Only Mem0 Platform answers with such a memory, and no call brings it back.
        unapplied.append(Unapplied.SUPERSEDED)
    is_retry = is_latest and _is_recent(stored, said) and not any(differences(stored, after))
    if not (is_backdated or is_retry):
        after = replace(after, created_at=max(stored.created_at, _time_of(said, previous)))
    return Renewal(stored, replace(after, updated_at=timezone.now()), tuple(unapplied))


def _already_latest(stores: Stores, adds: Sequence[Add], outcomes: Sequence[Outcome]) -> set[str]:
    """Return the handles that are their person's newest memories, in the order in which this call says them.

    A retry finds all its memories so. After "Lyon, Turin", another "Lyon" does not.
    """
    timelines: dict[Filter, list[tuple[Add, Outcome]]] = defaultdict(list)
    for add, outcome in zip(adds, outcomes, strict=True):
        if outcome.status is not Status.WITHHELD:
            timelines[_timeline(outcome.memory)].append((add, outcome))
    handles: set[str] = set()
    for timeline, pairs in timelines.items():
        if any(is_repeat(add, outcome) and _is_recent(outcome.memory, add.memory) for add, outcome in pairs):
            handles.update(_in_order(stores, timeline, pairs))
    return handles


def _in_order(stores: Stores, timeline: Filter, pairs: list[tuple[Add, Outcome]]) -> Iterator[str]:
    """Yield the call's handles, by their last mention, for as long as the end of the timeline has them in order."""
    mentioned = list(dict.fromkeys(outcome.memory.handle for _, outcome in reversed(pairs)))[::-1]
    # A memory that is dated in the future was not said in between.
    until = max(max(add.memory.created_at, outcome.memory.created_at) for add, outcome in pairs)
    where = all_of(timeline, Condition(Field.CREATED_AT, Op.LTE, until))
    newest = stores.backend_of(pairs[0][0].memory.project_id).page(where, limit=len(mentioned)).memories
    ending = list(takewhile(set(mentioned).__contains__, (memory.handle for memory in newest)))
    for handle in mentioned:
        if handle not in ending:
            return
        ending = ending[: ending.index(handle)]
        yield handle


def _timeline(memory: Memory) -> Filter:
    """Return the filter for the memories among which this one is older or newer: its person's, or else its scope's."""
    owners = [Field.SUBJECT] if memory.subject else [Field.SUBJECT, Field.AGENT_ID, Field.RUN_ID]
    ids = (exactly(field, getattr(memory, field)) for field in (Field.APP_ID, *owners))
    return all_of(equals(Field.PROJECT_ID, memory.project_id), *ids)


def _is_present(said: Memory) -> bool:
    return abs(timezone.now() - said.created_at) < _PRESENT


def _is_recent(stored: Memory, said: Memory) -> bool:
    return said.created_at - stored.created_at < (RETRY_WINDOW if _is_present(said) else _PRECISION)


def _time_of(said: Memory, previous: Memory | None) -> datetime:
    """Keep a call's memories in order, although they share a timestamp or Mem0 dated the previous one on arrival."""
    if previous and timedelta() <= previous.created_at - said.created_at < _PRESENT:
        return previous.created_at + _TICK
    return said.created_at


def _with_current_details(stores: Stores, renewed: Memory, said: Memory) -> Memory:
    """A person is named by their newest memory, so a new time must not bring back an old name or email address."""
    metadata = dict(renewed.metadata)
    for policy, attribute in (("name_key", "found_name"), ("email_key", "found_email")):
        key = stores.home_of(renewed).policy(policy)
        if isinstance(metadata.get(key), str) and key not in said.metadata:
            for person in directory.people_of([renewed]).values():
                metadata[key] = getattr(person, attribute) or metadata[key]
    return replace(renewed, metadata=metadata)


def _obstacles(memories: list[Memory]) -> dict[str, Unapplied]:
    """Return, by handle, what keeps a memory from being changed at all."""
    locks = Lock.objects.filter(handle__in=[memory.handle for memory in memories])
    return {
        # With a new time, it would escape the erasure that waits for a legal hold to end.
        **dict.fromkeys(suppression.predating_erasure(memories), Unapplied.KEPT),
        **dict.fromkeys(locks.values_list("handle", flat=True), Unapplied.LOCKED),
        **{memory.handle: Unapplied.IMMUTABLE for memory in memories if memory.immutable},
    }


def _corrections(handles: Collection[str]) -> dict[str, list[Revision]]:
    """Return staff's corrections by handle. What a merge in the review queue gave was nobody's choice of a value."""
    corrections = defaultdict(list)
    for revision in Revision.objects.filter(handle__in=handles, action=Action.MEMORY_CORRECTED, partner=""):
        corrections[revision.handle].append(revision)
    return corrections


def _with_corrections(stored: Memory, after: Memory, corrections: list[Revision]) -> Memory:
    """Return `after`, but with each value that staff corrected and that still stands as they left it."""
    metadata, categories, expiry = dict(after.metadata), after.categories, after.expiration_date
    for revision in corrections:
        if revision.after.get("expiration_date", _ABSENT) == (stored.expiration_date and str(stored.expiration_date)):
            expiry = stored.expiration_date
        removed = set(revision.before.get("categories", ())) - set(revision.after.get("categories", ()))
        categories = tuple(name for name in categories if name in stored.categories or name not in removed)
        was, corrected = revision.before.get("metadata", {}), revision.after.get("metadata", {})
        standing = _differing_keys(was, corrected) - _differing_keys(corrected, stored.metadata)
        metadata = _with_keys_of(metadata, stored.metadata, standing)
    return replace(after, metadata=metadata, categories=categories, expiration_date=expiry)


def _differing_keys(first: dict[str, Any], second: dict[str, Any]) -> set[str]:
    shared = first.keys() & second.keys()
    return (first.keys() ^ second.keys()) | {key for key in shared if canonical(first[key]) != canonical(second[key])}


def _with_keys_of(metadata: dict[str, Any], source: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Return `metadata` with these keys as `source` has them, or lacks them."""
    kept = {key: value for key, value in metadata.items() if key not in keys or key in source}
    return kept | {key: value for key, value in source.items() if key in keys}
