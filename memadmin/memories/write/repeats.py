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
from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of, equals, equals_or_absent
from memadmin.backends.memory import Memory
from memadmin.core import validation
from memadmin.core.errors import Conflict, TooLarge
from memadmin.core.unicode import compose
from memadmin.memories.models import Lock, Revision, Supersession
from memadmin.memories.stores import Stores
from memadmin.memories.write import guards
from memadmin.memories.write.revisions import diff_fields
from memadmin.people import directory, suppression
from memadmin.trail.actions import Action

RETRY_WINDOW = timedelta(minutes=10)  # Mem0's Python client waits five minutes before it gives up on a call.
_PRESENT = timedelta(minutes=1)  # A time this close to the clock's was not chosen by the caller.
_PRECISION = timedelta(seconds=1)  # Mem0 Platform keeps whole seconds.
_TICK = timedelta(microseconds=1)
_ABSENT = object()
_EXPIRED = "Mem0 keeps a text only once, and has this one as an expired memory that cannot be renewed. Delete it."


class SkipReason(StrEnum):
    """Says why a part of a repeat was left out."""

    LOCKED = auto()
    IMMUTABLE = auto()
    KEPT = auto()
    CORRECTED = auto()
    BACKDATED = auto()
    TOO_LARGE = auto()
    STAYS_MUTABLE = auto()
    SUPERSEDED = auto()


EXPLANATIONS: dict[str, str] = {
    SkipReason.LOCKED: "Staff have locked the stored memory, so it was not changed.",
    SkipReason.IMMUTABLE: "The stored memory is immutable, so it was not changed.",
    # An agent may repeat its answer to the person, so the legal hold is not named.
    SkipReason.KEPT: "The stored memory has to be kept as it is, so it was not changed.",
    SkipReason.CORRECTED: "Staff corrected the stored memory's expiry, metadata or categories, and their values stay.",
    SkipReason.BACKDATED: "The stored memory is newer, so it keeps its time, its expiry and its metadata values.",
    SkipReason.TOO_LARGE: "The merged metadata, categories or tags would be over the limit, so the stored ones stay.",
    SkipReason.STAYS_MUTABLE: "A memory can be made immutable only when it is first stored, so this one was not.",
    SkipReason.SUPERSEDED: "Mem0 has this text in a superseded memory. Delete that, and add the text again.",
}


@dataclass(frozen=True, repr=False)
class Renewal:
    stored: Memory
    after: Memory
    unapplied: tuple[str, ...]

    @cached_property
    def changes(self) -> bool:
        return any(diff_fields(self.stored, self.after))


def explain_unapplied(outcome: Outcome) -> str:
    """Return sentences on what a repeat left out, or a blank."""
    return " ".join(EXPLANATIONS[code] for code in outcome.unapplied)


def is_repeat(add: Add, outcome: Outcome) -> bool:
    return add.once and outcome.status is Status.EXISTS and not add.memory.namespace


def revives(add: Add, outcome: Outcome) -> bool:
    """Return whether an add says again what memadmin has superseded. Mem0 Platform would not store that as new."""
    if not is_repeat(add, outcome) or outcome.memory.is_current or not _is_dated_now(add.memory):
        return False
    is_unasked = Supersession.objects.filter(handle=outcome.memory.handle, unasked=True).exists()
    return is_unasked and not guards.find_protected([outcome.memory])


def is_stored(stores: Stores, memory: Memory) -> bool:
    """Return whether adding this memory would only repeat one that is served."""
    text = compose(memory.wording.strip())
    ids = (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID, Field.NAMESPACE)
    owners = (equals_or_absent(field, getattr(memory, field)) for field in ids)
    where = all_of(_build_timeline_filter(memory), *owners, Condition(Field.TEXT, Op.CONTAINS, text[:200]))
    candidates = (found for page in stores.get_backend(memory.project_id).walk(where) for found in page)
    served = (found for found in candidates if found.is_current and not found.expired)
    return any(compose(found.wording.strip()) == text for found in served)


