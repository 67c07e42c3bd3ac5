"""Stands in for `serve`'s schedule and its job worker."""

from unittest import mock

from django_tasks_db.models import DBTaskResult

from memadmin.insights.surveys.models import Survey
from memadmin.site import periodic_tasks
from memadmin.site.models import TaskSchedule

OUTSIDE_A_TRANSACTION = {"empty_write_ahead_log"}  # These cannot run inside a test's.


def run_queued():
    """Run every queued task, and those that they queue."""
    while queued := DBTaskResult.objects.order_by("-priority", "enqueued_at").first():
        task, args = queued.task, queued.args_kwargs["args"]
        queued.delete()
        task.call(*args)


def run_surveys():
    for survey in Survey.objects.all():
        survey.run()


class Worker:
    """A new one runs every periodic task at its first tick, as after a restore."""

    def __init__(self):
        TaskSchedule.objects.all().delete()

    def tick(self):
        """Do the periodic tasks that are due, without the queue's overhead, and then the jobs that they start."""
        due = []
        with mock.patch.object(periodic_tasks, "enqueue", due.append):
            periodic_tasks.enqueue_due()
        for periodic_task in (periodic_tasks.PERIODIC_TASKS[name] for name in due if name not in OUTSIDE_A_TRANSACTION):
            while periodic_task.work() and periodic_task.in_parts:
                pass
        run_queued()
