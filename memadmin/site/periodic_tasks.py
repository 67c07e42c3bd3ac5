"""Work that recurs. `serve` queues each periodic task when it is due, and the worker does it."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore
from django.db import DatabaseError, close_old_connections
from django.db.models import Q
from django.utils import timezone
from django_tasks import task
from django_tasks_db.models import DBTaskResult

from memadmin.agents.events import prune_events
from memadmin.agents.extraction import sources
from memadmin.audit.verification import verify_due_chains
from memadmin.core.db.locking import locked, name_lock
from memadmin.core.db.locks import exclusive_lock
from memadmin.core.db.vacuum import empty_write_ahead_log
from memadmin.core.jobs import resume_stalled_jobs
from memadmin.insights.corrections import copies, upgrade
from memadmin.insights.overview.rollups import FigureCounter
from memadmin.insights.review import scans
from memadmin.insights.surveys import schedule
from memadmin.insights.undo import rollbacks
from memadmin.memories.maintenance import fill_vectors
from memadmin.memories.masking.unmask import delete_expired_unmaskings
from memadmin.memories.remote import reconciliation
from memadmin.memories.traces import erasure
from memadmin.memories.transfer.uploads import delete_abandoned_uploads
from memadmin.memories.write import expiry
from memadmin.memories.write.bulk import drop_old_drafts
from memadmin.memories.write.trash import purge_due
from memadmin.privacy.access.exports import delete_expired
from memadmin.privacy.erasure.jobs import start_due_rounds
from memadmin.privacy.requests.intake import send_reminders
from memadmin.privacy.retention.runs import start_due_runs
from memadmin.site.backup.restores import drop_unfinished_restore
from memadmin.site.models import TaskSchedule
from memadmin.site.tenant_admin import deletion
from memadmin.site.tenant_admin.counts import TenantCounter
from memadmin.tenants.signin.throttle import prune_attempts
from memadmin.tenants.team.invitations import prune_invitations

logger = logging.getLogger(__name__)

TICK_SECONDS = 5


@dataclass(frozen=True)
class PeriodicTask:
    work: Callable[[], object]
    every: timedelta
    in_parts: bool = False  # It does a little at a time, and returns how much, so that other work gets its turn.
    at_start: bool = False  # Something that happened while no server ran may have left work for it.


def prune_tasks() -> None:
    """Drop the rows of finished tasks, and of those that a killed worker left running."""
    now = timezone.now()
    is_old = Q(finished_at__lt=now - timedelta(hours=1)) | Q(started_at__lt=now - timedelta(days=7))
    DBTaskResult.objects.filter(is_old).delete()


PERIODIC_TASKS = {
    "resume_stalled": PeriodicTask(resume_stalled_jobs, timedelta(seconds=30), at_start=True),
    "settle_pending": PeriodicTask(reconciliation.reconcile_due, timedelta(seconds=TICK_SECONDS), in_parts=True),
    "follow_writes": PeriodicTask(scans.follow_changes, timedelta(seconds=TICK_SECONDS), in_parts=True),
    "remove_retracted_copies": PeriodicTask(copies.process_due, timedelta(seconds=TICK_SECONDS), in_parts=True),
    "recheck_held_writes": PeriodicTask(upgrade.recheck_due, timedelta(minutes=1), in_parts=True),
    "start_scans": PeriodicTask(scans.start_due, timedelta(minutes=1)),
    "start_surveys": PeriodicTask(schedule.start_due, timedelta(seconds=10)),
    "fill_vectors": PeriodicTask(fill_vectors, timedelta(minutes=1), in_parts=True, at_start=True),
    "repeat_erasures": PeriodicTask(start_due_rounds, timedelta(minutes=1)),
    "finish_deletions": PeriodicTask(deletion.finish_due_deletions, timedelta(seconds=TICK_SECONDS)),
    "count_tenants": PeriodicTask(TenantCounter.count_due, timedelta(seconds=10), in_parts=True),
    "count_overviews": PeriodicTask(FigureCounter.count_due, timedelta(seconds=10), in_parts=True),
    "run_retention": PeriodicTask(start_due_runs, timedelta(minutes=10)),
    "drop_unfinished_restore": PeriodicTask(drop_unfinished_restore, timedelta(days=1), at_start=True),
    "remind_owners": PeriodicTask(send_reminders, timedelta(hours=1)),
    "drop_expired_exports": PeriodicTask(delete_expired, timedelta(minutes=10)),
    "inspect_chains": PeriodicTask(verify_due_chains, timedelta(minutes=1), in_parts=True),
    "purge_due": PeriodicTask(purge_due, timedelta(minutes=10)),
    "prune_records": PeriodicTask(expiry.prune_local_records, timedelta(hours=1)),
    "empty_write_ahead_log": PeriodicTask(empty_write_ahead_log, timedelta(minutes=1)),
    "drop_lapsed": PeriodicTask(delete_expired_unmaskings, timedelta(hours=1)),
    "drop_old_drafts": PeriodicTask(drop_old_drafts, timedelta(hours=1)),
    "drop_old_rollbacks": PeriodicTask(rollbacks.drop_old, timedelta(hours=1)),
    "drop_abandoned_uploads": PeriodicTask(delete_abandoned_uploads, timedelta(hours=1)),
    "prune_traces": PeriodicTask(erasure.delete_expired, timedelta(minutes=10)),
    "prune_events": PeriodicTask(prune_events, timedelta(hours=1)),
    "prune_source_messages": PeriodicTask(sources.prune_messages, timedelta(hours=1)),
    "clear_sessions": PeriodicTask(SessionStore.clear_expired, timedelta(hours=1)),
    "prune_attempts": PeriodicTask(prune_attempts, timedelta(hours=1)),
    "prune_invitations": PeriodicTask(prune_invitations, timedelta(days=1)),
    "prune_tasks": PeriodicTask(prune_tasks, timedelta(hours=1)),
}


@task(priority=-10)  # Behind the jobs that someone is waiting for.
def run_periodic_task(name: str) -> None:
    """Do a periodic task, unless another worker is doing it now."""
    try:
        periodic_task = PERIODIC_TASKS[name]
        with exclusive_lock(f"periodic_tasks/{name}", wait=False) as acquired:
            if not acquired:
                return
            amount_done = periodic_task.work()
        if periodic_task.in_parts and amount_done:
            enqueue(name)
    except Exception:
        # Caught here because django-tasks would store the message. The task is tried again when it is next due.
        logger.exception("The periodic task %s failed", name)


@locked(name_lock("periodic_tasks"))
def enqueue(name: str) -> None:
    """Queue a periodic task, unless it is waiting already."""
    waiting = DBTaskResult.objects.ready().filter(task_path=run_periodic_task.module_path)
    if not waiting.filter(args_kwargs__args__0=name).exists():
        run_periodic_task.enqueue(name)


@locked(name_lock("periodic_tasks"))
def enqueue_due(*, starting: bool = False) -> None:
    """Queue the periodic tasks that are due, and store when each is next due.

    Write transactions take turns, so of several servers only the first finds a task due.
    """
    now = timezone.now()
    due_times = dict(TaskSchedule.objects.values_list("name", "due_at"))
    schedules = []
    for name, periodic_task in PERIODIC_TASKS.items():
        next_due_at = now + periodic_task.every
        # A stored time that is more than one interval away means that the clock has been put back.
        is_early = now < due_times.get(name, now) <= next_due_at
        if not is_early or (starting and periodic_task.at_start):
            enqueue(name)
            schedules.append(TaskSchedule(name=name, due_at=next_due_at))
    TaskSchedule.objects.bulk_create(schedules, update_conflicts=True, unique_fields=["name"], update_fields=["due_at"])


def run_scheduler() -> None:
    """Queue each periodic task when it is due, for ever."""
    starting = True
    while True:
        try:
            close_old_connections()
            enqueue_due(starting=starting)
            starting = False
        except DatabaseError:
            logger.exception("Could not queue the periodic tasks")
        time.sleep(TICK_SECONDS)
