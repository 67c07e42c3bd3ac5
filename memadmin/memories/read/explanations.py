"""Says why a search does not return a memory, by running the real search, and finds one that does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from memadmin.backends.contract import Hit
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import (
    EVERYTHING,
    Condition,
    Field,
    Filter,
    Or,
    all_of,
    any_of,
    conditions,
    equals,
    exactly,
    required,
)
from memadmin.backends.memory import MERGED, Memory
from memadmin.core import limits, validation
from memadmin.core.access import Access
from memadmin.core.errors import Conflict, NotFound
from memadmin.memories import agent_memories, records
from memadmin.memories.read import search
from memadmin.memories.stores import MISSING, Stores
from memadmin.memories.traces.queries import WHOSE, Question, in_words, mapped
from memadmin.memories.write import trash

NAMESAKES = 50


class Cause(StrEnum):
    """The first that applies is the one named."""

    DELETED = auto()
    EXPIRED = auto()
    OUTDATED = auto()
    SCOPE = auto()
    FILTER = auto()
    THRESHOLD = auto()
    RANK = auto()
    # Only a trace can show these.
    LATER = auto()
    CHANGED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, repr=False)
class Explanation:
    cause: Cause | None
    detail: str
    hits: list[Hit]  # What the search returns.
    own: tuple[int, Hit] | None = None  # The memory's rank and score, if the filter lets it in.
    suggestion: Question | None = None  # It has been run, and found the memory.


def named(access: Access, memory_id: str, *, near: Filter = EVERYTHING) -> tuple[Memory, bool]:
    """The memory or record in reach that has this id, and whether it is in the trash.

    An id is unique only within an app and a namespace. Of several, the one in the app that `near` names is meant.
    """
    stores, ids = Stores(access), search.spellings(validation.clean_id(memory_id, "memory_id"))
    where = equals(Field.ID, *ids, *stores.new_ids(ids).values())
    found = [
        (each, False)
        for page in stores.ask_backends(lambda store: store.page(where, limit=NAMESAKES))
        for each in page.memories
    ]
    trashed = (row.memory for row in trash.in_trash(stores).filter(public_id__in=ids))
    if not (found := found or [(each, True) for each in trashed]):
        raise NotFound(MISSING, field="memory_id")
    apps = all_of(*(each for each in required(near) if each.field is Field.APP_ID))
    for likelier in (lambda memory: matches(apps, memory), lambda memory: not memory.namespace):
        found = [each for each in found if likelier(each[0])] or found
    if len({memory.handle for memory, _ in found}) > 1:
        raise Conflict("Several memories have this id. Say which app's you mean.", code="ambiguous_id", field="app_id")
    return found[0]


def run(access: Access, asked: Question, memory: Memory | None = None, *, exact: bool = False) -> list[Hit]:
    """The search or recall that an agent gets. For staff it passes masked memories by, but for the one opened."""
    access = access.as_preview()
    if (veil := Stores(access).veil).homes:
        opened = [equals(Field.ID, memory.id)] if memory else []
        asked = replace(asked, where=all_of(asked.where, any_of(veil.narrowed(EVERYTHING, by_words=True), *opened)))
    deep = asked.limit == limits.ITEMS
    if asked.for_records:
        return records.recall(access, asked, brief=deep)
    return agent_memories.ranking(access, asked, exact=exact, brief=deep).hits


def explain(access: Access, asked: Question, memory: Memory, *, trashed: bool) -> Explanation:
    """`access` reaches one project, as the key did. The caller has authorised the memory."""
    stores, hits = Stores(access), run(access, asked, memory)
    if stores.covers(memory.project_id, memory.app_id) and stores.home_of(memory).stopped:
        return Explanation(Cause.SCOPE, "Its tenant is suspended, or is being deleted, so no key reaches it.", hits)
    if own := _place(hits, memory):
        return Explanation(None, f"It was returned, as hit {own[0]} of {len(hits)}.", hits, own)
    if trashed:
        return Explanation(Cause.DELETED, "It was deleted. Staff can restore it from the trash.", hits)
    if not (verdict := _barred(stores, asked, memory)):
        own = _ranked(access, asked, memory)
        verdict = _outranked(stores, asked, memory, own)
    tries = _suggestions(access, asked, memory, own) if stores.covers(memory.project_id, memory.app_id) else ()
    return Explanation(*verdict, hits, own, next((t for t in tries if _place(run(access, t, memory), memory)), None))


def own_ids(memory: Memory) -> dict[Field, str]:
    """The plainest scope that a memory is in."""
    owner = next((each for each in (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID) if getattr(memory, each)), None)
    return {field: value for field in (owner, Field.APP_ID) if field and (value := getattr(memory, field))}


def own_scope(memory: Memory) -> Filter:
    if memory.namespace:
        whose = {Field.NAMESPACE: memory.namespace, Field.SUBJECT: memory.subject}
        return all_of(exactly(Field.APP_ID, memory.app_id), *_equal(whose))
    return all_of(*_equal(own_ids(memory)))


def _equal(ids: dict[Field, str] | dict[Field, str | None]) -> list[Filter]:
    return [equals(field, value) for field, value in ids.items() if value]


def _place(hits: list[Hit], memory: Memory) -> tuple[int, Hit] | None:
    return next(((rank, hit) for rank, hit in enumerate(hits, 1) if hit.memory.handle == memory.handle), None)


def _barred(stores: Stores, asked: Question, memory: Memory) -> tuple[Cause, str] | None:
    """What keeps it from being scored at all."""
    if memory.expired and not asked.show_expired:
        return Cause.EXPIRED, f"It expired on {memory.expires_at or memory.expiration_date:%Y-%m-%d}."
    if not matches(agent_memories.by_state(latest_only=asked.latest_only, include_merged=asked.include_merged), memory):
        return Cause.OUTDATED, f"It was {memory.lifecycle_state}, and this search leaves such memories out."
    return _filtered(stores, asked, memory)


def _filtered(stores: Stores, asked: Question, memory: Memory) -> tuple[Cause, str] | None:
    if not stores.covers(memory.project_id, memory.app_id):
        return Cause.SCOPE, "It belongs to another project or app than the agent's key."
    if bool(memory.namespace) != asked.for_records:
        reached = "a record, which only `recall` reaches" if memory.namespace else "no record, so `recall` passes it by"
        return Cause.SCOPE, f"It is {reached}."
    applied = agent_memories.as_applied(stores, asked.where)
    if not matches(mapped(applied, _ids_only), memory):
        differing = dict.fromkeys(each.field for each in _unmet(applied, memory) if each.field in WHOSE)
        has = (f"the {field} `{value}`" if (value := getattr(memory, field)) else f"no {field}" for field in differing)
        return (
            Cause.SCOPE,
            f"It has {' and '.join(has) or 'other ids'}, and the search is for `{in_words(asked.where)}`.",
        )
    if not matches(applied, memory):
        unmet = [(each, negated) for each, negated in conditions(applied) if matches(each, memory) == negated]
        words = [f"`{'not ' * negated}{in_words(each)}`" for each, negated in unmet if each.field not in WHOSE]
        return Cause.FILTER, f"It does not meet {' or '.join(words[:3]) or 'the filter'}."
    if asked.text_contains and not records.contains(memory, asked.text_contains):
        return Cause.FILTER, "It does not hold the words in `text_contains`."
    return None


def _ids_only(condition: Condition, negated: bool) -> Filter:
    """Any other condition is taken to go the memory's way."""
    return condition if condition.field in WHOSE else Or(()) if negated else EVERYTHING


