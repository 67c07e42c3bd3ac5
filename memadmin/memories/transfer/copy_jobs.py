"""Runs a copy that staff start in the dashboard as a job, and words its report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import Access
from memadmin.core.db.locking import locked
from memadmin.core.errors import NotFound, Problem
from memadmin.core.jobs import job_handler
from memadmin.memories.models import Copy
from memadmin.memories.transfer import copies
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import get_access


@dataclass(frozen=True)
class CopyReportLine:
    label: str
    count: int
    fault: bool = False


def start_copy(access: Access, staff: Staff, source: Tenant, target: Tenant, *, assign_app: str, dry_run: bool) -> Copy:
    with locked(source.lock_path, target.lock_path):
        copies.CopyRoute(access, source, target, assign_app=assign_app)  # Refuses a copy that is not allowed.
        job = Copy.objects.create(staff=staff, source=source, target=target, assign_app=assign_app, dry_run=dry_run)
        job.start()
        return job


def get_copy(access: Access, staff: Staff, pk: int) -> Copy:
    job = Copy.objects.filter(staff=staff, pk=pk).first()
    if not job:
        raise NotFound("There is no such copy.")
    copies.CopyRoute(access, job.source, job.target, assign_app=job.assign_app)
    return job


@job_handler(Copy)
def run_copy(job: Copy) -> Iterator[int]:
    """Copy and verify with the permissions that the job's starter has now.

    After a kill, the job starts over and skips what the target already has.
    """
    route = copies.CopyRoute(get_access(job.staff), job.source, job.target, assign_app=job.assign_app)
    row = Copy.objects.filter(pk=job.pk)
    counts = copies.CopyCounts()
    row.update(total=route.source.count(EVERYTHING).value, tally=[], comparison=[])
    copied_earlier = 0 if job.dry_run else job.copied
    try:
        for position in accumulate(copies.copy_memories(route, counts, dry_run=job.dry_run), initial=0):
            row.update(copied=copied_earlier + counts.copied)
            yield position
    except Problem:
        _save_counts(job, counts, copied_earlier)
        raise
    _save_counts(job, counts, copied_earlier)
    if not job.dry_run:
        comparison = copies.CopyComparison()
        yield from accumulate(copies.compare_sides(route, comparison), initial=0)
        row.update(comparison=[vars(line) for line in report_comparison(comparison)])


def _save_counts(job: Copy, counts: copies.CopyCounts, copied_earlier: int) -> None:
    """Store the report. What the job's earlier runs copied counts as copied, though this run found it there."""
    already_there = max(counts.already_there - copied_earlier, 0)
    total = replace(counts, copied=copied_earlier + counts.copied, already_there=already_there)
    lines = [vars(line) for line in report_counts(total, dry_run=job.dry_run)]
    Copy.objects.filter(pk=job.pk).update(copied=total.copied, tally=lines)


def report_counts(counts: copies.CopyCounts, *, dry_run: bool) -> list[CopyReportLine]:
    details = [
        CopyReportLine("Already there", counts.already_there),
        CopyReportLine("Left in the target's trash", counts.in_trash),
        CopyReportLine("Left behind, since they belong to another app", counts.other_app),
    ]
    for cause, count in counts.refused.items():
        details.append(CopyReportLine(f"Refused ({cause.rstrip('.')})", count, fault=True))
    copied = CopyReportLine("Would be copied" if dry_run else "Copied", counts.copied)
    return [copied, *(line for line in details if line.count)]


def report_comparison(comparison: copies.CopyComparison) -> list[CopyReportLine]:
    details = [
        CopyReportLine("In the target's trash", comparison.in_trash),
        CopyReportLine("Missing from the target", comparison.missing, fault=True),
        CopyReportLine("Different in the target, and left so", comparison.differing),
        *(CopyReportLine(f"Different in {name}", count) for name, count in comparison.fields.items()),
        *(CopyReportLine(f"Given a new {name} by Mem0", count) for name, count in comparison.regenerated.items()),
    ]
    return [
        CopyReportLine("In the source", comparison.source),
        CopyReportLine("In the target" if comparison.target_exact else "In the target, at least", comparison.target),
        CopyReportLine("The same on both sides", comparison.same),
        *(line for line in details if line.count),
    ]
