"""Stands in for the job worker, on the test's own thread."""

from django.apps import apps

from memadmin.core import job_queue, outbox
from memadmin.insights.surveys.models import Survey
from memadmin.notifications.webhooks import events, sending
from memadmin.site.models import TaskSchedule
from memadmin.site.periodic_tasks import PERIODIC_TASKS, run_queued_tasks
from memadmin.site.scheduler import Scheduler

OUTSIDE_A_TRANSACTION = {"empty_write_ahead_log"}  # These cannot run inside a test's.


def run_queued():
    """Send the queued mail, and run every queued job and those that they queue."""
    run_queued_tasks()
    while entry := job_queue.select_ready().first():
        job = apps.get_model(entry.model).objects.filter(pk=entry.job_id).first()
        if job:
            job.run()
        else:
            entry.delete()


def run_surveys():
    for survey in Survey.objects.all():
        survey.run()


def send_webhooks():
    """Make the deliveries that events call for, and send those that are due."""
    while outbox.deliver_due(events.CONSUMER):
        pass
    while due := list(sending.select_due_endpoints()):
        for endpoint in due:
            sending.take_turn(endpoint.pk)


class Worker:
    """A new one runs every periodic task at its first tick, as after a restore."""

    def __init__(self):
        TaskSchedule.objects.all().delete()
        self._scheduler = Scheduler()

    def tick(self):
        """Do the periodic tasks that are due, letting their errors through, and then the jobs that they start."""
        due = set(self._scheduler.list_due()) - OUTSIDE_A_TRANSACTION
        for name, periodic_task in PERIODIC_TASKS.items():
            if name in due and self._scheduler.claim(name):
                while periodic_task.work() and periodic_task.in_parts:
                    pass
        run_queued()
