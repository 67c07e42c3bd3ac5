"""Says why a search does not return a memory, by running the real search, and finds one that does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from memadmin.backends import filters
from memadmin.backends.contract import Hit
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import EVERYTHING, Condition, Field, Filter, Or, all_of, any_of, equals
from memadmin.backends.memory import MERGED, Memory
from memadmin.core import limits, validation
from memadmin.core.access import Access
from memadmin.core.errors import Conflict, NotFound
from memadmin.memories import agent_memories, records
from memadmin.memories.read import history, search
from memadmin.memories.stores import NO_SUCH_MEMORY, Stores
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import SCOPE_FIELDS, Question, ServedHit, format_filter, map_conditions
from memadmin.memories.write import trash
from memadmin.trail.actions import STATE_CHANGES, Action

MAX_MEMORIES_WITH_ID = 50
_TRASH_ACTIONS = (Action.MEMORY_DELETED, Action.MEMORY_RESTORED)

RankedHit = tuple[int, Hit]
Verdict = tuple["MissCause", str]  # A cause, and a sentence about it.


class MissCause(StrEnum):
    """Why a search does not return a memory. The first that applies is the one named."""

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
    cause: MissCause | None
    detail: str
    hits: list[Hit]  # What the search returns.
    ranked_hit: RankedHit | None = None  # The memory's rank and score, if the filter lets it in.
    suggestion: Question | None = None  # It has been run, and found the memory.


def find_by_id(access: Access, memory_id: str, *, near: Filter = EVERYTHING) -> tuple[Memory, bool]:
    """Return the accessible memory or record that has this id, and whether it is in the trash.

    An id is unique only within an app and a namespace. Of several, the one in the app that `near` names is meant.
    """
    stores = Stores(access)
    ids = search.list_id_spellings(validation.clean_id(memory_id, "memory_id"))
    where = equals(Field.ID, *ids, *stores.find_new_ids(ids).values())
    pages = stores.ask_backends(lambda store: store.page(where, limit=MAX_MEMORIES_WITH_ID))
    live = [memory for page in pages for memory in page.memories]
    found = live or [row.memory for row in trash.list_trashed(stores).filter(public_id__in=ids)]
    if not found:
        raise NotFound(NO_SUCH_MEMORY, field="memory_id")
    apps = all_of(*(part for part in filters.iter_required_conditions(near) if part.field is Field.APP_ID))
    found = [memory for memory in found if matches(apps, memory)] or found
    found = [memory for memory in found if not memory.namespace] or found
    if len({memory.handle for memory in found}) > 1:
        raise Conflict("Several memories have this id. Say which app's you mean.", code="ambiguous_id", field="app_id")
    return found[0], not live


def run_search(access: Access, question: Question, memory: Memory | None = None, *, exact: bool = False) -> list[Hit]:
    """Run the search or recall that an agent gets. For staff it leaves out all masked memories but `memory`."""
    access = access.as_preview()
    policy = Stores(access).masking_policy
    if policy.masked_tenants:
        by_id = [equals(Field.ID, memory.id)] if memory else []
        readable = any_of(policy.narrow_to_readable(EVERYTHING, by_words=True), *by_id)
        question = replace(question, where=all_of(question.where, readable))
    deep = question.limit == limits.ITEMS
    if question.for_records:
        return records.recall(access, question, brief=deep)
    return agent_memories.rank_memories(access, question, exact=exact, brief=deep).hits


def explain_search(access: Access, question: Question, memory: Memory, *, trashed: bool) -> Explanation:
    """Explain a search whose `access` is for one project, as the key's was. The caller has authorised the memory."""
    stores = Stores(access)
    hits = run_search(access, question, memory)
    is_accessible = stores.covers(memory.project_id, memory.app_id)
    if is_accessible and stores.get_tenant_of(memory).is_inactive:
        return Explanation(MissCause.SCOPE, "Its tenant is suspended, or is being deleted, so no key reaches it.", hits)
    ranked = _find_hit(hits, memory)
    if ranked:
        return Explanation(None, f"It was returned, as hit {ranked[0]} of {len(hits)}.", hits, ranked)
    if trashed:
        return Explanation(MissCause.DELETED, "It was deleted. Staff can restore it from the trash.", hits)
    verdict = _explain_state(question, memory) or _explain_filter(stores, question, memory)
    if not verdict:
        ranked = _find_rank(access, question, memory)
        verdict = _explain_rank(access, question, memory, ranked)
    candidates = _suggest_questions(access, question, memory, ranked) if is_accessible else ()
    successful = (candidate for candidate in candidates if _find_hit(run_search(access, candidate, memory), memory))
    return Explanation(*verdict, hits, ranked, next(successful, None))


