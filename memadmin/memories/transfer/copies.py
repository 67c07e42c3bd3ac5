"""A copy that staff start in the dashboard, as a job, and what a copy's report says."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from django.db import transaction

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import Access
from memadmin.core.errors import NotFound, Problem
from memadmin.core.jobs import job_handler
from memadmin.memories.models import Copy
from memadmin.memories.transfer import comparing, copying
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.reach import access_for


@dataclass(frozen=True)
class Line:
    label: str
    count: int
    fault: bool = False


@transaction.atomic
def begin(access: Access, staff: Staff, source: Tenant, target: Tenant, *, assign_app: str, dry_run: bool) -> Copy:
    copying.Route(access, source, target, assign_app=assign_app)
    job = Copy.objects.create(staff=staff, source=source, target=target, assign_app=assign_app, dry_run=dry_run)
    job.start()
    return job


def get_copy(access: Access, staff: Staff, pk: int) -> Copy:
    if not (job := Copy.objects.filter(staff=staff, pk=pk).first()):
        raise NotFound("There is no such copy.")
    copying.Route(access, job.source, job.target, assign_app=job.assign_app)
    return job


@job_handler(Copy)
def work(job: Copy) -> Iterator[int]:
    """With the rights that its starter has now. After a kill it starts over, and passes by what is there."""
    route = copying.Route(access_for(job.staff), job.source, job.target, assign_app=job.assign_app)
    row, tally, comparison = Copy.objects.filter(pk=job.pk), copying.Tally(), comparing.Comparison()
    row.update(total=route.source.count(EVERYTHING).value, tally=[], comparison=[])
    earlier = 0 if job.dry_run else job.copied
    try:
        for position in _positions(copying.copy(route, tally, dry_run=job.dry_run)):
            row.update(copied=earlier + tally.copied)
            yield position
    except Problem:
        _save_tally(job, tally, earlier)
        raise
    _save_tally(job, tally, earlier)
    if not job.dry_run:
        yield from _positions(comparing.compare(route, comparison))
        row.update(comparison=[vars(line) for line in comparison_lines(comparison)])


def _save_tally(job: Copy, tally: copying.Tally, earlier: int) -> None:
    """Store the report. What the job's earlier runs copied counts as copied, though this run found it there."""
    whole = replace(tally, copied=earlier + tally.copied, already_there=max(tally.already_there - earlier, 0))
    lines = [vars(line) for line in tally_lines(whole, dry_run=job.dry_run)]
    Copy.objects.filter(pk=job.pk).update(copied=whole.copied, tally=lines)


def tally_lines(tally: copying.Tally, *, dry_run: bool) -> list[Line]:
    others = [
        Line("Already there", tally.already_there),
        Line("Left in the target's trash", tally.in_trash),
        Line("Left behind, since they belong to another app", tally.other_app),
        *(Line(f"Refused ({cause.rstrip('.')})", count, fault=True) for cause, count in tally.refused.items()),
    ]
    return [Line("Would be copied" if dry_run else "Copied", tally.copied), *(line for line in others if line.count)]


def comparison_lines(found: comparing.Comparison) -> list[Line]:
    others = [
        Line("In the target's trash", found.in_trash),
        Line("Missing from the target", found.missing, fault=True),
        Line("Different in the target, and left so", found.differing),
        *(Line(f"Different in {name}", count) for name, count in found.fields.items()),
        *(Line(f"Given a new {name} by Mem0", count) for name, count in found.remade.items()),
    ]
    return [
        Line("In the source", found.source),
        Line("In the target" if found.target_exact else "In the target, at least", found.target),
        Line("The same on both sides", found.same),
        *(line for line in others if line.count),
    ]


def _positions(steps: Iterator[int]) -> Iterator[int]:
    return accumulate(steps, initial=0)
