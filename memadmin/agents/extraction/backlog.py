"""Counts, retries and cancels the adds that wait for the extractor or have failed.

An add that a delete-all or a retention rule covers is cancelled, so that no retry brings it back.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from memadmin.agents.extraction import configuration, sources
from memadmin.agents.extraction.models import Extraction, SourceMessage
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Filter
from memadmin.backends.querysets import in_scopes
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.people import aliases
from memadmin.tenants import suspension
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action

UNFINISHED = Q(state=Extraction.State.RUNNING) | Q(state=Extraction.State.FAILED, retryable=True)
_CANCELLED = "A delete or a retention rule covered these messages before they were read, so no more was stored."


@dataclass(frozen=True)
class Backlog:
    waiting: int
    failed: int


def count_backlog(access: Access, project: Tenant) -> Backlog:
    access.require(Permission.MANAGE, project.parts)
    jobs = Extraction.objects.filter(state=Extraction.State.RUNNING, waits__gt=0, messages__project=project)
    return Backlog(jobs.values("pk").distinct().count(), _get_failed_jobs(project).count())


def retry_failed(access: Access, project: Tenant) -> int:
    """Queue the failed adds again, oldest first, and return how many. Each resumes where it stopped."""
    access.require(Permission.MANAGE, project.parts)
    with locked(project.lock_path):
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


def cancel_matching(stores: Stores, where: Filter, narrow: hooks.MemorySelector) -> None:
    """Cancel the adds that match. An add's last message has the ids and fields that its facts would get."""
    unfinished = Extraction.objects.filter(UNFINISHED)
    last = SourceMessage.objects.filter(in_scopes(stores.scopes), extraction__in=unfinished, fields__isnull=False)
    for pks in chunks(list(last.values_list("pk", flat=True))):
        messages = list(last.filter(pk__in=pks).select_related("project__parent"))
        rows = [{**(row.fields or {}), "app_id": row.app_id or None, "memory": row.text} for row in messages]
        drafts = [edits.build_memory(message.project, row) for message, row in zip(messages, rows, strict=True)]
        memories = aliases.use_main_ids(drafts)
        matching = [memory for memory in memories if matches(where, memory)]
        if matching:
            due = narrow(matching)
            pairs = zip(messages, memories, strict=True)
            cancel_extractions([message.extraction_id for message, memory in pairs if memory in due])


def cancel_extractions(job_ids: Sequence[int | None]) -> None:
    unfinished = Extraction.objects.filter(UNFINISHED, pk__in=job_ids)
    unfinished.update(state=Extraction.State.FAILED, retryable=False, error=_CANCELLED, leased_until=None)


hooks.DELETE_ALL_HOOKS.append(cancel_matching)
