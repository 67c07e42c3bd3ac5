"""Counts a project's adds that wait for the extractor or have failed, and lets staff retry the failed ones."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet

from memadmin.agents.extraction import configuration, sources
from memadmin.agents.extraction.models import Extraction, SourceMessage
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Conflict
from memadmin.tenants import suspension
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action


@dataclass(frozen=True)
class Backlog:
    waiting: int
    failed: int


def count_backlog(access: Access, project: Tenant) -> Backlog:
    access.require(Permission.MANAGE, project.parts)
    waiting = SourceMessage.objects.filter(
        project=project, extraction__state=Extraction.State.RUNNING, extraction__waits__gt=0
    )
    return Backlog(waiting.values("extraction").distinct().count(), _get_failed_jobs(project).count())


@transaction.atomic
def retry_failed(access: Access, project: Tenant) -> int:
    """Queue the failed adds again, oldest first, and return how many. Each resumes where it stopped."""
    access.require(Permission.MANAGE, project.parts)
    suspension.require_writable(access, (project, None))
    configuration.require_local_project(project)
    if not configuration.get_extractor(access, project).url:
        raise Conflict("The extractor is off. Set it up, and then retry.", code="no_extractor")
    jobs = list(_get_failed_jobs(project).select_for_update().order_by("pk"))
    for job in jobs:
        Extraction.objects.filter(pk=job.pk).update(retryable=False, waits=0)
        job.start()
    if jobs:
        chains.append_event(project.chain, access.actor, Action.EXTRACTOR_RETRIED, count=len(jobs))
    return len(jobs)


def _get_failed_jobs(project: Tenant) -> QuerySet[Extraction]:
    unread = sources.get_retryable_messages().filter(project=project)
    return Extraction.objects.filter(state=Extraction.State.FAILED, pk__in=unread.values("extraction"))
