"""Verifies a copy by reading both sides again and comparing their counts and fields."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.filters import EVERYTHING
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.memories.transfer.copies import CopyRoute


@dataclass
class CopyComparison:
    source: int = 0  # The source's memories that belong in the target.
    target: int = 0  # All of the target's memories, copied or not.
    target_exact: bool = True
    same: int = 0
    in_trash: int = 0
    missing: int = 0
    differing: int = 0
    fields: Counter[str] = field(default_factory=Counter)  # In how many memories each field differs.
    regenerated: Counter[str] = field(default_factory=Counter)  # The same, for fields that Mem0 sets by itself.


def compare_sides(route: CopyRoute, result: CopyComparison) -> Iterator[int]:
    """Compare both sides into `result`, and yield how many memories each step dealt with."""
    for chunk in route.read_chunks():
        for memory, counterpart in zip(map(route.adapt_to_target, chunk), route.find_counterparts(chunk), strict=True):
            if not memory:
                continue
            result.source += 1
            if isinstance(counterpart, Memory):
                _compare_fields(memory, counterpart, result, remote=bool(route.target.remotes))
            elif counterpart:
                result.in_trash += 1
            else:
                result.missing += 1
        yield len(chunk)
    count = route.target.count(EVERYTHING)
    result.target = count.value
    result.target_exact = count.exact


def _compare_fields(memory: Memory, counterpart: Memory, result: CopyComparison, *, remote: bool) -> None:
    regenerated = {"id", "updated_at"} if remote or memory.origin else set()
    if regenerated and not memory.categories:
        regenerated.add("categories")
    if regenerated:  # Mem0 Platform keeps whole seconds.
        memory = replace(memory, created_at=memory.created_at.replace(microsecond=0))
        counterpart = replace(counterpart, created_at=counterpart.created_at.replace(microsecond=0))
    source_row = to_row(memory)
    target_row = to_row(counterpart)
    changed = {
        name for name in source_row if to_canonical_json(source_row[name]) != to_canonical_json(target_row[name])
    }
    result.regenerated.update(sorted(changed & regenerated))
    result.fields.update(sorted(changed - regenerated))
    if changed - regenerated:
        result.differing += 1
    else:
        result.same += 1
