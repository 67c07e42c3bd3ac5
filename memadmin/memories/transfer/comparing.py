"""Closes a copy: reads both sides afresh, and compares their counts and fields."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from memadmin.backends.filters import EVERYTHING
from memadmin.backends.matching import canonical
from memadmin.backends.memory import Memory
from memadmin.backends.rows import to_row
from memadmin.memories.transfer.copying import Route


@dataclass
class Comparison:
    source: int = 0  # Those that belong in the target.
    target: int = 0  # All that the target holds, from anywhere.
    target_exact: bool = True
    same: int = 0
    in_trash: int = 0
    missing: int = 0
    differing: int = 0
    fields: Counter[str] = field(default_factory=Counter)  # In how many memories each field differs.
    remade: Counter[str] = field(default_factory=Counter)  # The same, for fields that Mem0 sets by itself.


def compare(route: Route, result: Comparison) -> Iterator[int]:
    """Yields how many memories each step dealt with."""
    for part in route.parts():
        for memory, there in zip(map(route.arriving, part), route.counterparts(part), strict=True):
            if not memory:
                continue
            result.source += 1
            if isinstance(there, Memory):
                _compare_fields(memory, there, result, remote=bool(route.target.remotes))
            elif there:
                result.in_trash += 1
            else:
                result.missing += 1
        yield len(part)
    count = route.target.count(EVERYTHING)
    result.target, result.target_exact = count.value, count.exact


def _compare_fields(memory: Memory, there: Memory, result: Comparison, *, remote: bool) -> None:
    remade = {"id", "updated_at"} if remote or memory.origin else set()
    if remade and not memory.categories:
        remade.add("categories")
    if remade:  # Mem0 Platform keeps whole seconds.
        memory, there = (replace(each, created_at=each.created_at.replace(microsecond=0)) for each in (memory, there))
    ours, theirs = to_row(memory), to_row(there)
    names = {name for name in ours if canonical(ours[name]) != canonical(theirs[name])}
    result.remade.update(sorted(names & remade))
    result.fields.update(sorted(names - remade))
    if names - remade:
        result.differing += 1
    else:
        result.same += 1
