"""Long work: a row with a cursor and a lease, so that it shows progress and outlives a killed worker."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, ClassVar, TypeVar

from django.apps import apps
from django.db import DatabaseError, models
from django.utils import timezone
from django_tasks import task

from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem
from memadmin.core.outages import detect_outage

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=60)
MAX_ATTEMPTS = 5
_UNEXPECTED = "An unexpected error. The server's log has more."


class Job(models.Model):
    class State(models.TextChoices):
        DRAFT = "draft"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    class Lane(models.TextChoices):
        """Each lane has its own threads, so a job never waits for one in another lane."""

        BULK = "bulk"
        MODEL = "model"
        ERASURE = "erasure"
        REWRITE = "rewrite"

    lane: ClassVar[Lane] = Lane.BULK
    owner_lookup: ClassVar[str | None] = "tenant__path"  # Leads to the path of the tenant whose turns the job uses.
    one_at_a_time: ClassVar[bool] = False  # Whether a worker runs an owner's jobs of this model strictly in order.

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
        """Return the steps that are left, from the function that is this model's `job_handler`."""
        return HANDLERS[type(self)](self)

    def start(self) -> None:
        """Queue a draft, or a failed job to go on from where it stopped. Starting twice does nothing."""
        with locked():
            startable = self._row().filter(state__in=[self.State.DRAFT, self.State.FAILED])
            if startable.update(state=self.State.RUNNING, attempts=0, error="", leased_until=None):
                run_job.enqueue(self._meta.label, self.pk)
        self.refresh_from_db()

    def run(self) -> None:
        lease = timezone.now() + LEASE
        if not _filter_unleased(self._row()).update(leased_until=lease, attempts=models.F("attempts") + 1):
            return
        self.refresh_from_db()
        if self.attempts > MAX_ATTEMPTS:  # Each worker that took it died.
            self._save_if_leased(state=self.State.FAILED, error=_UNEXPECTED)
            return
        try:
            for position in self.steps():
                if not self._save_if_leased(position=position, attempts=1, leased_until=timezone.now() + LEASE):
                    return
        except Problem as problem:
            self._save_if_leased(state=self.State.FAILED, error=str(problem))
        except Exception as error:
            # Caught here because django-tasks would store the message. The lease runs out, and the job is tried again.
            logger.exception("%s %s failed", self._meta.label, self.pk)
            cause = detect_outage(error)
            if cause and not cause.is_transient:
                self._save_if_leased(state=self.State.FAILED, error=str(cause))
            elif cause:  # An outage is not the job's fault, so the attempt does not count.
                with suppress(DatabaseError):
                    self._save_if_leased(attempts=0)
            elif self.attempts >= MAX_ATTEMPTS:
                self._save_if_leased(state=self.State.FAILED, error=_UNEXPECTED)
        else:
            self._save_if_leased(state=self.State.DONE, leased_until=None)

    def requeue(self) -> None:
        """Go to the back of the queue, so that other work gets its turn. The next yield ends this run."""
        with locked():
            if self._row().filter(leased_until=self.leased_until).update(leased_until=None, attempts=0):
                run_job.using(priority=-20).enqueue(self._meta.label, self.pk)

    def _save_if_leased(self, **fields: object) -> bool:
        """Save the fields unless another worker has the job now, so that a slow one cannot overwrite its progress."""
        if not self._row().filter(leased_until=self.leased_until).update(**fields):
            return False
        vars(self).update(fields)
        return True

    def _row(self) -> models.QuerySet:
        return type(self)._default_manager.filter(pk=self.pk)


JobT = TypeVar("JobT", bound=Job)
Handler = Callable[[JobT], Iterator[int]]

HANDLERS: dict[type[Job], Handler[Any]] = {}


def job_handler(model: type[JobT]) -> Callable[[Handler[JobT]], Handler[JobT]]:
    """Register the function that does a model's jobs. Its module must be imported by its app's `AppConfig.ready`.

    The function works on from `job.position`, and yields each new position. A step must be safe to repeat.
    """

    def register(handler: Handler[JobT]) -> Handler[JobT]:
        HANDLERS[model] = handler
        return handler

    return register


@task()
def run_job(model: str, pk: int) -> None:
    if job := apps.get_model(model)._default_manager.filter(pk=pk).first():
        job.run()


def resume_stalled_jobs() -> None:
    """Queue every running job again whose lease is missing or has run out."""
    for model in apps.get_models():
        if issubclass(model, Job):
            for pk in _filter_unleased(model._default_manager.all()).values_list("pk", flat=True):
                run_job.enqueue(model._meta.label, pk)


def _filter_unleased(jobs: models.QuerySet) -> models.QuerySet:
    return jobs.filter(state=Job.State.RUNNING).exclude(leased_until__gt=timezone.now())
