"""Groups what is believed about a person now by category, each fact with what it replaced."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from memadmin.backends.filters import CURRENT, Filter, Not, all_of, build_expired_filter
from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks
from memadmin.memories.models import Revision
from memadmin.memories.read import replacements
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.write.reasons import ReasonCode
from memadmin.trail.actions import Action

PAGE_SIZE = 200  # So that nearly everyone's categories are whole on one page.
_MOST_EARLIER = 3


@dataclass(frozen=True, repr=False)
class EarlierFact:
    text: str
    handle: str  # Of the superseded memory. Blank for an earlier wording of the same one.
    was_corrected: bool = False


@dataclass(frozen=True, repr=False)
class Belief:
    shown: DisplayedMemory
    earlier: list[EarlierFact]  # The latest first.


def build_believed_filter() -> Filter:
    return all_of(CURRENT, Not(build_expired_filter()))


def group_beliefs(
    stores: Stores, rows: Sequence[DisplayedMemory], outdated: Sequence[Memory]
) -> list[tuple[str, list[Belief]]]:
    """Return each fact once, under its first category. Those with none come last, under a blank."""
    readable = [row.memory for row in rows if not row.masked]
    replaced = replacements.trace_back(stores, readable, outdated)
    rewordings = _find_rewordings(readable)
    groups = defaultdict(list)
    for row in rows:
        memory = row.memory
        earlier = [EarlierFact(older.wording, older.handle) for older in replaced.get(memory.handle, [])]
        category = next(iter(memory.all_categories), "").replace("_", " ").strip().lower()
        groups[category].append(Belief(row, [*rewordings[memory.handle][:1], *earlier][:_MOST_EARLIER]))
    return sorted(groups.items(), key=lambda group: (not group[0], group[0]))


def _find_rewordings(memories: Sequence[Memory]) -> dict[str, list[EarlierFact]]:
    """Return, by handle, what each memory said before, the latest first."""
    found = defaultdict(list)
    hidden = set()
    for handles in chunks(memory.handle for memory in memories):
        revisions = Revision.objects.filter(handle__in=handles, before__has_key="memory").order_by("-at", "-pk")
        for handle, action, before, reason in revisions.values_list("handle", "action", "before", "reason"):
            if reason == ReasonCode.SENSITIVE:  # Staff took those words off the screen, and any before them.
                hidden.add(handle)
            if before["memory"] and handle not in hidden:
                found[handle].append(EarlierFact(before["memory"], "", action == Action.MEMORY_CORRECTED))
    return found
