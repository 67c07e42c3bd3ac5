"""Long work: a row with a cursor and a lease, so that it shows progress and outlives a killed worker."""

import logging
from collections.abc import Iterator
from datetime import timedelta

from django.apps import apps
from django.db import models, transaction
from django.utils import timezone
from django_tasks import task

from memadmin.core.errors import Problem

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=60)
MAX_ATTEMPTS = 5


class Job(models.Model):
    class State(models.TextChoices):
        DRAFT = "draft"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    state = models.CharField(max_length=10, choices=State, default=State.DRAFT)
    position = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    attempts = models.PositiveSmallIntegerField(default=0)
    leased_until = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def steps(self) -> Iterator[int]:
        """Work on from `self.position`, yielding each new position. A step must be safe to repeat."""
        raise NotImplementedError

    def start(self) -> None:
        """Queue a draft, or a failed job to go on from where it stopped. Starting twice does nothing."""
        with transaction.atomic():
            startable = self._row().filter(state__in=[self.State.DRAFT, self.State.FAILED])
            if startable.update(state=self.State.RUNNING, attempts=0, error="", leased_until=None):
                run_job.enqueue(self._meta.label, self.pk)
        self.refresh_from_db()

    def run(self) -> None:
        if not _unclaimed(self._row()).update(leased_until=timezone.now() + LEASE, attempts=models.F("attempts") + 1):
            return
        self.refresh_from_db()
        try:
            for position in self.steps():
                self._row().update(position=position, attempts=1, leased_until=timezone.now() + LEASE)
        except Problem as problem:
            self._row().update(state=self.State.FAILED, error=str(problem))
        except Exception:
            # Caught here because django-tasks would store the message. The lease runs out, and the job is tried again.
            logger.exception("%s %s failed", self._meta.label, self.pk)
            if self.attempts >= MAX_ATTEMPTS:
                self._row().update(state=self.State.FAILED, error="An unexpected error. The server's log has more.")
        else:
            self._row().update(state=self.State.DONE, leased_until=None)

    def _row(self) -> models.QuerySet:
        return type(self)._default_manager.filter(pk=self.pk)


@task()
def run_job(model: str, pk: int) -> None:
    if job := apps.get_model(model)._default_manager.filter(pk=pk).first():
        job.run()


def resume_stalled() -> None:
    """Queue again every job that no worker holds."""
    for model in apps.get_models():
        if issubclass(model, Job):
            for pk in _unclaimed(model._default_manager.all()).values_list("pk", flat=True):
                run_job.enqueue(model._meta.label, pk)


def _unclaimed(jobs: models.QuerySet) -> models.QuerySet:
    return jobs.filter(state=Job.State.RUNNING).exclude(leased_until__gt=timezone.now())
