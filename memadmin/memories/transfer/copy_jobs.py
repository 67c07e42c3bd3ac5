"""Runs a copy that staff start in the dashboard as a job, and words its report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from django.db import transaction

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import Access
from memadmin.core.errors import NotFound, Problem
from memadmin.core.jobs import job_handler
from memadmin.memories.models import Copy
from memadmin.memories.transfer import copies, verification
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.permissions import access_for


@dataclass(frozen=True)
class Line:
    label: str
    count: int
    fault: bool = False


@transaction.atomic
def start_copy(access: Access, staff: Staff, source: Tenant, target: Tenant, *, assign_app: str, dry_run: bool) -> Copy:
    copies.Route(access, source, target, assign_app=assign_app)  # Refuses a copy that is not allowed.
    job = Copy.objects.create(staff=staff, source=source, target=target, assign_app=assign_app, dry_run=dry_run)
    job.start()
    return job


def get_copy(access: Access, staff: Staff, pk: int) -> Copy:
    job = Copy.objects.filter(staff=staff, pk=pk).first()
    if not job:
        raise NotFound("There is no such copy.")
    copies.Route(access, job.source, job.target, assign_app=job.assign_app)
    return job


@job_handler(Copy)
def run_copy(job: Copy) -> Iterator[int]:
    """Copy and verify with the permissions that the job's starter has now.

    After a kill, the job starts over and skips what the target already has.
    """
    route = copies.Route(access_for(job.staff), job.source, job.target, assign_app=job.assign_app)
    row = Copy.objects.filter(pk=job.pk)
    counts = copies.Tally()
    row.update(total=route.source.count(EVERYTHING).value, tally=[], comparison=[])
    copied_earlier = 0 if job.dry_run else job.copied
    try:
        for position in accumulate(copies.copy(route, counts, dry_run=job.dry_run), initial=0):
            row.update(copied=copied_earlier + counts.copied)
            yield position
    except Problem:
        _save_counts(job, counts, copied_earlier)
        raise
    _save_counts(job, counts, copied_earlier)
    if not job.dry_run:
        comparison = verification.Comparison()
        yield from accumulate(verification.compare(route, comparison), initial=0)
        row.update(comparison=[vars(line) for line in comparison_lines(comparison)])


def _save_counts(job: Copy, counts: copies.Tally, copied_earlier: int) -> None:
    """Store the report. What the job's earlier runs copied counts as copied, though this run found it there."""
    already_there = max(counts.already_there - copied_earlier, 0)
    total = replace(counts, copied=copied_earlier + counts.copied, already_there=already_there)
    lines = [vars(line) for line in tally_lines(total, dry_run=job.dry_run)]
    Copy.objects.filter(pk=job.pk).update(copied=total.copied, tally=lines)


def tally_lines(counts: copies.Tally, *, dry_run: bool) -> list[Line]:
    details = [
        Line("Already there", counts.already_there),
        Line("Left in the target's trash", counts.in_trash),
        Line("Left behind, since they belong to another app", counts.other_app),
        *(Line(f"Refused ({cause.rstrip('.')})", count, fault=True) for cause, count in counts.refused.items()),
    ]
    return [Line("Would be copied" if dry_run else "Copied", counts.copied), *(line for line in details if line.count)]


def comparison_lines(comparison: verification.Comparison) -> list[Line]:
    details = [
        Line("In the target's trash", comparison.in_trash),
        Line("Missing from the target", comparison.missing, fault=True),
        Line("Different in the target, and left so", comparison.differing),
        *(Line(f"Different in {name}", count) for name, count in comparison.fields.items()),
        *(Line(f"Given a new {name} by Mem0", count) for name, count in comparison.regenerated.items()),
    ]
    return [
        Line("In the source", comparison.source),
        Line("In the target" if comparison.target_exact else "In the target, at least", comparison.target),
        Line("The same on both sides", comparison.same),
        *(line for line in details if line.count),
    ]