def explain_traced(trace: Trace, memory: Memory, now: Explanation) -> Explanation:
    """Turn the explanation of a traced search, run again, into one of what the agent got. A rerun shows only today."""
    handles = [ServedHit(*hit).handle for hit in trace.served]
    if memory.handle in handles:
        detail = f"It was returned, as hit {handles.index(memory.handle) + 1} of {trace.count}."
        since = f" The same search does not return it now. {now.detail}" if now.cause else ""
        return replace(now, cause=None, detail=detail + since)
    first, *later = (version.revision for version in history.list_versions(memory))
    today = "" if now.cause else f" The same search returns it now, as hit {_format_rank(now)}."
    if first.at > trace.at:
        return replace(now, cause=MissCause.LATER, detail=f"It was written after this search.{today}")
    moves = [revision.action for revision in later if revision.at <= trace.at and revision.action in _TRASH_ACTIONS]
    if moves and moves[-1] == Action.MEMORY_DELETED:
        return replace(now, cause=MissCause.DELETED, detail=f"It was in the trash at the time of this search.{today}")
    states = [revision for revision in later if revision.action in STATE_CHANGES]
    earlier = [revision.action for revision in states if revision.at <= trace.at]
    was_superseded = bool(earlier) and earlier[-1] == Action.MEMORY_SUPERSEDED
    if was_superseded and Question.load(trace.question).latest_only:
        detail = f"It was superseded at the time, and this search leaves such memories out.{today}"
        return replace(now, cause=MissCause.OUTDATED, detail=detail)
    if now.cause is MissCause.OUTDATED and states and not was_superseded:
        return replace(now, cause=MissCause.UNKNOWN, detail=f"{_describe_absence(trace)} It has been superseded since.")
    if now.cause is MissCause.DELETED:
        detail = f"{_describe_absence(trace)} It has been deleted since, so it has no score."
        return replace(now, cause=MissCause.UNKNOWN, detail=detail)
    was_edited = any(revision.at > trace.at and revision.action not in _TRASH_ACTIONS for revision in later)
    if was_edited and not now.cause:
        detail = f"{_describe_absence(trace)} It has been changed since.{today}"
        return replace(now, cause=MissCause.CHANGED, detail=detail)
    return now if now.cause else replace(now, cause=MissCause.UNKNOWN, detail=_describe_absence(trace) + today)


def explain_untraced(now: Explanation) -> Explanation:
    """Word the explanation of a search that no agent made, so that it claims nothing about the past."""
    return now if now.cause else replace(now, detail=f"This search returns it now, as hit {_format_rank(now)}.")


def get_scope_ids(memory: Memory) -> dict[Field, str]:
    """Return the ids of the simplest scope that a memory is in: its first owner, and its app."""
    owners = [field for field in (Field.USER_ID, Field.AGENT_ID, Field.RUN_ID) if getattr(memory, field)]
    return {field: getattr(memory, field) for field in (*owners[:1], Field.APP_ID) if getattr(memory, field)}


def build_scope_filter(memory: Memory) -> Filter:
    if not memory.namespace:
        return all_of(*(equals(field, value) for field, value in get_scope_ids(memory).items()))
    by_subject = [equals(Field.SUBJECT, memory.subject)] if memory.subject else []
    in_app = filters.equals_or_absent(Field.APP_ID, memory.app_id)
    return all_of(in_app, equals(Field.NAMESPACE, memory.namespace), *by_subject)


def _find_hit(hits: list[Hit], memory: Memory) -> RankedHit | None:
    return next(((rank, hit) for rank, hit in enumerate(hits, 1) if hit.memory.handle == memory.handle), None)


def _explain_state(question: Question, memory: Memory) -> Verdict | None:
    if memory.expired and not question.show_expired:
        return MissCause.EXPIRED, f"It expired on {memory.expires_at or memory.expiration_date:%Y-%m-%d}."
    states = agent_memories.build_state_filter(latest_only=question.latest_only, include_merged=question.include_merged)
    if not matches(states, memory):
        return MissCause.OUTDATED, f"It was {memory.lifecycle_state}, and this search leaves such memories out."
    return None