def plan_renewals(stores: Stores, adds: Sequence[Add], outcomes: Sequence[Outcome]) -> dict[int, Renewal]:
    """Return what each repeat changes, by its index in the call. Each starts from what the earlier ones left."""
    memories = (outcome.memory for add, outcome in zip(adds, outcomes, strict=True) if is_repeat(add, outcome))
    repeated = {memory.handle: memory for memory in memories}
    latest = _find_already_latest(stores, adds, outcomes)
    obstacles = _find_obstacles(list(repeated.values()))
    corrections = _find_corrections(repeated)
    renewals: dict[int, Renewal] = {}
    written: Memory | None = None  # The last memory that this call has added or changed.
    for index, (add, outcome) in enumerate(zip(adds, outcomes, strict=True)):
        if outcome.status is Status.DONE:
            written = outcome.memory
        if not is_repeat(add, outcome):
            continue
        handle = outcome.memory.handle
        stored = repeated[handle]
        is_latest = written.handle == handle if written else handle in latest
        renewal = _plan_renewal(stored, add.memory, corrections[handle], is_latest=is_latest, previous=written)
        if renewal.changes and handle in obstacles:
            if stored.expired and not renewal.after.expired:  # Otherwise a new fact would stay hidden.
                raise Conflict(_EXPIRED, code="expired_twin")
            renewal = Renewal(stored, stored, (obstacles[handle],))
        if renewal.after.created_at != stored.created_at:
            renewal = replace(renewal, after=_with_current_details(stores, renewal.after, add.memory))
        if renewal.changes:
            written = renewal.after
            repeated[handle] = written
        renewals[index] = renewal
    return renewals


def merge_repeat(stored: Memory, incoming: Memory, *, is_backdated: bool = False) -> tuple[Memory, list[SkipReason]]:
    """Return `stored` with the expiry, metadata and labels of `incoming`. A backdated repeat only fills gaps."""
    unapplied = [SkipReason.BACKDATED] if is_backdated else []
    metadata = stored.metadata | incoming.metadata
    if is_backdated:
        metadata |= stored.metadata
    categories = tuple(dict.fromkeys(stored.categories + incoming.categories))
    tags = tuple(dict.fromkeys(stored.tags + incoming.tags))
    try:
        validation.clean_object(metadata, "metadata")
        validation.clean_labels(categories, "categories")
        validation.clean_labels(tags, "tags")
        merged = replace(stored, metadata=metadata, categories=categories, tags=tags)
    except TooLarge:
        merged = stored
        unapplied.append(SkipReason.TOO_LARGE)
    expiry = stored.expiration_date if is_backdated else incoming.expiration_date
    return replace(merged, expiration_date=expiry), unapplied


def _plan_renewal(
    stored: Memory, incoming: Memory, corrections: list[Revision], *, is_latest: bool, previous: Memory | None
) -> Renewal:
    is_backdated = not _is_dated_now(incoming) and incoming.created_at <= stored.created_at - _PRECISION
    merged, unapplied = merge_repeat(stored, incoming, is_backdated=is_backdated)
    # Other stores take the text of an expired memory as new, so no correction of it counts.
    after = merged if stored.expired else _with_corrections(stored, merged, corrections)
    if any(diff_fields(merged, after)):
        unapplied.append(SkipReason.CORRECTED)
    if incoming.immutable and not stored.immutable:
        unapplied.append(SkipReason.STAYS_MUTABLE)
    if not stored.is_current:  # Only Mem0 Platform answers with such a memory, and no call brings it back.
        unapplied.append(SkipReason.SUPERSEDED)
    is_retry = is_latest and _is_recent(stored, incoming) and not any(diff_fields(stored, after))
    if not (is_backdated or is_retry):
        after = replace(after, created_at=max(stored.created_at, _choose_created_at(incoming, previous)))
    return Renewal(stored, replace(after, updated_at=timezone.now()), tuple(unapplied))


def _find_already_latest(stores: Stores, adds: Sequence[Add], outcomes: Sequence[Outcome]) -> set[str]:
    """Return the handles that are already their person's newest memories, in the order in which this call adds them.

    That is true of all the memories of a retry. It is not true of another "Lyon" after "Lyon, Turin".
    """
    timelines: dict[Filter, list[tuple[Add, Outcome]]] = defaultdict(list)
    for add, outcome in zip(adds, outcomes, strict=True):
        if outcome.status is not Status.WITHHELD:
            timelines[_build_timeline_filter(outcome.memory)].append((add, outcome))
    handles: set[str] = set()
    for timeline, pairs in timelines.items():
        if any(is_repeat(add, outcome) and _is_recent(outcome.memory, add.memory) for add, outcome in pairs):
            handles.update(_match_timeline_end(stores, timeline, pairs))
    return handles


def _match_timeline_end(stores: Stores, timeline: Filter, pairs: list[tuple[Add, Outcome]]) -> Iterator[str]:
    """Yield the call's handles, by their last mention, for as long as the end of the timeline has them in order."""
    mentioned = list(dict.fromkeys(outcome.memory.handle for _, outcome in reversed(pairs)))[::-1]
    # A memory that is dated in the future was not said in between.
    until = max(max(add.memory.created_at, outcome.memory.created_at) for add, outcome in pairs)
    where = all_of(timeline, Condition(Field.CREATED_AT, Op.LTE, until))
    newest = stores.get_backend(pairs[0][0].memory.project_id).page(where, limit=len(mentioned)).memories
    ending = list(takewhile(set(mentioned).__contains__, (memory.handle for memory in newest)))
    for handle in mentioned:
        if handle not in ending:
            return
        ending = ending[: ending.index(handle)]
        yield handle


