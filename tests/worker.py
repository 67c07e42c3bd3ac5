"""Stands in for `serve`'s schedule and its job worker."""

import time
from unittest import mock

from django_tasks_db.models import DBTaskResult

from memadmin.insights.surveys.models import Survey
from memadmin.site.server import chores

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
    """A new one has forgotten when each chore last ran, as after a restart."""

    def __init__(self):
        self.last_queued = {}

    def tick(self):
        """Do the chores that are due, without the queue's overhead, and then the jobs that they start."""
        due = []
        with mock.patch.object(chores, "enqueue", due.append):
            chores.enqueue_due(self.last_queued, time.time())
        for chore in (chores.CHORES[name] for name in due if name not in OUTSIDE_A_TRANSACTION):
            while chore.work() and chore.in_parts:
                pass
        run_queued()