def _explain_filter(stores: Stores, question: Question, memory: Memory) -> Verdict | None:
    if not stores.covers(memory.project_id, memory.app_id):
        return MissCause.SCOPE, "It belongs to another project or app than the agent's key."
    if bool(memory.namespace) != question.for_records:
        reason = "a record, which only `recall` reaches" if memory.namespace else "no record, so `recall` passes it by"
        return MissCause.SCOPE, f"It is {reason}."
    applied = agent_memories.expand_filter(stores, question.where)
    unmet = [(part, negated) for part, negated in filters.iter_conditions(applied) if matches(part, memory) == negated]
    if not matches(map_conditions(applied, _keep_id_condition), memory):
        ids = {part.field: getattr(memory, part.field) for part, _ in unmet if part.field in SCOPE_FIELDS}
        has = " and ".join(f"the {field} `{value}`" if value else f"no {field}" for field, value in ids.items())
        return MissCause.SCOPE, f"It has {has or 'other ids'}, and the search is for `{format_filter(question.where)}`."
    if not matches(applied, memory):
        others = [(part, negated) for part, negated in unmet if part.field not in SCOPE_FIELDS]
        words = [f"`{'not ' * negated}{format_filter(part)}`" for part, negated in others]
        return MissCause.FILTER, f"It does not meet {' or '.join(words[:3]) or 'the filter'}."
    if question.text_contains and not records.contains_text(memory, question.text_contains):
        return MissCause.FILTER, "It does not contain the words in `text_contains`."
    return None


def _keep_id_condition(condition: Condition, negated: bool) -> Filter:
    """Keep a condition on an id, and replace any other by one that the memory passes."""
    if condition.field in SCOPE_FIELDS:
        return condition
    return Or(()) if negated else EVERYTHING


def _find_rank(access: Access, question: Question, memory: Memory) -> RankedHit | None:
    deep = replace(question, limit=limits.ITEMS, threshold=0, offset=0)
    hits = run_search(access, deep, memory)
    ranked = _find_hit(hits, memory)
    if ranked or len(hits) < deep.limit or Stores(access).remotes or question.for_records:
        return ranked
    # Of a large scope only the likeliest were scored. Another would matter only if it beat the last of these.
    return _find_hit(run_search(access, deep, memory, exact=True), memory)


def _explain_rank(access: Access, question: Question, memory: Memory, ranked: RankedHit | None) -> Verdict:
    if ranked is None:
        edge = replace(question, limit=limits.ITEMS, offset=0)
        if len(run_search(access, edge, memory)) < edge.limit:
            return MissCause.THRESHOLD, "It scores too low for the store to return it."
        return MissCause.RANK, f"It is not among the best {limits.ITEMS:,}."
    rank, hit = ranked
    if hit.score < question.threshold:
        score = _round_down(hit.score)
        return MissCause.THRESHOLD, f"It scores {score:g}, under the threshold of {question.threshold:g}."
    if rank <= question.offset:
        return MissCause.RANK, f"It ranks {rank}, and the offset passes the first {question.offset} by."
    if rank <= question.offset + question.limit:
        return MissCause.RANK, f"It would rank {rank}, but only the likeliest of so large a scope are scored."
    return MissCause.RANK, f"It ranks {rank}, and the limit is {question.limit}."


def _suggest_questions(
    access: Access, question: Question, memory: Memory, ranked: RankedHit | None
) -> Iterator[Question]:
    """Yield questions that may find the memory, with the smallest change first."""
    if memory.namespace and (memory.expired or (not question.for_records and access.actor.is_agent)):
        return
    if _explain_filter(Stores(access), question, memory):
        query = question.query or memory.wording
        question = Question(query, build_scope_filter(memory), question.limit, question.threshold)
    question = replace(question, offset=0, show_expired=question.show_expired or memory.expired)
    if not memory.is_current:
        question = replace(question, latest_only=False, include_merged=memory.lifecycle_state == MERGED)
    if question.for_records:
        question = replace(question, threshold=0)
    ranked = ranked or _find_rank(access, question, memory)
    if ranked:
        rank, hit = ranked
        threshold = min(question.threshold, _round_down(hit.score))
        yield replace(question, limit=max(question.limit, rank), threshold=threshold)
    yield replace(question, query=memory.wording, threshold=0)


def _round_down(score: float) -> float:
    return max(math.floor(score * 1000) / 1000, 0)


def _describe_absence(trace: Trace) -> str:
    if trace.count > len(trace.served):
        return f"It was not among the first {len(trace.served)} hits, which are all that a trace keeps."
    return "It was not returned."


def _format_rank(now: Explanation) -> str:
    return f"{now.ranked_hit[0]} of {len(now.hits)}" if now.ranked_hit else ""
