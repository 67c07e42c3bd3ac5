"""Imports a file in two passes, each in constant memory: one to report bad rows, one to store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from memadmin.backends.contract import Add, Status
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Conflict, Invalid, Problem
from memadmin.memories import audit_events
from memadmin.memories.stores import Stores
from memadmin.memories.transfer import row_fields
from memadmin.memories.transfer.formats import ImportFile
from memadmin.memories.write import trash
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.people import suppression
from memadmin.tenants import suspension
from memadmin.tenants.models import Tenant
from memadmin.tenants.tree import require_not_deleted, require_project_or_app
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

MOST_LISTED = 50  # How many bad rows, or unknown fields, a report names. It counts them all.

ERASED = "Refused, since the person was erased or asked not to be remembered"
TOO_LARGE = "Metadata over Mem0 Platform's limit of about 2,000 characters"

GoodRow = tuple[int, row_fields.ParsedRow]
NumberedRow = tuple[int, row_fields.ParsedRow | Problem]


@dataclass
class ImportCheck:
    """The result of checking a file. An upload's report stores it under these field names."""

    good: int = 0
    erased: int = 0  # Good rows that are refused, since their person was erased, or asked not to be remembered.
    bad: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)  # Unknown fields, which are kept in metadata.
    needs_date_order: bool = False
    erased_lines: list[int] = field(default_factory=list)

    @property
    def ready(self) -> int:
        return self.good - self.erased


@dataclass
class ImportCounts:
    """What became of each row. `Upload.tally` stores it under these field names."""

    added: int = 0
    unchanged: int = 0
    in_trash: int = 0
    differing: int = 0  # Their id is taken by a memory that says something else, which is left as it is.
    differing_lines: list[int] = field(default_factory=list)
    twins: int = 0  # Repeats: Mem0 Platform has their text under another id, and keeps it only once.
    too_large: int = 0
    too_large_lines: list[int] = field(default_factory=list)
    erased: int = 0
    bad: int = 0

    @property
    def left_out(self) -> dict[str, int]:
        counts = {
            "Already there": self.unchanged,
            "Id taken by a different memory": self.differing,
            "Same text already at Mem0": self.twins,
            "Left in the trash": self.in_trash,
            TOO_LARGE: self.too_large,
            ERASED: self.erased,
            "Bad": self.bad,
        }
        return {name: count for name, count in counts.items() if count}


def read_rows(tenant: Tenant, source: ImportFile, *, skip: int = 0) -> Iterator[NumberedRow]:
    """Yield each row's number, and the parsed row or the problem with it."""
    require_project_or_app(tenant)
    require_not_deleted(tenant)
    apps = {} if tenant.app_id else suspension.find_inactive_apps(suspension.list_children(tenant.pk))
    client = tenant.project.remote.client() if tenant.project.remote else None
    for number, raw in islice(source.read_rows(), skip, None):
        if isinstance(raw, Problem):
            yield number, raw
            continue
        try:
            parsed = row_fields.parse_row(tenant, raw, date_order=source.date_order)
            app_id = parsed.memory.app_id or ""
            if app_id in apps and apps[app_id] is not suspension.InactiveState.SUSPENDED:
                raise suspension.make_inactive_error(apps[app_id], "app", app_id)
            if client:  # This sends nothing. What Mem0 cannot store is a bad row too.
                client.build_add_body(parsed.memory, None)
        except Problem as problem:
            yield number, problem
        else:
            yield number, parsed


def check_rows(lines: Iterable[NumberedRow], report: ImportCheck | None = None) -> ImportCheck:
    report = report or ImportCheck()
    for chunk in chunks(lines):
        for number, parsed in chunk:
            if isinstance(parsed, Problem):
                report.bad += 1
                report.problems += [(number, str(parsed))][: MOST_LISTED - len(report.problems)]
                report.needs_date_order |= parsed.code == row_fields.DATE_ORDER
            else:
                report.good += 1
                report.strays = list(dict.fromkeys([*report.strays, *parsed.unknown_fields]))[:MOST_LISTED]
        _, suppressed = _split_suppressed(chunk)
        report.erased += len(suppressed)
        report.erased_lines += [number for number, _ in suppressed][: MOST_LISTED - len(report.erased_lines)]
    return report


