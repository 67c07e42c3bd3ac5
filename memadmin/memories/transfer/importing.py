"""Imports a file in two passes, each in constant memory: one to report bad rows, one to store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from memadmin.backends.contract import Add, Status
from memadmin.backends.rows import to_row
from memadmin.core.access import Access, Permission
from memadmin.core.chunks import chunks
from memadmin.core.errors import Invalid, Problem
from memadmin.memories import trash
from memadmin.memories.commit import commit
from memadmin.memories.ledger import Act
from memadmin.memories.stores import Stores
from memadmin.memories.transfer import jsonl, records
from memadmin.tenants.models import Tenant
from memadmin.tenants.tree import require_store
from memadmin.trail.actions import Action

LISTED = 50  # How many bad rows, or unknown fields, a report names. It counts them all.

Line = tuple[int, records.Parsed | Problem]


@dataclass
class Check:
    good: int = 0
    bad: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)


@dataclass
class Tally:
    added: int = 0
    unchanged: int = 0
    in_trash: int = 0
    differing: int = 0  # Their id is taken by a memory that says something else, which is left as it is.
    differing_lines: list[int] = field(default_factory=list)


def read(tenant: Tenant, path: Path) -> Iterator[Line]:
    require_store(tenant)
    with path.open(encoding="utf-8-sig") as file:
        try:
            for number, raw in jsonl.read(file):
                try:
                    yield number, raw if isinstance(raw, Problem) else records.parse(tenant, raw)
                except Problem as problem:
                    yield number, problem
        except UnicodeDecodeError:
            raise Invalid("The file is not UTF-8 text. Save it as UTF-8, and import it again.") from None


def check(lines: Iterable[Line]) -> Check:
    report = Check()
    for number, parsed in lines:
        if isinstance(parsed, Problem):
            report.bad += 1
            report.problems += [(number, str(parsed))][: LISTED - len(report.problems)]
        else:
            report.good += 1
            report.strays = list(dict.fromkeys([*report.strays, *parsed.strays]))[:LISTED]
    return report


def store(access: Access, tenant: Tenant, lines: Iterable[Line]) -> Tally:
    """Store the good rows. An id that is already there, or in the trash, is left alone."""
    access.require(Permission.IMPORT, tenant.parts)
    stores, tally = Stores(access, Permission.IMPORT), Tally()
    for chunk in chunks((number, parsed) for number, parsed in lines if isinstance(parsed, records.Parsed)):
        memories = [parsed.memory for _, parsed in chunk]
        handles = stores.places(memories)
        deleted = set(trash.in_trash(stores).filter(handle__in=handles).values_list("handle", flat=True))
        wanted = [line for line, handle in zip(chunk, handles, strict=True) if handle not in deleted]
        tally.in_trash += len(chunk) - len(wanted)
        outcomes = commit(stores, Act(Action.MEMORY_IMPORTED), [Add(parsed.memory) for _, parsed in wanted])
        for (number, parsed), outcome in zip(wanted, outcomes, strict=True):
            ours, theirs = to_row(outcome.memory), to_row(parsed.memory)
            if outcome.status is Status.DONE:
                tally.added += 1
            elif all(ours[name] == theirs[name] for name in parsed.given):
                tally.unchanged += 1
            else:
                tally.differing += 1
                tally.differing_lines += [number][: LISTED - len(tally.differing_lines)]
    return tally