def _unmet(where: Filter, memory: Memory) -> Iterator[Condition]:
    return (each for each, negated in conditions(where) if matches(each, memory) == negated)


def _ranked(access: Access, asked: Question, memory: Memory) -> tuple[int, Hit] | None:
    deep = replace(asked, limit=limits.ITEMS, threshold=0, offset=0)
    if (own := _place(hits := run(access, deep, memory), memory)) or len(hits) < deep.limit:
        return own
    # Of a large scope only the likeliest were scored. Another would matter only if it beat the last of these.
    return (
        None if Stores(access).remotes or asked.for_records else _place(run(access, deep, memory, exact=True), memory)
    )


def _outranked(stores: Stores, asked: Question, memory: Memory, own: tuple[int, Hit] | None) -> tuple[Cause, str]:
    if own is None:
        edge = replace(asked, limit=limits.ITEMS, offset=0)
        if len(run(stores.access, edge, memory)) < edge.limit:
            return Cause.THRESHOLD, "It scores too low for the store to return it."
        return Cause.RANK, f"It is not among the best {limits.ITEMS:,}."
    rank, hit = own
    if hit.score < asked.threshold:
        return Cause.THRESHOLD, f"It scores {_floored(hit.score):g}, under the threshold of {asked.threshold:g}."
    if rank <= asked.offset:
        return Cause.RANK, f"It ranks {rank}, and the offset passes the first {asked.offset} by."
    if rank <= asked.offset + asked.limit:
        return Cause.RANK, f"It would rank {rank}, but only the likeliest of so large a scope are scored."
    return Cause.RANK, f"It ranks {rank}, and the limit is {asked.limit}."


def _suggestions(access: Access, asked: Question, memory: Memory, own: tuple[int, Hit] | None) -> Iterator[Question]:
    """The smallest change first."""
    if memory.namespace and (memory.expired or (not asked.for_records and access.actor.is_agent)):
        return
    if _filtered(Stores(access), asked, memory):
        asked = Question(asked.query or memory.wording, own_scope(memory), asked.limit, asked.threshold)
    asked = replace(asked, offset=0, show_expired=asked.show_expired or memory.expired)
    if not memory.is_current:
        asked = replace(asked, latest_only=False, include_merged=memory.lifecycle_state == MERGED)
    if asked.for_records:
        asked = replace(asked, threshold=0)
    if own := own or _ranked(access, asked, memory):
        rank, hit = own
        yield replace(asked, limit=max(asked.limit, rank), threshold=min(asked.threshold, _floored(hit.score)))
    yield replace(asked, query=memory.wording, threshold=0)


def _floored(score: float) -> float:
    return max(math.floor(score * 1000) / 1000, 0)
