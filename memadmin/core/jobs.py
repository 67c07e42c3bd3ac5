"""Long work: a row with a cursor and a lease, so that it shows progress and outlives a killed worker."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from django import db
from django.apps import apps
from django.db import models
from django.db.models import Exists, F, Q
from django.utils import timezone

from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem
from memadmin.core.job_queue import HEARTBEAT, LEASE, QueuedJob
from memadmin.core.outages import detect_outage

logger = logging.getLogger(__name__)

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
                self.update_queue()
        self.refresh_from_db()

    def run(self) -> None:
        """Do the job here and now, unless it is not running or someone else has it."""
        next(self.run_in_turns(should_pause=lambda: False), None)

    def run_in_turns(self, should_pause: Callable[[], bool]) -> Generator[None, None, None]:
        """Do the job, and yield after each step at which `should_pause` says so.

        A paused job keeps its lease, and any thread may resume it. Closing the generator puts it back in the queue.
        """
        if not self._claim():
            return
        try:
            with HEARTBEAT.keep_alive(self._meta.label, self.pk):
                yield from self._take_steps(should_pause)
        finally:
            with suppress(db.Error):  # Then whoever next finds the entry corrects it.
                self.update_queue()

    def find_owner(self) -> str:
        """Return the path of the tenant whose turns the job uses, or "" if it is the installation's."""
        if not self.owner_lookup:
            return ""
        paths = self._row().values_list(self.owner_lookup, flat=True)
        return min(filter(None, paths), default="")

    @locked()
    def update_queue(self) -> None:
        """Make the queue agree with the job's row, whose lock keeps the two in step."""
        row = self._row().select_for_update().values("state", "leased_until", "attempts").first()
        if not row or row.pop("state") != self.State.RUNNING:
            self._queue_entry().delete()
        elif not self._queue_entry().update(**row):
            QueuedJob.objects.create(
                model=self._meta.label,
                job_id=self.pk,
                lane=self.lane,
                owner=self.find_owner(),
                one_at_a_time=self.one_at_a_time,
                **row,
            )

    @locked()
    def _claim(self) -> bool:
        now = timezone.now()
        has_heartbeat = Exists(self._queue_entry().filter(alive_until__gt=now))
        free = _filter_unleased(self._row()).filter(Q(leased_until=None) | ~has_heartbeat)
        is_claimed = bool(free.update(leased_until=now + LEASE, attempts=F("attempts") + 1))
        self.update_queue()
        if is_claimed:
            self.refresh_from_db()
        return is_claimed

    def _take_steps(self, should_pause: Callable[[], bool]) -> Generator[None, None, None]:
        if self.attempts > MAX_ATTEMPTS:  # Each worker that took it died.
            self._save_if_leased(state=self.State.FAILED, error=_UNEXPECTED)
            return
        try:
            for position in self.steps():
                if not self._renew_lease(position):
                    return
                if should_pause():
                    yield
                    if not self._renew_lease(position):  # It may have been cancelled during the pause.
                        return
        except GeneratorExit:
            self._save_if_leased(leased_until=None, attempts=0)
            raise
        except Problem as problem:
            self._save_if_leased(state=self.State.FAILED, error=str(problem))
        except Exception as error:
            logger.exception("%s %s failed", self._meta.label, self.pk)
            self._record_error(error)
        else:
            self._save_if_leased(state=self.State.DONE, leased_until=None)

    def _record_error(self, error: Exception) -> None:
        """Fail the job, or leave it to be tried again when its lease runs out. The error's text may be personal."""
        cause = detect_outage(error)
        if cause and not cause.is_transient:
            self._save_if_leased(state=self.State.FAILED, error=str(cause))
        elif cause:  # An outage is not the job's fault, so the attempt does not count.
            with suppress(db.Error):
                self._save_if_leased(attempts=0)
        elif self.attempts >= MAX_ATTEMPTS:
            self._save_if_leased(state=self.State.FAILED, error=_UNEXPECTED)

    def _renew_lease(self, position: int) -> bool:
        return self._save_if_leased(position=position, attempts=1, leased_until=timezone.now() + LEASE)

    def _save_if_leased(self, **fields: object) -> bool:
        """Save the fields unless another worker has the job now, so that a slow one cannot overwrite its progress."""
        if not self._row().filter(leased_until=self.leased_until).update(**fields):
            return False
        vars(self).update(fields)
        return True

    def _row(self) -> models.QuerySet:
        return type(self)._default_manager.filter(pk=self.pk)

    def _queue_entry(self) -> models.QuerySet[QueuedJob]:
        return QueuedJob.objects.filter(model=self._meta.label, job_id=self.pk)


JobT = TypeVar("JobT", bound=Job)
Handler = Callable[[JobT], Iterator[int]]

HANDLERS: dict[type[Job], Handler[Any]] = {}


def job_handler(model: type[JobT]) -> Callable[[Handler[JobT]], Handler[JobT]]:
    """Register the function that does a model's jobs. Its module must be imported by its app's `AppConfig.ready`.

    The function works on from `job.position`, and yields each new position. A step must be safe to repeat.
    It may go on in another thread after a yield, so no transaction, lock or open cursor may span one.
    """

    def register(handler: Handler[JobT]) -> Handler[JobT]:
        HANDLERS[model] = handler
        return handler

    return register


def list_job_models() -> list[type[Job]]:
    return [model for model in apps.get_models() if issubclass(model, Job)]


def resume_stalled_jobs() -> None:
    """Queue each running job that has no lease and that the queue does not offer, as after an upgrade."""
    for model in list_job_models():
        offered = QueuedJob.objects.filter(model=model._meta.label).exclude(leased_until__gt=timezone.now())
        for job in _filter_unleased(model._default_manager.exclude(pk__in=offered.values("job_id"))):
            job.update_queue()


def _filter_unleased(jobs: models.QuerySet) -> models.QuerySet:
    return jobs.filter(state=Job.State.RUNNING).exclude(leased_until__gt=timezone.now())