def store_rows(
    access: Access, tenant: Tenant, lines: Iterable[NumberedRow], counts: ImportCounts | None = None
) -> ImportCounts:
    """Store the good rows. An id that is already there, or in the trash, is left alone."""
    access.require(Permission.IMPORT, tenant.parts)
    stores = Stores(access.within(tenant.parts), Permission.IMPORT)
    counts = counts or ImportCounts()
    require_not_deleted(tenant)  # Only now, since `stores` went by its path, which a new tenant may have taken.
    # At Mem0 each row is written on its own, so that a failure leaves none uncounted.
    for chunk in chunks(lines, 1 if stores.remotes else limits.WRITE_CHUNK):
        allowed, suppressed = _split_suppressed(chunk)
        counts.bad += len(chunk) - len(allowed) - len(suppressed)
        if suppressed:
            refused = [parsed.memory for _, parsed in suppressed]
            outcome = Event.Outcome.REFUSED
            audit_events.record(stores, Action.MEMORY_IMPORTED, refused, (), outcome, code=suppression.ERASED)
            counts.erased += len(refused)
        _store_chunk(stores, allowed, counts)
    return counts


def list_storable(lines: Iterable[NumberedRow]) -> list[Memory]:
    allowed, _ = _split_suppressed(lines)
    return [parsed.memory for _, parsed in allowed]


def _split_suppressed(lines: Iterable[NumberedRow]) -> tuple[list[GoodRow], list[GoodRow]]:
    """Return the good rows that may be stored, and those that a suppression of their person refuses."""
    good = [(number, parsed) for number, parsed in lines if isinstance(parsed, row_fields.ParsedRow)]
    undated = ({"created_at", "updated_at", "observed_at"}.isdisjoint(parsed.given) for _, parsed in good)
    refusals = list(zip(good, suppression.find_refusals([parsed.memory for _, parsed in good], undated), strict=True))
    allowed = [row for row, refusal in refusals if not isinstance(refusal, Conflict)]
    return allowed, [row for row, refusal in refusals if isinstance(refusal, Conflict)]


def _store_chunk(stores: Stores, lines: list[GoodRow], counts: ImportCounts) -> None:
    handles = stores.locate_handles([parsed.memory for _, parsed in lines])
    trashed = set(trash.list_trashed(stores).filter(handle__in=handles).values_list("handle", flat=True))
    to_add = [line for line, handle in zip(lines, handles, strict=True) if handle not in trashed]
    counts.in_trash += len(lines) - len(to_add)
    first_by_identity: dict[object, Memory] = {}
    for _, parsed in to_add:
        first_by_identity.setdefault(_get_identity(parsed.memory), parsed.memory)
    try:
        outcomes = commit(stores, Act(Action.MEMORY_IMPORTED), [Add(memory) for memory in first_by_identity.values()])
    except Invalid as refusal:
        if refusal.code != "metadata_too_large":  # Mem0 says so only once the row is sent.
            raise
        counts.too_large += 1
        counts.too_large_lines += [to_add[0][0]][: MOST_LISTED - len(counts.too_large_lines)]
        return
    outcome_by_identity = dict(zip(first_by_identity, outcomes, strict=True))
    for number, parsed in to_add:
        outcome = outcome_by_identity[_get_identity(parsed.memory)]
        is_first = first_by_identity.pop(_get_identity(parsed.memory), None)
        if is_first and outcome.status is Status.DONE:
            counts.added += 1
        elif _is_unchanged(outcome.memory, parsed, remote=bool(stores.remotes)):
            counts.unchanged += 1
        elif stores.remotes and _is_repeat(outcome.memory, parsed.memory):
            counts.twins += 1
        else:
            counts.differing += 1
            counts.differing_lines += [number][: MOST_LISTED - len(counts.differing_lines)]


def _get_identity(memory: Memory) -> tuple[str | None, ...]:
    return memory.app_id, memory.namespace, memory.id


def _is_repeat(stored: Memory, memory: Memory) -> bool:
    return memory.id not in (stored.id, stored.origin) and stored.wording.strip() == memory.wording.strip()


def _is_unchanged(stored: Memory, parsed: row_fields.ParsedRow, *, remote: bool) -> bool:
    stored_row = to_row(stored)
    imported_row = to_row(parsed.memory)
    if remote:  # Mem0 makes its own ids and `updated_at`, keeps whole seconds, and may trim the text.
        for row, memory in ((stored_row, stored), (imported_row, parsed.memory)):
            row.update(id=None, updated_at=None, created_at=memory.created_at.replace(microsecond=0))
            row.update(memory=memory.wording.strip())
    return all(stored_row[name] == imported_row[name] for name in parsed.given)