def _build_timeline_filter(memory: Memory) -> Filter:
    """Return the filter for the memories among which this one is older or newer: its person's, or else its scope's."""
    owners = [Field.SUBJECT] if memory.subject else [Field.SUBJECT, Field.AGENT_ID, Field.RUN_ID]
    ids = (equals_or_absent(field, getattr(memory, field)) for field in (Field.APP_ID, *owners))
    return all_of(equals(Field.PROJECT_ID, memory.project_id), *ids)


def _is_dated_now(incoming: Memory) -> bool:
    return abs(timezone.now() - incoming.created_at) < _PRESENT


def _is_recent(stored: Memory, incoming: Memory) -> bool:
    return incoming.created_at - stored.created_at < (RETRY_WINDOW if _is_dated_now(incoming) else _PRECISION)


def _choose_created_at(incoming: Memory, previous: Memory | None) -> datetime:
    """Keep a call's memories in order, although they share a timestamp or Mem0 dated the previous one on arrival."""
    if previous and timedelta() <= previous.created_at - incoming.created_at < _PRESENT:
        return previous.created_at + _TICK
    return incoming.created_at


def _with_current_details(stores: Stores, renewed: Memory, incoming: Memory) -> Memory:
    """Return the memory with its person's current name and email, since a person is named by their newest memory."""
    metadata = dict(renewed.metadata)
    for policy, attribute in (("name_key", "found_name"), ("email_key", "found_email")):
        key = stores.get_tenant_of(renewed).policy(policy)
        if isinstance(metadata.get(key), str) and key not in incoming.metadata:
            for person in directory.find_subjects([renewed]).values():
                metadata[key] = getattr(person, attribute) or metadata[key]
    return replace(renewed, metadata=metadata)


def _find_obstacles(memories: list[Memory]) -> dict[str, SkipReason]:
    """Return, by handle, what keeps a memory from being changed at all."""
    locks = Lock.objects.filter(handle__in=[memory.handle for memory in memories])
    return {
        # With a new time, it would escape the erasure that waits for a legal hold to end.
        **dict.fromkeys(suppression.find_erased_handles(memories), SkipReason.KEPT),
        **dict.fromkeys(locks.values_list("handle", flat=True), SkipReason.LOCKED),
        **{memory.handle: SkipReason.IMMUTABLE for memory in memories if memory.immutable},
    }


def _find_corrections(handles: Collection[str]) -> dict[str, list[Revision]]:
    """Return staff's corrections by handle. What a merge in the review queue gave was nobody's choice of a value."""
    corrections = defaultdict(list)
    for revision in Revision.objects.filter(handle__in=handles, action=Action.MEMORY_CORRECTED, partner=""):
        corrections[revision.handle].append(revision)
    return corrections


def _with_corrections(stored: Memory, after: Memory, corrections: list[Revision]) -> Memory:
    """Return `after`, but with each value that staff corrected and that still stands as they left it."""
    metadata = dict(after.metadata)
    categories = after.categories
    expiry = after.expiration_date
    stored_expiry = str(stored.expiration_date) if stored.expiration_date else None
    for revision in corrections:
        if revision.after.get("expiration_date", _ABSENT) == stored_expiry:
            expiry = stored.expiration_date
        removed = set(revision.before.get("categories", ())) - set(revision.after.get("categories", ()))
        categories = tuple(name for name in categories if name in stored.categories or name not in removed)
        corrected = revision.after.get("metadata", {})
        keys = _diff_keys(revision.before.get("metadata", {}), corrected) - _diff_keys(corrected, stored.metadata)
        # Each of those keys stays as the stored memory has it, or lacks it.
        metadata = {key: value for key, value in metadata.items() if key not in keys or key in stored.metadata}
        metadata |= {key: value for key, value in stored.metadata.items() if key in keys}
    return replace(after, metadata=metadata, categories=categories, expiration_date=expiry)


def _diff_keys(first: dict[str, Any], second: dict[str, Any]) -> set[str]:
    shared = first.keys() & second.keys()
    changed = {key for key in shared if to_canonical_json(first[key]) != to_canonical_json(second[key])}
    return changed | (first.keys() ^ second.keys())
