"""Says what became of a memory in a search that was traced. Running the search again shows only how it goes now."""

from dataclasses import replace

from memadmin.backends.memory import Memory
from memadmin.memories.read import history
from memadmin.memories.read.explanations import Explanation, MissCause
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import ServedHit
from memadmin.trail.actions import Action

_TRASH_ACTIONS = (Action.MEMORY_DELETED, Action.MEMORY_RESTORED)


def explain_traced(trace: Trace, memory: Memory, now: Explanation) -> Explanation:
    """Turn the explanation of the same search, run again, into one of what the agent got."""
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
    if now.cause is MissCause.DELETED:
        detail = f"{_describe_absence(trace)} It has been deleted since, so it has no score."
        return replace(now, cause=MissCause.UNKNOWN, detail=detail)
    was_edited = any(revision.at > trace.at and revision.action not in _TRASH_ACTIONS for revision in later)
    if was_edited and not now.cause:
        return replace(
            now, cause=MissCause.CHANGED, detail=f"{_describe_absence(trace)} It has been changed since.{today}"
        )
    return now if now.cause else replace(now, cause=MissCause.UNKNOWN, detail=_describe_absence(trace) + today)


def explain_untraced(now: Explanation) -> Explanation:
    """Word the explanation of a search that no agent made, so that it claims nothing about the past."""
    return now if now.cause else replace(now, detail=f"This search returns it now, as hit {_format_rank(now)}.")


def _describe_absence(trace: Trace) -> str:
    if trace.count > len(trace.served):
        return f"It was not among the first {len(trace.served)} hits, which are all that a trace keeps."
    return "It was not returned."


def _format_rank(now: Explanation) -> str:
    return f"{now.ranked_hit[0]} of {len(now.hits)}" if now.ranked_hit else ""
