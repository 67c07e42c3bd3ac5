"""Work that recurs. `site.scheduler` runs each periodic task when it is due."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from django.contrib.sessions.backends.db import SessionStore
from django_tasks_db.models import DBTaskResult

from memadmin.agents.events import prune_events
from memadmin.agents.extraction import sources
from memadmin.audit.verification import verify_due_chains
from memadmin.core.db.vacuum import empty_write_ahead_log
from memadmin.core.jobs import resume_stalled_jobs
from memadmin.core.outbox import deliver_due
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
from memadmin.memories.write import expiry, supersessions
from memadmin.memories.write.bulk import drop_old_drafts
from memadmin.memories.write.trash import purge_due
from memadmin.notifications.alerts import evaluation, mails
from memadmin.notifications.webhooks import events
from memadmin.notifications.webhooks.sending import prune_deliveries
from memadmin.privacy.access.exports import delete_expired
from memadmin.privacy.erasure.jobs import start_due_rounds
from memadmin.privacy.portal.visits import prune_visits
from memadmin.privacy.requests import automation
from memadmin.privacy.requests.intake import send_reminders
from memadmin.privacy.retention.runs import start_due_runs
from memadmin.site.backup.restores import drop_unfinished_restore
from memadmin.site.tenant_admin import deletion
from memadmin.site.tenant_admin.counts import TenantCounter
from memadmin.tenants.signin.throttle import prune_attempts
from memadmin.tenants.team.invitations import prune_invitations
from memadmin.trail.sources import prune_sources

TICK_SECONDS = 5
_TICK = timedelta(seconds=TICK_SECONDS)


@dataclass(frozen=True)
class PeriodicTask:
    work: Callable[[], object]
    every: timedelta
    in_parts: bool = False  # It does a little at a time, and returns how much. It is called until that is nothing.
    at_start: bool = False  # Something that happened while no server ran may have left work for it.

    @property
    def has_stored_schedule(self) -> bool:
        """Each worker times the frequent tasks for itself, since storing those times would keep an idle one writing."""
        return self.every >= timedelta(minutes=1)


def run_queued_tasks() -> None:
    """Run what was queued through django-tasks, such as mail. Each row is deleted first, so none runs twice."""
    for queued in DBTaskResult.objects.ready():
        deleted, _ = DBTaskResult.objects.filter(pk=queued.pk).ready().delete()
        if deleted:
            queued.task.call(*queued.args_kwargs["args"], **queued.args_kwargs["kwargs"])


PERIODIC_TASKS = {
    "resume_stalled": PeriodicTask(resume_stalled_jobs, timedelta(minutes=1), at_start=True),
    "settle_pending": PeriodicTask(reconciliation.reconcile_due, _TICK, in_parts=True),
    "follow_writes": PeriodicTask(partial(scans.follow_changes, at_mem0=False), _TICK, in_parts=True),
    "follow_mem0_writes": PeriodicTask(partial(scans.follow_changes, at_mem0=True), _TICK, in_parts=True),
    "settle_supersessions": PeriodicTask(supersessions.settle_due, _TICK, in_parts=True),
    "remove_retracted_copies": PeriodicTask(copies.process_due, _TICK, in_parts=True),
    "recheck_held_writes": PeriodicTask(upgrade.recheck_due, timedelta(minutes=1), in_parts=True),
    "start_scans": PeriodicTask(scans.start_due, timedelta(minutes=1)),
    "start_surveys": PeriodicTask(schedule.start_due, timedelta(seconds=10)),
    "fill_vectors": PeriodicTask(fill_vectors, timedelta(seconds=10), in_parts=True),
    "repeat_erasures": PeriodicTask(start_due_rounds, timedelta(minutes=1)),
    "finish_deletions": PeriodicTask(deletion.finish_due_deletions, _TICK),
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
    "prune_visits": PeriodicTask(prune_visits, timedelta(minutes=10)),
    "prune_invitations": PeriodicTask(prune_invitations, timedelta(days=1)),
    "advance_requests": PeriodicTask(automation.advance_due, timedelta(seconds=2), in_parts=True),
    "evaluate_alerts": PeriodicTask(evaluation.evaluate_alerts, timedelta(seconds=20)),
    "mail_alerts": PeriodicTask(mails.send_due_mails, timedelta(seconds=10)),
    "prune_alerts": PeriodicTask(evaluation.prune_alerts, timedelta(days=1)),
    "make_deliveries": PeriodicTask(partial(deliver_due, events.CONSUMER), timedelta(seconds=1), in_parts=True),
    "prune_deliveries": PeriodicTask(prune_deliveries, timedelta(minutes=10)),
    "prune_sources": PeriodicTask(prune_sources, timedelta(hours=1)),
    "run_queued_tasks": PeriodicTask(run_queued_tasks, _TICK),
}
