"""One small table of the jobs that are running, so that a worker finds its next ones in a single read."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta

from django import db
from django.db import models
from django.db.models import Exists, F, OuterRef, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from memadmin.core.db.locking import locked

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=60)
HEARTBEAT_SECONDS = 20


class QueuedJob(models.Model):
    """A pointer to a running job. The job's own row decides who has it, and a lost entry is made again from that."""

    id = models.BigAutoField(primary_key=True)
    model = models.CharField(max_length=100)  # The label of the job's model.
    job_id = models.PositiveBigIntegerField()
    lane = models.CharField(max_length=10)
    owner = models.TextField(blank=True)  # org[/project[/app]]
    one_at_a_time = models.BooleanField(default=False)
    queued_at = models.DateTimeField(default=timezone.now)
    leased_until = models.DateTimeField(null=True)  # The job's, as of when it was last taken or let go.
    attempts = models.PositiveSmallIntegerField(default=0)  # The same.
    alive_until = models.DateTimeField(null=True)  # Moved on by the heartbeat of the process that has the job.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["model", "job_id"], name="one_queue_entry_per_job")]


def select_ready() -> models.QuerySet[QueuedJob]:
    """Return the entries of the jobs that a worker may take now, oldest first."""
    now = timezone.now()
    earlier = QueuedJob.objects.filter(model=OuterRef("model"), owner=OuterRef("owner"), pk__lt=OuterRef("pk"))
    free = QueuedJob.objects.exclude(leased_until__gt=now).exclude(alive_until__gt=now)
    return free.filter(models.Q(one_at_a_time=False) | ~Exists(earlier)).order_by("pk")


def list_next(per_owner: int) -> list[QueuedJob]:
    """Return each owner's first few ready entries in each lane, so that no backlog hides another's job."""
    place = Window(RowNumber(), partition_by=[F("lane"), F("owner")], order_by="pk")
    return list(select_ready().annotate(place=place).filter(place__lte=per_owner))


class Heartbeat:
    """One thread and one write for all the jobs that a process has, since it may have paused one for every tenant."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._jobs: list[tuple[str, int]] = []  # Each one's model and id.
        self._emptied = threading.Event()
        self._alive_until: datetime | None = None

    @contextmanager
    def keep_alive(self, model: str, job_id: int) -> Iterator[None]:
        """Beat during a block, so that nobody takes over a job whose step or pause outlasts its lease."""
        with self._guard:
            if not self._jobs:
                self._emptied = threading.Event()
                threading.Thread(target=self._run, args=[self._emptied], name="heartbeat", daemon=True).start()
            self._jobs.append((model, job_id))
            before = self._alive_until
        try:
            yield
        finally:
            with self._guard:
                self._jobs.remove((model, job_id))
                if not self._jobs:
                    self._emptied.set()
                latest = self._alive_until
            if latest != before:
                with suppress(db.Error):  # Then the last beat runs out.
                    QueuedJob.objects.filter(model=model, job_id=job_id, alive_until__lte=latest).update(
                        alive_until=None
                    )

    def _run(self, emptied: threading.Event) -> None:
        while not emptied.wait(HEARTBEAT_SECONDS):
            try:
                with closing(db.connection), locked():
                    self._beat()
            except db.Error:
                logger.exception("Could not store the jobs' heartbeat")

    def _beat(self) -> None:
        ids = defaultdict(list)
        with self._guard:
            alive_until = self._alive_until = timezone.now() + LEASE
            for model, job_id in self._jobs:
                ids[model].append(job_id)
        for model, job_ids in ids.items():
            # An entry that one tenant's transaction has locked must not hold up the others'.
            entries = QueuedJob.objects.filter(model=model, job_id__in=job_ids).select_for_update(skip_locked=True)
            QueuedJob.objects.filter(pk__in=list(entries.values_list("pk", flat=True))).update(alive_until=alive_until)


HEARTBEAT = Heartbeat()
